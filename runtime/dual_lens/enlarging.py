"""A wide frame alone: the noise guard, then the network."""

from typing import Any

import numpy as np

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.frames import Frame, Stages
from twinsr.runtime.dual_lens.graphs.guard import MARGIN, SMALLEST_SIDE, guard_graph, meter_graph
from twinsr.runtime.dual_lens.profile import Profile
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.tiling import run_tiles
from twinsr.runtime.upscaler import Upscaler

_MOST_MEASURED, _BAND = 2048 * 1088, 32


def enlarge(wide: Frame, upscaler: Upscaler, profile: Profile, stages: Stages, out: Any = None) -> Any:
    guarded = _guarded(wide, profile.camera, stages)
    if not profile.record.get("rotations"):
        return upscaler.upscale([guarded], None if out is None else [out])[0]
    if wide.on_device:
        raise TwinsrError("this profile averages four rotations, which GPU arrays cannot: pass NumPy arrays")
    # ZeDuSR's self-ensemble: the mean of the quarter turns, each clipped first. 4:2:2 colour can only turn by halves.
    pixel_format = wide.kind.format
    turns = range(0, 4, 1 if len(set(pixel_format.chroma_step)) == 1 else 2)
    first = upscaler.upscale([guarded], None if out is None else [out])[0]
    total = first.astype(np.float32)
    for turn in turns[1:]:
        total += _turned(upscaler.upscale([_turned(guarded, pixel_format, turn)])[0], pixel_format, -turn)
    first[...] = total / len(turns) if first.dtype.kind == "f" else np.rint(total / len(turns))
    return first


def _guarded(wide: Frame, camera: Camera, stages: Stages) -> Any:
    pixel_format, size = wide.kind.format, wide.kind.size
    if min(size) < SMALLEST_SIDE:  # too few pixels to tell noise from texture
        return wide.array
    sample = wide if wide.on_device else _some_rows(wide)
    meter = stages.get(("meter", sample.kind), lambda: meter_graph(sample.kind, camera))
    measured = meter.run(sample.feed("wide"))
    if wide.on_device:
        stage = stages.get(("guard", wide.kind), lambda: guard_graph(wide.kind, camera))
        guarded = stage.run(wide.feed("wide") | measured)["guarded"]
        guarded.reinterpret(np.dtype(pixel_format.pixels), pixel_format.shape(size))
        return guarded
    if not measured["variances"].any():
        return wide.array
    tile, description = stages.tiling(size, 1, MARGIN, pixel_format.chroma_step.width)
    kind = wide.kind.resized(tile)
    stage = stages.get(("guard", kind), lambda: guard_graph(kind, camera))

    def run(pieces: list[np.ndarray], _: object) -> list[np.ndarray]:
        feed = Frame(pieces[0], kind, wide.levels).feed("wide") | measured
        return [pixel_format.from_tensor(stage.run(feed)["guarded"])]

    return run_tiles(run, [wide.array], [pixel_format], tile, description)[0]


def _some_rows(wide: Frame) -> Frame:
    """Bands from all over a large frame: enough to measure. A tile alone may have no flat part."""
    pixel_format, (width, height) = wide.kind.format, wide.kind.size
    if width * height <= _MOST_MEASURED or height < 2 * _BAND:
        return wide
    tops = np.linspace(0, height - _BAND, max(_MOST_MEASURED // (width * _BAND), 2)).astype(int) // 2 * 2
    rows = (tops[:, None] + np.arange(_BAND)).ravel()
    planes = zip(pixel_format.planes(wide.array), pixel_format.steps, strict=True)
    bands = pixel_format.joined([plane[rows[::down] // down] for plane, (_, down) in planes])
    return Frame(bands, wide.kind.resized(Size(width, len(rows))), wide.levels)


def _turned(frame: np.ndarray, pixel_format: PixelFormat, turns: int) -> np.ndarray:
    return pixel_format.joined([np.rot90(plane, turns) for plane in pixel_format.planes(frame)])
