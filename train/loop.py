"""A training run, from claiming its folder to its last checkpoint."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from twinsr.errors import TwinsrError, require
from twinsr.host import processor_name
from twinsr.models.weights import save_weights
from twinsr.progress import progress_hidden
from twinsr.train import scenes
from twinsr.train.learner import Learner
from twinsr.train.loading import batches
from twinsr.train.ranks import Ranks, joined
from twinsr.train.recipe import Recipe
from twinsr.train.run_folder import RunFolder
from twinsr.train.samples import Samples
from twinsr.train.validation import validate

log = logging.getLogger(__name__)

MOST_SKIPPED_STEPS = 30
"""In a row. Loss scaling for fp16 skips a few on purpose."""
_CURVE_EVERY = 20


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    psnr: float | None = None
    """At the last validation."""
    bicubic_psnr: float | None = None
    best_psnr: float = -math.inf


def train(recipe: Recipe, name: str) -> Progress:
    """Run `recipe`, or the rest of it. Under torchrun, call it on every rank."""
    recipe.check()
    folder = RunFolder(recipe.execution.out or Path("runs") / name)
    with joined(recipe.execution.device) as ranks, ExitStack() as stack:
        settings = recipe.optimisation
        if settings.batch < ranks.count:
            raise TwinsrError(f"--batch {settings.batch} cannot be shared by {ranks.count} ranks: raise it")
        learner = Learner(recipe, ranks)
        samples = Samples(recipe.data, learner.network.config.scale, learner.network.views, settings.seed, folder.cache)
        state = None
        if ranks.leads:
            stack.enter_context(folder.claimed({**recipe.identity(), "data": samples.fingerprint()}))
            state = folder.load()
        run = _Run(name, learner, samples, folder, ranks)
        if state := ranks.from_leader(state):  # nodes need not share a disk
            learner.load_state_dict(state["learner"])
            run.progress = Progress(**state["progress"])
        if ranks.leads:
            tensorboard = require("torch.utils.tensorboard", "train", "training")
            run.curves = stack.enter_context(
                tensorboard.SummaryWriter(folder.path / "curves", purge_step=learner.step + 1)
            )
            log.info(
                "%s: %s parameters, %s on %d x %s, %d scenes, from step %d of %d",
                *(name, f"{learner.network.parameter_count():,}", learner.precision, ranks.count, ranks.device.type),
                *(len(samples.scenes) or recipe.data.generated_scenes, learner.step, settings.steps),
            )
        run.take_steps()
        if learner.step == settings.steps:
            folder.clear_cache()
        if ranks.leads:
            ending = "finished" if learner.step == settings.steps else "stopped; the same command resumes it"
            log.info("%s at step %d: %s", folder.weights, learner.step, ending)
        return run.progress


class _Run:
    def __init__(self, name: str, learner: Learner, samples: Samples, folder: RunFolder, ranks: Ranks) -> None:
        self.name, self.learner, self.samples, self.folder, self.ranks = name, learner, samples, folder, ranks
        self.recipe = learner.recipe
        self.progress = Progress()
        self.curves: Any = None

    def take_steps(self) -> None:
        learner, ranks, execution, settings = self.learner, self.ranks, self.recipe.execution, self.recipe.optimisation
        started, earlier_seconds, skipped = time.monotonic(), self.progress.seconds, 0
        loader = batches(self.samples, range(learner.step, settings.steps), settings.batch, ranks, execution.workers)
        hidden = progress_hidden() if ranks.leads else True
        with _stop_requests() as stop, tqdm(initial=learner.step, total=settings.steps, disable=hidden) as bar:
            for low, truth in loader:
                losses, finite = learner.update(low, truth)
                skipped = 0 if finite else skipped + 1
                elapsed = time.monotonic() - started
                self.progress.step, self.progress.seconds = learner.step, earlier_seconds + elapsed
                wants_stop = stop.is_set() or elapsed > 60 * (execution.minutes or math.inf)
                # One exchange carries the losses and any rank's wish to stop, so that all stop at the same step.
                *values, stopping = ranks.summed(torch.stack([*losses.values(), low.new_tensor(wants_stop)])).tolist()
                last = learner.step == settings.steps
                if skipped >= min(MOST_SKIPPED_STEPS, settings.steps):
                    raise TwinsrError(
                        f"the loss has not been finite since step {learner.step - skipped + 1}, and nothing was saved "
                        "after it: lower --learning-rate or use --precision fp32"
                    )
                bar.update()
                if self.curves and (last or learner.step % _CURVE_EVERY == 0):
                    bar.set_postfix(loss=values[0], refresh=False)
                    for term, value in zip(losses, values, strict=True):
                        self.curves.add_scalar(f"train/{term}", value, learner.step)
                if last or (learner.step % execution.validate_every == 0 and not stopping):
                    bar.clear()
                    self._validate()
                if ranks.leads and (last or stopping or (finite and learner.step % execution.save_every == 0)):
                    self._save()
                if stopping:
                    break

    def _validate(self) -> None:
        scores, progress = validate(self.learner.result, self.samples, self.ranks), self.progress
        progress.psnr, progress.bicubic_psnr = scores.psnr, scores.bicubic_psnr
        if not self.ranks.leads:
            return
        log.info("step %d, %.0f s: %.3f dB (bicubic %.3f dB)", progress.step, progress.seconds, *scores[:2])
        self.curves.add_scalar("validation/psnr", scores.psnr, progress.step)
        self.curves.add_image("validation/bicubic, output, truth", scores.sample, progress.step, dataformats="HWC")
        if scores.psnr > progress.best_psnr:
            progress.best_psnr = scores.psnr
            self._save_weights(self.folder.best_weights)

    def _save(self) -> None:
        self._refuse_broken_weights()
        self.folder.save({"learner": self.learner.state_dict(), "progress": asdict(self.progress)})
        self._save_weights(self.folder.weights)

    def _save_weights(self, path: Path) -> None:
        self._refuse_broken_weights()
        data, device = self.recipe.data, self.ranks.device
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else processor_name()
        threads = f", {torch.get_num_threads()} threads each" * (device.type == "cpu")
        provenance = {
            "recipe": self.recipe.identity(),
            "data": self.samples.fingerprint(),
            "credit": " ".join(filter(None, (data.credit, scenes.CREDIT * bool(data.generated)))),
            "compute": f"{self.progress.seconds / 60:.0f} minutes on {self.ranks.count} x {hardware}{threads}",
            "step": self.progress.step,
        }
        save_weights(self.learner.result, self.learner.result.describe(self.name, provenance), path)

    def _refuse_broken_weights(self) -> None:
        if not all(weight.isfinite().all() for weight in self.learner.network.parameters()):
            raise TwinsrError("the weights are no longer finite and were not saved: lower --learning-rate")


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C let the step end and the run save."""
    requested = threading.Event()
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, lambda *_: requested.set()) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
