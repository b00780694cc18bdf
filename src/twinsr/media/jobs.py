"""Many frames through one function, with reading, upscaling and writing overlapped."""

import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from twinsr.console import printable
from twinsr.errors import TwinsrError
from twinsr.progress import progress_hidden
from twinsr.runtime.stream import Stream

log = logging.getLogger(__name__)

Views = list[np.ndarray]
Enlarge = Callable[[Views], Views]


class Job(NamedTuple):
    name: str
    views: Views
    store: Callable[[Views], None]


class Failure(NamedTuple):
    name: str
    error: TwinsrError


def run_jobs(
    jobs: Iterable[Job | Failure], enlarge: Enlarge, total: int | None, live: bool = False, one_output: bool = False
) -> tuple[int, int]:
    """(done, failed). A job that fails is named, and the rest go on, unless their `one_output` cannot be written.

    A `live` source's stale frames are dropped.
    """

    def attempt(job: Job | Failure) -> Job | Failure:
        try:
            return job if isinstance(job, Failure) else job._replace(views=enlarge(job.views))
        except TwinsrError as error:
            return Failure(job.name, error)

    def store(job: Job) -> Failure | None:
        try:
            job.store(job.views)
        except TwinsrError as error:
            if one_output:
                raise
            return Failure(job.name, error)
        return None

    done = failed = 0
    with (
        Stream(attempt, 1, "drop" if live else "wait") as stream,
        closing(stream.map((job,) for job in jobs)) as results,
    ):
        for job in tqdm(results, total=total, unit="pair", leave=False, disable=progress_hidden()):
            if failure := job if isinstance(job, Failure) else store(job):
                failed += 1
                log.error("%s", printable(f"skipped {failure.name}: {failure.error}"))
            else:
                done += 1
    return done, failed


def refuse_if_any_failed(done: int, failed: int) -> None:
    if failed:
        raise TwinsrError(f"{failed} of {done + failed} were skipped, as named above; the rest were written")
