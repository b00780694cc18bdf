"""Still pictures through an upscaler: one set of views, or folders of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from twinsr.errors import TwinsrError
from twinsr.files import check_output, refuse_overwriting
from twinsr.images import Picture, write_pictures
from twinsr.media.jobs import Enlarge, Job, Views, refuse_if_any_failed, run_jobs


class Still(NamedTuple):
    sources: list[Path]
    targets: list[Path]
    read: Callable[[], list[Picture]]


def check_targets(stills: list[Still]) -> None:
    """No output may replace an input or another output, even where the disk ignores case."""
    writers: dict[str, Path] = {}
    for still in stills:
        for target in still.targets:
            check_output(target, ".png")
            if (key := str(target).casefold()) in writers:
                raise TwinsrError(
                    f"{writers[key]} and {still.sources[0]} would both be written to {target}: rename one"
                )
            writers[key] = still.sources[0]
    refuse_overwriting(
        [path for still in stills for path in still.sources], [path for still in stills for path in still.targets]
    )


def store(still: Still, pictures: list[Picture], enlarged: Views) -> None:
    write_pictures(
        {path: replace(old, pixels=new) for path, old, new in zip(still.targets, pictures, enlarged, strict=False)}
    )


def upscale_stills(stills: list[Still], enlarge: Enlarge, unpaired: list[Path]) -> None:
    def jobs() -> Iterator[Job]:
        for path in unpaired:
            yield Job(str(path), TwinsrError("it has no other view"))
        for still in stills:
            try:
                pictures = still.read()
            except TwinsrError as error:
                yield Job(str(still.sources[0]), error)
            else:
                yield Job(
                    str(still.sources[0]), [picture.pixels for picture in pictures], partial(store, still, pictures)
                )

    refuse_if_any_failed(*run_jobs(jobs(), enlarge, len(stills) + len(unpaired)))
