"""The two eyes of a stereo video, wherever they are kept: in two files, two tracks, two layers or one frame."""

import logging
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.images.picture import colour_of, eight_bit
from twinsr.media.containers import moving_pictures, opened
from twinsr.media.side_data import Weave
from twinsr.media.video_frames import Frame, Style
from twinsr.media.video_reading import Track
from twinsr.runtime.layouts import RIGHT_FIRST, SWAPPED, Layout, no_layout_error, seen_layout, split_views

log = logging.getLogger(__name__)

Step = list[Frame] | TwinsrError
"""One frame of each view, or why there is none."""

_FRAMES_SEARCHED, _BLANK_LEVELS = 1000, 1.5


def stereo_frames(
    left: Path, right: Path | None = None, layout: Layout | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The left and right frames of one stereo video, or of two videos, as HxWx3 RGB uint8. Bad frames are logged."""
    for step in StereoVideo([left, right] if right else [left], layout, rgb=True).steps():
        if isinstance(step, TwinsrError):
            log.warning("%s", step)
        else:
            first, second = (np.ascontiguousarray(colour_of(eight_bit(frame.pixels))) for frame in step)
            yield first, second


class StereoVideo:
    def __init__(self, paths: list[Path], layout: Layout | None = None, rgb: bool = False) -> None:
        """Without `rgb`, frames come as the video's own Y, U and V where they can, so that no value is clipped."""
        self.tracks = _eyes(paths[0]) if len(paths) == 1 else list(map(Track, paths))
        styles = [track.style for track in self.tracks]
        unlike = len({(track.is_grey, track.style.colours) for track in self.tracks}) > 1
        self.rgb = rgb or unlike or any(style.rgb for style in styles)
        self.colour = "rgb" if self.rgb or self.tracks[0].is_grey else "yuv444"
        """The frames' format, as an upscaler names it."""
        self.styles = [style._replace(rgb=self.rgb) for style in styles]
        self.layout: Layout | None = None
        """How one frame holds both views, if it does."""
        self._weave = None if layout or len(self.tracks) == 2 else self.tracks[0].side_data.weave
        if self._weave:
            self.styles = [_unwoven_style(self.styles[0], self._weave)]
        elif len(self.tracks) == 1:
            self.layout = layout or _layout(self.tracks[0])
        elif self.tracks[0].upright_size != self.tracks[1].upright_size:
            sizes = " but ".join(f"{track.path} is {track.upright_size}" for track in self.tracks)
            raise TwinsrError(f"{sizes}: give two views of one size")

    def steps(self) -> Generator[Step, None, None]:
        steps = in_step(self.tracks, self.rgb)
        if self._weave:
            steps = _unwoven(steps, self._weave, self.tracks[0].side_data.right_first)
        for step in steps:
            yield split_step(step, self.layout) if self.layout else step


def split_step(step: Step, layout: Layout) -> Step:
    if isinstance(step, TwinsrError):
        return step
    return [step[0]._replace(pixels=view) for view in split_views(step[0].pixels, layout)]


def search_layout(frames: Iterable[np.ndarray], name: object) -> Layout:
    """The layout of the first frame that shows one. Blank frames, as in an opening, do not count."""
    shown = (frame for frame in frames if np.atleast_3d(frame)[::4, ::4].std((0, 1)).max() >= _BLANK_LEVELS)
    for frame in _ever_fewer(islice(shown, _FRAMES_SEARCHED)):
        if layout := seen_layout(frame):
            return layout
    raise no_layout_error(name)


def _ever_fewer(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """At growing intervals, and then the last."""
    due, passed = 0.0, []
    for number, frame in enumerate(frames):
        passed = [frame]
        if number >= due:
            due = 1.4 * number
            yield passed.pop()
    yield from passed


def in_step(tracks: list[Track], rgb: bool) -> Iterator[Step]:
    """Frames are paired by their time from each track's start, so a frame that one lacks shifts nothing."""
    streams = [track.frames(rgb) for track in tracks]
    tolerance = 1 / (2 * max(track.style.rate for track in tracks))
    heads: list[Frame | None] = [None] * len(streams)
    starts: dict[int, Fraction] = {}
    while True:
        for index, stream in enumerate(streams):
            while heads[index] is None and (item := next(stream, None)) is not None:
                if isinstance(item, TwinsrError):
                    yield item
                else:
                    heads[index] = item
                    starts.setdefault(index, item.time)
        times = {index: head.time - starts[index] for index, head in enumerate(heads) if head}
        if not times:
            return
        if len(times) < len(streams):
            ((longer, at),) = times.items()
            yield TwinsrError(f"{tracks[longer].path} goes on from {float(at):.2f} s, where the other view ends")
            return
        due = [index for index, at in times.items() if at - min(times.values()) <= tolerance]
        if len(due) == len(streams):
            yield [head for head in heads if head]
        else:
            yield TwinsrError(
                f"{tracks[due[0]].path} has a frame at {float(times[due[0]]):.2f} s, and the other view none"
            )
        for index in due:
            heads[index] = None


def _unwoven(steps: Iterator[Step], weave: Weave, right_first: bool) -> Iterator[Step]:
    views: list[Frame] = []
    for step in steps:
        if isinstance(step, TwinsrError):
            yield step
            continue
        if weave == "frames":
            views.append(step[0]._replace(duration=None, time=(views or step)[0].time))
        else:
            pixels, axis = step[0].pixels, int(weave == "columns")
            evens = np.arange(0, pixels.shape[axis] - 1, 2)
            views = [step[0]._replace(pixels=pixels.take(evens + odd, axis)) for odd in (0, 1)]
        if len(views) == 2:
            yield views[:: -1 if right_first else 1]
            views = []


def _unwoven_style(style: Style, weave: Weave) -> Style:
    if weave == "frames":
        return style._replace(rate=style.rate / 2)
    return style._replace(pixel_shape=style.pixel_shape * (2 if weave == "columns" else Fraction(1, 2)))


def _eyes(path: Path) -> list[Track]:
    """The left and right tracks of one file, or the one track that holds both."""
    first = Track(path)
    with opened(path) as container:
        sizes = [(stream.codec_context.width, stream.codec_context.height) for stream in moving_pictures(container)]
    eyes = [first]
    if first.has_layers:
        with suppress(TwinsrError):  # the other layer may be transparency, and no view
            second = Track(path, layer=1)
            eyes += [second] if second.side_data.is_right_eye != first.side_data.is_right_eye else []
    elif len(sizes) > 1 and sizes[0] == sizes[1] and not first.side_data.layout:
        eyes.append(Track(path, 1))
    if len(sizes) > len({eye.style.stream for eye in eyes}):
        log.warning("left out the further video tracks of %r", str(path))
    right_first = first.side_data.is_right_eye or re.search(r"(?i)\bright\b", first.name)
    return eyes[::-1] if right_first else eyes


def _layout(track: Track) -> Layout:
    tags = track.side_data
    if tags.is_checkerboard:
        raise TwinsrError(f"{track.path} mixes its views as a checkerboard: convert it to side by side")
    # After a quarter turn, writers differ on whether the tag tells of the stored frame or the shown one.
    if tags.layout and tags.orientation <= 4:
        return tags.layout
    with closing(track.frames(rgb=True)) as frames:
        try:
            seen = search_layout((frame.pixels for frame in frames if isinstance(frame, Frame)), track.path)
        except TwinsrError:
            if tags.layout:
                return tags.layout
            raise
    return SWAPPED[seen] if tags.layout in RIGHT_FIRST else seen
