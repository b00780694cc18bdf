"""Many frames through one function, with reading, upscaling and writing overlapped."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from twinsr.console import printable
from twinsr.errors import TwinsrError
from twinsr.progress import progress_hidden
from twinsr.runtime.stream import Stream

log = logging.getLogger(__name__)

_WRITERS, _LARGEST_SHARED_BYTES = 4, 50_000_000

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

    done = failed = 0
    with (
        Stream(attempt, 1, "drop" if live else "wait") as stream,
        closing(stream.map((job,) for job in jobs)) as results,
        closing(_stored_in_turn(results) if one_output else _stored_together(results)) as outcomes,
    ):
        for failure in tqdm(outcomes, total=total, unit="pair", leave=False, disable=progress_hidden()):
            if failure:
                failed += 1
                log.error("%s", printable(f"skipped {failure.name}: {failure.error}"))
            else:
                done += 1
    return done, failed


def _stored_in_turn(jobs: Iterable[Job | Failure]) -> Generator[Failure | None, None, None]:
    for job in jobs:
        yield job if isinstance(job, Failure) else job.store(job.views)


def _stored_together(jobs: Iterable[Job | Failure]) -> Generator[Failure | None, None, None]:
    """One thread that compresses small files and waits for the disk would fall behind a fast network."""

    def store(job: Job | Failure) -> Failure | None:
        try:
            return job if isinstance(job, Failure) else job.store(job.views)
        except TwinsrError as error:
            return Failure(job.name, error)

    writing: deque[Future[Failure | None]] = deque()
    with ThreadPoolExecutor(_WRITERS, "twinsr-writer") as pool:
        for job in jobs:
            is_large = isinstance(job, Job) and sum(view.nbytes for view in job.views) > _LARGEST_SHARED_BYTES
            writing.append(pool.submit(store, job))
            while writing and (is_large or len(writing) >= _WRITERS or writing[0].done()):
                yield writing.popleft().result()
        yield from (each.result() for each in writing)


def refuse_if_any_failed(done: int, failed: int) -> None:
    if failed:
        raise TwinsrError(f"{failed} of {done + failed} were skipped, as named above; the rest were written")
