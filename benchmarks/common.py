"""What the benchmarks share: running twinsr and the yardstick as users do, each in a process of its own."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch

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


def yardstick_seconds(yardstick: Path, network: str, size: str = "320x180", device: str = "cpu") -> float:
    return float(python(yardstick, network, size, device))


def random_weights(size: str, folder: Path) -> Path:
    """A network of a named size with every branch at work, as the yardstick's is."""
    torch.manual_seed(0)
    network = Scglanet(SIZES[size])
    for name, weight in network.named_parameters():
        if name.endswith("scale"):
            weight.data.normal_(0, 0.1)
    path = folder / f"{size}.safetensors"
    save_weights(network, network.describe(size), path)
    return path


def heading(title: str) -> None:
    print(f"# {title}: {usable_cores()} cores of {processor_name()}", flush=True)


def report(what: str, figure: str) -> None:
    print(f"{what:<66} {figure}", flush=True)
