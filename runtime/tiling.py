"""Running a network of one size on frames of any size, by padding and by tiles."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from twinsr.description import Description, Size, size_of
from twinsr.progress import progress_hidden
from twinsr.runtime.disparity import dominant_disparity

Views = list[np.ndarray]

# The most pixels and the widest rows of one tile. Attention over whole rows and frames takes far more memory.
_LOCAL_TILE, _ATTENDING_TILE = (380_000, 2048), (320_000, 1024)


class Span(NamedTuple):
    """Along one axis: a tile begins at `start`, and supplies the pixels from `first` up to `last`."""

    start: int
    first: int
    last: int


def tile_for(frame: Size, description: Description) -> Size:
    """For a model that takes any size: the whole frame if memory allows, or else the fewest equal tiles."""

    def side(length: int, most: int, margin: int) -> int:
        count = 1 if length <= most else math.ceil((length - 2 * margin) / max(most - 2 * margin, most // 2))
        shared = math.ceil((length + 2 * margin * (count - 1)) / count)
        return _rounded_up(shared + (description.size_multiple - 1) * (count > 1), description.size_multiple)

    pixels, widest = _LOCAL_TILE if description.local else _ATTENDING_TILE
    width = side(frame.width, widest, description.margin.width)
    return Size(width, side(frame.height, pixels * description.size_multiple // width, description.margin.height))


def run_tiled(run: Callable[[Views], Views], views: Views, tile: Size, description: Description) -> Views:
    """`run` maps HxWxC views of size `tile` to enlarged ones."""
    frame, scale, multiple = size_of(views[0]), description.scale, description.size_multiple
    if frame == tile:
        return run(views)
    margin = Size(*(min(wanted, side // 4) for wanted, side in zip(description.margin, tile, strict=True)))
    outputs: Views = []
    bands = spans(frame.height, tile.height, margin.height, multiple)
    for rows in tqdm(bands, "rows of tiles", leave=False, delay=2, disable=progress_hidden()):
        band = [view[rows.start : rows.start + tile.height] for view in views]
        if description.local or len(views) == 1 or frame.width <= tile.width:
            steps = [(span,) * len(views) for span in spans(frame.width, tile.width, margin.width, multiple)]
        else:
            steps = list(matched_spans(band[0], band[1], tile.width, margin.width))
        for step in steps:
            enlarged = run([_cut(view, columns.start, tile) for view, columns in zip(band, step, strict=True)])
            if not outputs:
                shape = (frame.height * scale, frame.width * scale, *enlarged[0].shape[2:])
                outputs = [np.empty(shape, piece.dtype) for piece in enlarged]
            for output, piece, columns in zip(outputs, enlarged, step, strict=True):
                in_frame = tuple(slice(span.first * scale, span.last * scale) for span in (rows, columns))
                in_tile = tuple(slice((s.first - s.start) * scale, (s.last - s.start) * scale) for s in (rows, columns))
                output[in_frame] = piece[in_tile]
            del enlarged, piece  # or they are held through the next tile's peak
    return outputs


def spans(length: int, tile: int, margin: int, multiple: int = 1) -> list[Span]:
    """The fewest tiles that keep `margin` pixels between each supplied pixel and any cut edge."""
    last_start = _rounded_up(length, multiple) - tile
    if last_start <= 0:
        return [Span(0, 0, length)]
    stride = max((tile - 2 * margin) // multiple, 1)
    gaps = math.ceil(last_start // multiple / stride)
    starts = [last_start // multiple * index // gaps * multiple for index in range(gaps + 1)]
    cuts = [0, *((before + tile + after) // 2 for before, after in pairwise(starts)), length]
    return [Span(start, cuts[index], cuts[index + 1]) for index, start in enumerate(starts)]


def matched_spans(left: np.ndarray, right: np.ndarray, tile: int, margin: int) -> Iterator[tuple[Span, Span]]:
    """Tiles across one band of a pair, each right tile placed on what its left tile shows.

    Disparity on a large frame can exceed a tile's width. Each step starts from whichever view has got less far
    through the scene, so both are covered without gaps.
    """
    width = left.shape[1]
    done = [0, 0]

    def inside(start: int) -> int:
        return min(max(start, 0), width - tile)

    while min(done) < width:
        # Near an edge, most of a tile may be missing from the other view; then the other view's tile can tell.
        disparity = dominant_disparity(left, right, inside(done[0] - margin), tile)
        disparity = disparity or -dominant_disparity(right, left, inside(done[1] - margin), tile)
        reached = [done[view] + disparity * view if done[view] < width else math.inf for view in (0, 1)]
        behind = int(reached[1] < reached[0])
        start = int(reached[behind]) - margin
        # At the frame's edge one view's tile stops, and the other goes on if that skips none of its own pixels.
        starts = (
            inside(min(max(start, inside(disparity)), done[0] - margin)),
            inside(min(max(start - disparity, inside(-disparity)), done[1] - margin)),
        )
        matched = abs(starts[0] - starts[1] - disparity) <= 2 * margin
        step = []
        for view, first in enumerate(starts):
            last = width if first + tile == width else first + tile - margin
            if last > done[view] and (matched or view == behind):
                step.append(Span(first, done[view], last))
                done[view] = last
            else:  # it is only here for the other view's sake
                step.append(Span(first, first, first))
        yield step[0], step[1]


def _cut(band: np.ndarray, start: int, tile: Size) -> np.ndarray:
    piece = band[:, start : start + tile.width]
    missing = [(0, tile.height - piece.shape[0]), (0, tile.width - piece.shape[1])]
    if not missing[0][1] and not missing[1][1]:
        return piece
    # Mirrored, because pooling and hashing see the padding too, and it should look like the picture.
    return np.pad(piece, missing + [(0, 0)] * (piece.ndim - 2), "symmetric")


def _rounded_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
