"""Retraining every shipped model, in pieces that resume."""

import logging
import math
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import torch

from twinsr.calibration.int8 import calibrate
from twinsr.errors import TwinsrError
from twinsr.export.exporter import export_graph
from twinsr.files import atomic_write
from twinsr.runtime.catalogue import shipped_names
from twinsr.runtime.graphs.graph import description_of, write_graph
from twinsr.train.loop import train
from twinsr.train.presets import BUDGET_SHARES, PRESETS, SHIPPED_NAMES

log = logging.getLogger(__name__)

_GPU_BATCH_FACTOR = 8  # the presets' batches suit one core


def retrain_shipped(
    data: Path,
    photos: Path | None = None,
    out: Path = Path("runs/shipped"),
    models: tuple[str, ...] = SHIPPED_NAMES,
    budget_minutes: float | None = None,
    continued: bool = False,
    minutes: float | None = None,
    workers: int | None = None,
    compile: bool = False,
    steps: int | None = None,
) -> None:
    """Train, export and calibrate every shipped model, into OUT/shipped. The same command resumes.

    Args:
        data: The training pairs.
        photos: The training photographs.
        out: A folder for the runs.
        models: Only these. edge-x4-large may be named too.
        budget_minutes: The time for all the training, with each schedule fitted to its share. Export comes after it.
        continued: Go on from each model's shipped weights.
        minutes: Save and stop after about this long.
        workers: Threads that cut crops ahead.
        compile: torch.compile each network, and on CUDA replay each step as a graph.
        steps: Train each for this many steps instead, as a rehearsal.
    """
    if unknown := set(models) - set(BUDGET_SHARES):
        raise TwinsrError(f"{', '.join(unknown)} is not shipped: choose from {', '.join(BUDGET_SHARES)}")
    if budget_minutes is not None and (steps or not budget_minutes > 0):
        raise TwinsrError("--budget-minutes must be positive, and sets the steps: leave out --steps")
    deadline, spent = time.monotonic() + 60 * (minutes or math.inf), 0.0
    names = [name for name in BUDGET_SHARES if name in models]
    for index, name in enumerate(names):
        recipe, began = PRESETS[name](), time.monotonic()
        share = BUDGET_SHARES[name] / sum(BUDGET_SHARES[later] for later in names[index:])
        execution = replace(
            recipe.execution,
            out=out / name,
            minutes=max(deadline - began, 1e-9) / 60,
            budget_minutes=budget_minutes and max(budget_minutes - spent / 60, 1e-9) * share,
            workers=workers,
            compile=compile,
        )
        batch = recipe.optimisation.batch * (_GPU_BATCH_FACTOR if torch.cuda.is_available() else 1)
        optimisation = replace(recipe.optimisation, steps=steps or recipe.optimisation.steps, batch=batch)
        init = str(out / recipe.init / "model.safetensors") if recipe.init in models else recipe.init
        recipe = replace(
            recipe,
            init=name if continued and name in shipped_names() else init,
            data=replace(recipe.data, data=data, photos=photos),
            optimisation=optimisation,
            execution=execution,
        )
        progress = train(recipe, name)
        if not progress.finished:
            return
        spent += max(progress.seconds, time.monotonic() - began)  # the first, if it ran under an earlier command
    if int(os.environ.get("RANK", 0)) == 0:
        for name in names:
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
