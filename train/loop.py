"""A training run, from claiming its folder to its last checkpoint."""

import errno
import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from twinsr.description import Size
from twinsr.errors import TwinsrError, first_line, require
from twinsr.files import file_errors
from twinsr.host import processor_name
from twinsr.models.weights import load_weights, save_weights
from twinsr.progress import progress_hidden
from twinsr.runtime.tiling import rounded_up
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
    with joined(recipe.execution.device) as ranks, file_errors(), ExitStack() as stack:
        settings = recipe.optimisation
        if settings.batch < ranks.count:
            raise TwinsrError(f"--batch {settings.batch} cannot be shared by {ranks.count} ranks: raise it")
        learner = Learner(recipe, ranks)
        multiple = learner.network.size_multiple  # a preset's patch must serve whichever network --init names
        patch = Size(*(rounded_up(side, multiple) for side in Size.parse(recipe.data.patch)))
        sources = Sources(replace(recipe.data, patch=str(patch)), learner.network.config.scale, settings.seed)
        sources.check_held_out(slice(ranks.rank, None, ranks.count))
        state = None
        if ranks.leads:
            stack.enter_context(folder.claimed({**recipe.identity(), "data": sources.fingerprint()}))
            state = folder.load()
        run = _Run(name, learner, sources, folder, ranks)
        if state := ranks.from_leader(state):  # nodes need not share a disk
            run.resume(state)
        if ranks.any(folder.discard_damaged_cache()):  # on every node, and before any rank reads it
            log.warning("%s is damaged: decoding the pictures again", folder.cache)
        if ranks.leads:
            require("tensorboard", "train", "training")
            from twinsr.train.curves import Curves

            run.curves = Curves(folder.curves, learner.step + 1)
            size, place = f"{learner.network.parameter_count():,}", f"{ranks.count} x {ranks.device.type}"
            log.info("%s: %s parameters, %s on %s, %s", name, size, learner.precision, place, sources.summary())
            log.info("from step %d of %s", learner.step, "?" if learner.steps == UNFITTED_STEPS else learner.steps)
        with _resumable_when_full():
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

    def resume(self, state: dict[str, Any]) -> None:
        try:
            self.learner.load_state_dict(state["learner"])
            self.progress = Progress(**state["progress"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise TwinsrError(
                f"{self.folder.checkpoint} does not fit this run ({first_line(error)}): restore the run's own "
                "checkpoint and network, or choose another --out"
            ) from error

    def take_steps(self) -> None:
        learner, ranks, execution = self.learner, self.ranks, self.recipe.execution
        if learner.step == learner.steps:
            if ranks.leads and not self._weights_are_current():
                self._save_weights(self.folder.weights)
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
                    with self._saved_on_failure(not loss_log.skipped):
                        self._validate()
                if ranks.leads and (last or stopping or (saves and not loss_log.skipped)):
                    self._save()
                if last or stopping:
                    break

    @contextmanager
    def _saved_on_failure(self, is_sound: bool) -> Iterator[None]:
        """Validation reads files and whole frames, so it can fail where the steps did not."""
        try:
            yield
        except Exception:
            if self.ranks.leads and is_sound:
                self._save()
            raise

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
        self.curves.add_picture("validation/bicubic, output, truth", scores.sample, progress.step)
        if scores.psnr > progress.best_psnr:
            self._save_weights(self.folder.best_weights)
            progress.best_psnr = scores.psnr

    def _save(self) -> None:
        self._refuse_broken_weights()
        self.folder.save({"learner": self.learner.state_dict(), "progress": asdict(self.progress)})
        self._save_weights(self.folder.weights)

    def _weights_are_current(self) -> bool:
        """The disk may have filled between the last checkpoint and its weights."""
        try:
            return load_weights(self.folder.weights)[1].provenance.get("step") == self.progress.step
        except TwinsrError:
            return False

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
def _resumable_when_full() -> Iterator[None]:
    """Elsewhere the advice is to write to another place, which would begin a run anew."""
    try:
        yield
    except TwinsrError as error:
        cause = error.__cause__
        if not (isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            raise
        fault = str(error).rpartition(": ")[0]
        raise TwinsrError(f"{fault}: make room, and the same command resumes from the last checkpoint") from cause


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
