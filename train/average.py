"""Averaging the weights of checkpoints from one run, or of runs fine-tuned from one start."""

from pathlib import Path

import torch

from twinsr.console import Output, run_command
from twinsr.errors import TwinsrError
from twinsr.files import check_output, refuse_overwriting
from twinsr.models.weights import load_weights, save_weights
from twinsr.runtime.catalogue import weights_path


@torch.no_grad()
def average(models: list[str], /, output: Output = Path("average.safetensors")) -> None:
    """Average the weights of models of one shape. The hash planes are the first model's.

    Args:
        models: Two or more shipped names, weights files or published .pth files.
        output: The .safetensors file to write.
    """
    if len(models) < 2:
        raise TwinsrError("there is nothing to average: name two or more models")
    paths = [weights_path(model) for model in models]
    check_output(output, ".safetensors")
    refuse_overwriting(paths, [output])
    network, description = load_weights(paths[0])
    sources = [description.provenance]
    for count, path in enumerate(paths[1:], 2):
        other, described = load_weights(path)
        if other.config != network.config:
            raise TwinsrError(f"{path} and {paths[0]} are different networks: average outputs with --average-with")
        for mean, weight in zip(network.parameters(), other.parameters(), strict=True):
            mean.lerp_(weight, 1 / count)
        sources.append(described.provenance)
    save_weights(network, network.describe(output.stem, {"average_of": sources}), output)
    print(output)


def main(arguments: list[str]) -> None:
    run_command(average, arguments)
