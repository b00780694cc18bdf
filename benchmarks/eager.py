"""The baseline of the speed ratios: one of the papers' networks, by our own modules, in eager fp32 PyTorch."""

import time
from statistics import median

import torch
from common import random_network, run_script

from twinsr.description import Size
from twinsr.host import keep_freed_memory
from twinsr.models.devices import torch_device


@torch.inference_mode()
def main(network: str = "nafssr-t", size: str = "320x180", device: str = "cpu", runs: int = 3) -> None:
    """Print the median seconds for one stereo pair, after a first call. Weights are random: they do not change it.

    Args:
        network: nafssr-t, scglanet-lite, scglanet-t or scglanet-l.
        size: WIDTHxHEIGHT of one view.
        device: cpu or cuda.
        runs: Calls that are timed.
    """
    keep_freed_memory()  # or page faults would be most of the time, and flatter whatever is compared with it
    place, (width, height) = torch_device(device), Size.parse(size)
    model = random_network(network).eval().to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]
    pair, seconds = torch.rand(1, 2, height, width, 3, device=place), []
    for _ in range(1 + runs):
        start = time.perf_counter()
        model(pair).sum().item()  # which waits for a GPU
        seconds.append(time.perf_counter() - start)
    print(f"{median(seconds[1:]):.5f}")


if __name__ == "__main__":
    run_script(main)
