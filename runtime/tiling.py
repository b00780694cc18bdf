"""Running a network of one size on frames of any size, by padding and by tiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from twinsr.description import Description, Size
from twinsr.progress import progress_hidden
from twinsr.runtime.disparity import dominant_disparity
from twinsr.runtime.formats import PixelFormat

Views = list[np.ndarray]
Corner = tuple[int, int]

# The most pixels and the widest rows of one tile. Attention over whole rows and frames takes far more memory.
_LOCAL_TILE, _ATTENDING_TILE = (380_000, 2048), (320_000, 1024)


class Span(NamedTuple):
    """Along one axis: a tile begins at `start`, and supplies the pixels from `first` up to `last`."""

    start: int
    first: int
    last: int


def tile_for(frame: Size, description: Description, most_pixels: int | None = None) -> Size:
    """For a model that takes any size: the whole frame if memory allows, or else the fewest equal tiles."""

    def side(length: int, most: int, margin: int) -> int:
        count = 1 if length <= most else math.ceil((length - 2 * margin) / max(most - 2 * margin, most // 2))
        shared = math.ceil((length + 2 * margin * (count - 1)) / count)
        if count > 1:  # corners are rounded to the multiple
            shared += description.size_multiple - 1
            shared += shared % 2  # or the brightness correction pads each enlarged tile, and cuts it again
        return rounded_up(shared, description.size_multiple)

    pixels, widest = _LOCAL_TILE if description.local else _ATTENDING_TILE
    if description.local and description.size_multiple > 1:  # such a network works at half size
        pixels *= 2
    width = side(frame.width, widest, description.margin.width)
    # Where margins are tall, low tiles would be mostly margin.
    height = most_pixels // width if most_pixels else max(pixels // width, 6 * description.margin.height)
    return Size(width, side(frame.height, height, description.margin.height))


def tile_count(frame: Size, tile: Size, description: Description) -> int:
    margin, multiple = _margin_and_multiple(tile, description, Size(1, 1))
    return math.prod(len(spans(*axis)) for axis in zip(frame, tile, margin, multiple, strict=True))


def run_tiled(run: Callable[[Views], Views], views: Views, tile: Size, description: Description) -> Views:
    """`run` maps HxWx3 views of size `tile` to enlarged ones, of any type."""
    return run_tiles(lambda pieces, _: run(pieces), views, [PixelFormat.usual()] * len(views), tile, description)


def run_tiles(
    run: Callable[[Views, Corner], Views],
    views: Views,
    formats: Sequence[PixelFormat],
    tile: Size,
    description: Description,
) -> Views:
    """The same for frames of any format. `run` is also told where the first view's tile begins."""
    from tqdm import tqdm  # here, since few frames are tiled and it is slow to import

    frame, scale, sample = formats[0].size_of(views[0].shape), description.scale, formats[0].chroma_step
    if frame == tile:
        return run(views, (0, 0))
    margin, multiple = _margin_and_multiple(tile, description, sample)
    outputs: Views = []
    bands = spans(frame.height, tile.height, margin.height, multiple.height)
    for rows in tqdm(bands, "rows of tiles", leave=False, delay=2, disable=progress_hidden()):
        if description.row_attention and frame.width > tile.width:
            # In whole colour samples.
            band = [
                each.planes(view)[0][rows.start : rows.start + tile.height, :: sample.width]
                for each, view in zip(formats, views, strict=True)
            ]
            matched = matched_spans(band[0], band[1], tile.width // sample.width, margin.width // sample.width)
            steps = [[Span(*(sample.width * at for at in span)) for span in step] for step in matched]
        else:
            steps = [[span] * len(views) for span in spans(frame.width, tile.width, margin.width, multiple.width)]
        for step in steps:
            places = zip(formats, views, step, strict=True)
            pieces = [each.cut(view, columns.start, rows.start, tile) for each, view, columns in places]
            enlarged = run(pieces, (step[0].start, rows.start))
            if not outputs:
                size = Size(frame.width * scale, frame.height * scale)
                outputs = [np.empty(f.shape(size), piece.dtype) for f, piece in zip(formats, enlarged, strict=True)]
            for index, columns in enumerate(step):
                _paste(enlarged[index], outputs[index], formats[index], columns, rows, scale)
            del enlarged  # or it is held through the next tile's peak
    return outputs


def _margin_and_multiple(tile: Size, description: Description, sample: Size) -> tuple[Size, Size]:
    """An engine's own size need not be a multiple of what its network takes."""
    margin = Size(*(min(wanted, side // 4) for wanted, side in zip(description.margin, tile, strict=True)))
    multiples = (
        math.gcd(side, math.lcm(description.size_multiple, step)) for side, step in zip(tile, sample, strict=True)
    )
    return margin, Size(*multiples)


def _paste(piece: np.ndarray, output: np.ndarray, kind: PixelFormat, columns: Span, rows: Span, scale: int) -> None:
    for source, target, step in zip(kind.planes(piece), kind.planes(output), kind.steps, strict=True):
        axes = [[at * scale // each for at in span] for span, each in ((rows, step.height), (columns, step.width))]
        in_frame = tuple(slice(first, last) for _, first, last in axes)
        in_tile = tuple(slice(first - start, last - start) for start, first, last in axes)
        target[in_frame] = source[in_tile]


def spans(length: int, tile: int, margin: int, multiple: int = 1) -> list[Span]:
    """The fewest tiles that keep `margin` pixels between each supplied pixel and any cut edge."""
    last_start = rounded_up(length, multiple) - tile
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


def rounded_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
