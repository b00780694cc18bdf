"""Retraining every shipped model, in pieces that resume."""

import logging
import math
import shutil
import time
from dataclasses import replace
from pathlib import Path

from twinsr.calibration.int8 import calibrate
from twinsr.errors import TwinsrError
from twinsr.export.exporter import export_graph
from twinsr.files import atomic_write
from twinsr.runtime.graphs.graph import description_of, write_graph
from twinsr.train.loop import train
from twinsr.train.presets import PRESETS, SHIPPED_NAMES

log = logging.getLogger(__name__)


def retrain_shipped(
    data: Path,
    out: Path = Path("runs/shipped"),
    models: tuple[str, ...] = SHIPPED_NAMES,
    minutes: float | None = None,
    workers: int | None = None,
    compile: bool = False,
    steps: int | None = None,
) -> None:
    """Train, export and calibrate every shipped model, into OUT/shipped. The same command resumes.

    Args:
        data: The training pairs.
        out: A folder for the runs.
        models: Only these.
        minutes: Save and stop after about this long.
        workers: Loading processes.
        compile: torch.compile each network.
        steps: Train each for this many steps instead, as a rehearsal.
    """
    if unknown := set(models) - set(SHIPPED_NAMES):
        raise TwinsrError(f"{', '.join(unknown)} is not shipped: choose from {', '.join(SHIPPED_NAMES)}")
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    for name in (name for name in SHIPPED_NAMES if name in models):
        recipe, left = PRESETS[name](), max(deadline - time.monotonic(), 1e-9) / 60
        execution = replace(recipe.execution, out=out / name, minutes=left, workers=workers, compile=compile)
        optimisation = replace(recipe.optimisation, steps=steps or recipe.optimisation.steps)
        recipe = replace(recipe, data=replace(recipe.data, data=data), optimisation=optimisation, execution=execution)
        if recipe.init in models:
            recipe = replace(recipe, init=str(out / "shipped" / f"{recipe.init}.safetensors"))
        if train(recipe, name).step < optimisation.steps:
            return
        package(out / name / "model.safetensors", name, data, out / "shipped")


def package(weights: Path, name: str, data: Path, folder: Path) -> None:
    """A model's files as they ship. Dual-lens backbones are only ever adapted, so they have no INT8 graph."""
    target = folder / f"{name}.safetensors"
    if target.exists() and target.read_bytes() == weights.read_bytes():
        return
    graph = export_graph(weights)
    write_graph(graph, folder / f"{name}.onnx")
    if description_of(graph).views == 2:
        quantised, report = calibrate(graph, data)
        write_graph(quantised, folder / f"{name}.int8.onnx")
        log.info("%s", report.summary())
    with atomic_write(target) as aside:  # last, since it marks the model as done
        shutil.copyfile(weights, aside)
