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
from twinsr.train.budget import UNFITTED_STEPS, Budget
from twinsr.train.data import scenes
from twinsr.train.data.batches import batches
from twinsr.train.data.crops import Cropper
from twinsr.train.data.sources import Sources
from twinsr.train.data.store import Store
from twinsr.train.evaluation.validation import validate
from twinsr.train.learner import Learner
from twinsr.train.loss_log import LossLog
from twinsr.train.ranks import Ranks, joined
from twinsr.train.recipe import Recipe
from twinsr.train.run_folder import RunFolder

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
    start_psnr: float | None = None
    """That of --init, before the first step."""
    finished: bool = False


def train(recipe: Recipe, name: str) -> Progress:
    """Run `recipe`, or the rest of it. Under torchrun, call it on every rank."""
    recipe.check()
    folder = RunFolder(recipe.execution.out or Path("runs") / name)
    with joined(recipe.execution.device) as ranks, ExitStack() as stack:
        settings = recipe.optimisation
        if settings.batch < ranks.count:
            raise TwinsrError(f"--batch {settings.batch} cannot be shared by {ranks.count} ranks: raise it")
        learner = Learner(recipe, ranks)
        sources = Sources(recipe.data, learner.network.config.scale, settings.seed)
        state = None
        if ranks.leads:
            stack.enter_context(folder.claimed({**recipe.identity(), "data": sources.fingerprint()}))
            state = folder.load()
        run = _Run(name, learner, sources, folder, ranks)
        if state := ranks.from_leader(state):  # nodes need not share a disk
            learner.load_state_dict(state["learner"])
            run.progress = Progress(**state["progress"])
        if ranks.leads:
            tensorboard = require("torch.utils.tensorboard", "train", "training")
            run.curves = stack.enter_context(
                tensorboard.SummaryWriter(folder.path / "curves", purge_step=learner.step + 1)
            )
            size, place = f"{learner.network.parameter_count():,}", f"{ranks.count} x {ranks.device.type}"
            log.info("%s: %s parameters, %s on %s, %s", name, size, learner.precision, place, sources.summary())
            log.info("from step %d of %s", learner.step, "?" if learner.steps == UNFITTED_STEPS else learner.steps)
        run.take_steps()
        run.progress.finished = learner.step == learner.steps
        if run.progress.finished:
            folder.clear_cache()
        if ranks.leads:
            ending = "finished" if run.progress.finished else "stopped; the same command resumes it"
            log.info("%s at step %d: %s", folder.weights, learner.step, ending)
            if run.progress.start_psnr == run.progress.best_psnr:
                log.info("%s holds the starting weights, as nothing has beaten them", folder.best_weights)
        return run.progress


class _Run:
    def __init__(self, name: str, learner: Learner, sources: Sources, folder: RunFolder, ranks: Ranks) -> None:
        self.name, self.learner, self.sources, self.folder, self.ranks = name, learner, sources, folder, ranks
        self.recipe = learner.recipe
        self.progress = Progress()
        self.curves: Any = None

    def take_steps(self) -> None:
        learner, ranks, execution = self.learner, self.ranks, self.recipe.execution
        if learner.step == learner.steps:
            return
        cropper = Cropper(self.sources, Store(self.sources, self.folder.cache), learner.network.views)
        if learner.step == 0 and self.recipe.init and self.recipe.network is None:
            self._score_start()
        started, earlier_seconds = time.monotonic(), self.progress.seconds
        budget = Budget(execution.budget_minutes or math.inf, learner.step)
        hidden = progress_hidden() if ranks.leads else True
        with _stop_requests() as stop, tqdm(initial=learner.step, total=learner.steps, disable=hidden) as bar:
            loss_log = LossLog(ranks, self.curves, bar, min(MOST_SKIPPED_STEPS, learner.steps))
            for batch in batches(cropper, self.recipe, ranks, learner.step, learner.measure):
                losses = learner.update(batch)
                bar.update()
                elapsed = time.monotonic() - started
                self.progress.step, self.progress.seconds = learner.step, earlier_seconds + elapsed
                if learner.steps == UNFITTED_STEPS:
                    fitted = budget.steps(learner.step, self.progress.seconds)
                    if ranks.any(ranks.leads and fitted is not None):
                        learner.steps = bar.total = ranks.from_leader(fitted or 0)
                stopping = ranks.any(stop.is_set() or elapsed > 60 * (execution.minutes or math.inf))
                last = learner.step == learner.steps
                validates = last or (learner.step % execution.validate_every == 0 and not stopping)
                saves = last or stopping or learner.step % execution.save_every == 0
                if validates or saves or learner.step % _CURVE_EVERY == 0:
                    loss_log.post(learner.step, losses, learner.skipped)
                if validates or saves:
                    loss_log.catch_up()
                if validates:
                    bar.clear()
                    self._validate()
                if ranks.leads and (last or stopping or (saves and not loss_log.skipped)):
                    self._save()
                if last or stopping:
                    break

    def _score_start(self) -> None:
        """The starting weights are the best until a validation beats them."""
        score = validate(self.learner.result, self.sources, self.ranks).psnr
        self.progress.start_psnr = self.progress.best_psnr = score
        if self.ranks.leads:
            self._save_weights(self.folder.best_weights)

    def _validate(self) -> None:
        scores, progress = validate(self.learner.result, self.sources, self.ranks), self.progress
        progress.psnr, progress.bicubic_psnr = scores.psnr, scores.bicubic_psnr
        if not self.ranks.leads:
            return
        others = f"bicubic {scores.bicubic_psnr:.3f} dB"
        if progress.start_psnr is not None:
            others = f"the starting model {progress.start_psnr:.3f} dB, {others}"
        log.info("step %d, %.0f s: %.3f dB (%s)", progress.step, progress.seconds, scores.psnr, others)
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
        provenance: dict[str, Any] = {
            "recipe": {**self.recipe.identity(), "steps": self.learner.steps},
            "data": self.sources.fingerprint(),
            "credit": " ".join(filter(None, (data.credit, scenes.CREDIT * bool(data.generated)))),
            "compute": f"{self.progress.seconds / 60:.0f} minutes on {self.ranks.count} x {hardware}{threads}",
            "step": self.progress.step,
        }
        if self.learner.origin:
            provenance["started_from"] = self.learner.origin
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
