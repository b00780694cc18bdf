"""What the benchmarks share: running twinsr and its baselines as users do, each in a process of its own."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from twinsr.console import command_line, run_command
from twinsr.host import processor_name, usable_cores
from twinsr.models.scglanet import SIZES, Scglanet
from twinsr.models.weights import save_weights

# Runs a command in this interpreter, then reports the process's peak memory as its last line.
_MEASURED = "import twinsr.cli, twinsr.host; twinsr.cli.main(); print(twinsr.host.peak_megabytes())"


class Run(NamedTuple):
    output: str
    seconds: float
    core_seconds: float
    peak_mb: float

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def python(*arguments: object) -> str:
    done = subprocess.run([sys.executable, "-B", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{arguments} failed:\n{done.stderr}")
    return done.stdout


def twinsr(*arguments: object) -> Run:
    def core_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cores_before, start = core_seconds(), time.perf_counter()
    output, _, peak = python("-c", _MEASURED, *arguments).rstrip().rpartition("\n")
    return Run(output, time.perf_counter() - start, core_seconds() - cores_before, float(peak))


def psnr_on(dataset: Path, model: object, *options: object) -> float:
    return twinsr("eval", dataset, "--model", model, "--json", *options).json["model"]["psnr"]


def eager_seconds(network: str, yardstick: Path | None, device: str = "cpu") -> dict[str, float]:
    """For a 320x180 pair in eager PyTorch: by our own modules, and by the fixed yardstick if there is one."""
    script = Path(__file__).with_name("eager.py")
    seconds = {f"our eager {network}": float(python(script, "--network", network, "--device", device))}
    if yardstick:
        seconds[f"the yardstick's {network}"] = float(python(yardstick, network, "320x180", device))
    return seconds


def times_as_fast(seconds: float, baselines: dict[str, float]) -> str:
    return ", ".join(f"{theirs / seconds:.1f} times as fast as {name}" for name, theirs in baselines.items())


def random_network(size: str) -> Scglanet:
    """A network of a named size with every branch at work, as the yardstick's is."""
    torch.manual_seed(0)
    network = Scglanet(SIZES[size])
    for name, weight in network.named_parameters():
        if name.endswith("scale"):
            weight.data.normal_(0, 0.1)
    return network


def random_weights(size: str, folder: Path) -> Path:
    network, path = random_network(size), folder / f"{size}.safetensors"
    save_weights(network, network.describe(size), path)
    return path


def run_script(main: Callable[..., None]) -> None:
    with command_line():
        run_command(main, sys.argv[1:])


def heading(title: str) -> None:
    print(f"# {title}: {usable_cores()} cores of {processor_name()}", flush=True)


def report(what: str, figure: str) -> None:
    print(f"{what:<66} {figure}", flush=True)
