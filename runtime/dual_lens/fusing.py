"""The path of a tele frame, top to bottom: read, track, search if need be, and fuse."""

import logging
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.dual_lens.frames import Frame, Stages
from twinsr.runtime.dual_lens.graphs.fusion import MARGIN, fusion_graph
from twinsr.runtime.dual_lens.graphs.reading import luma_graph
from twinsr.runtime.dual_lens.graphs.stage import Stage
from twinsr.runtime.dual_lens.locating import Placement
from twinsr.runtime.dual_lens.profile import Profile
from twinsr.runtime.dual_lens.shot import Shot
from twinsr.runtime.dual_lens.tracking import Track, Window, track
from twinsr.runtime.spec import Region
from twinsr.runtime.tiling import Corner, run_tiles

log = logging.getLogger(__name__)

_FITTING, _USABLE = 0.85, 0.65  # likenesses
_LIKENESS_LOST = 0.1
_FRAMES_BETWEEN_SEARCHES = 30
_MOST_SIZES = 8


@dataclass
class Patience:
    """One video's. A search takes many frames' time, so after one has failed the next must wait."""

    frames_until_search: int = 0


class _Place(NamedTuple):
    placement: Placement
    window: Window
    least_likeness: float = _FITTING
    """Under this, the tele is searched for."""


class Match(NamedTuple):
    """A pair in the right order, with all that fusion needs but the enlarged frame."""

    wide: Frame
    tele_size: Size
    window: Window
    track: Track
    maps: dict[str, Any]

    def feed(self, enlarged: Any) -> dict[str, Any]:
        """Fusion's inputs, for the whole box at once."""
        return self.maps | {"enlarged": enlarged, "fields": self.track.fields, "affine": self.track.affine}


class Fuser:
    def __init__(self, profile: Profile, stages: Stages) -> None:
        self._profile, self._camera, self._stages = profile, profile.camera, stages
        self._places: dict[tuple[Size, Size], _Place] = {}

    def match(self, wide: Frame, tele: Frame, patience: Patience | None) -> Match | None:
        """None for a tele that is covered, or shows something else."""
        sizes = wide.kind.size, tele.kind.size
        place = self._places.get(sizes)
        if not place and (stored := self._profile.placements.get(sizes)):
            place = _Place(stored, Window.of(stored, *sizes))
        match = self._tracked(wide, tele, place) if place else None
        if patience:
            patience.frames_until_search -= 1
        if place and match and match.track.likeness >= place.least_likeness:
            return match
        usable = match if match and match.track.likeness >= _USABLE else None
        if patience and patience.frames_until_search > 0:
            return usable
        try:
            return self._searched(wide, tele, place, usable)
        except TwinsrError as error:
            if patience:
                patience.frames_until_search = _FRAMES_BETWEEN_SEARCHES
            if place and usable:  # a scene can be too dark to search, and still be tracked
                self._settle(sizes, place, usable)
            else:
                log.warning("going on without the tele: %s", error)
            return usable

    def fuse(self, match: Match, enlarged: np.ndarray) -> None:
        """In place."""
        window, pixel_format, scale = match.window, match.wide.kind.format, self._camera.scale
        box, step, affine = window.box, window.step, match.track.affine
        tile, description = self._stages.tiling(window.size, scale, MARGIN, math.lcm(2, step))
        size = Size(tile.width * scale, tile.height * scale)
        stage = self._fusion_stage(match, size, Region(0, 0, *size))

        def run(_: object, corner: Corner) -> list[np.ndarray]:
            left, top = corner
            rows, columns = slice(top, top + tile.height), slice(left, left + tile.width)
            tracked_rows, tracked_columns = (slice(each.start // step, each.stop // step) for each in (rows, columns))
            piece = pixel_format.cut(enlarged, (box.x + left) * scale, (box.y + top) * scale, size)
            feed = match.maps | {
                "enlarged": pixel_format.as_tensor(piece),
                "luma": match.maps["luma"][..., rows, columns],
                "fields": match.track.fields[..., tracked_rows, tracked_columns],
                "affine": np.c_[affine[:, :2], affine @ (left, top, 1)].astype(np.float32),
            }
            return [pixel_format.from_tensor(stage.run(feed)["fused"])]

        fused = run_tiles(run, [match.wide.cut(box).array], [pixel_format], tile, description)[0]
        planes = zip(pixel_format.planes(fused), pixel_format.planes(enlarged), pixel_format.steps, strict=True)
        for source, target, (across, down) in planes:
            top, left = box.y * scale // down, box.x * scale // across
            target[top : top + len(source), left : left + source.shape[1]] = source

    def fused_on_device(self, match: Match, enlarged: Any, out: Any) -> Any:
        """`out`, or a new GPU array."""
        scale, pixel_format = self._camera.scale, match.wide.kind.format
        size = Size(*(side * scale for side in match.wide.kind.size))
        stage = self._fusion_stage(match, size, Region(*(at * scale for at in match.window.box)))
        if out is None:
            out = stage.new_array("fused")
            out.reinterpret(np.dtype(pixel_format.pixels), pixel_format.shape(size))
        return stage.run(match.feed(enlarged), {"fused": out})["fused"]

    def _tracked(self, wide: Frame, tele: Frame, place: _Place) -> Match:
        window = place.window
        part, box = (wide, window.box) if wide.on_device else (wide.cut(window.box), Region(0, 0, *window.size))
        stage = self._stages.get(
            ("luma", part.kind, box, tele.kind, window.step, window.magnification),
            lambda: luma_graph(part.kind, box, tele.kind, window, self._camera),
        )
        maps = stage.run(part.feed("wide") | tele.feed("tele"))
        small_wide, small_tele = (stage.on_host(maps.pop(name))[0, 0] for name in ("small_wide", "small_tele"))
        tracked = track(small_wide, small_tele, place.placement, window, tele.kind.size)
        return Match(wide, window.used(tele.kind.size), window, tracked, maps)

    def _searched(self, wide: Frame, tele: Frame, expected: _Place | None, usable: Match | None) -> Match:
        shot = Shot.of(self._stages.rgb(wide), self._stages.rgb(tele))
        if shot.was_swapped:
            wide, tele, expected, usable = tele, wide, None, None
        sizes = wide.kind.size, tele.kind.size
        place = _Place(shot.placement, Window.of(shot.placement, *sizes, expected and expected.window))
        match = self._tracked(wide, tele, place)
        if expected and usable and usable.track.likeness >= match.track.likeness:
            place, match = expected, self._tracked(wide, tele, expected)  # on a GPU, its maps were just overwritten
        self._settle(sizes, place, match)
        return match

    def _settle(self, sizes: tuple[Size, Size], place: _Place, match: Match) -> None:
        """A search found nothing better, so there is no other until the pictures are clearly less alike."""
        least = min(_FITTING, max(match.track.likeness - _LIKENESS_LOST, _USABLE))
        recent = list(self._places.items())[-_MOST_SIZES:]
        self._places = dict(recent) | {sizes: place._replace(least_likeness=least)}

    def _fusion_stage(self, match: Match, size: Size, box: Region) -> Stage:
        kind, window = match.wide.kind.resized(size), match.window
        return self._stages.get(
            ("fusion", kind, box, match.tele_size, window.step, window.magnification),
            lambda: fusion_graph(kind, box, match.tele_size, window, self._profile),
        )
