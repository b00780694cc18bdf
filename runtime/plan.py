"""The path of a frame through the runtime, top to bottom. A plan is made once for a size, a format and a rig."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.runtime import device_arrays
from twinsr.runtime.backends.backend import Backend, State, Tensors
from twinsr.runtime.frames import check_values
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.layouts import split_views
from twinsr.runtime.levels import measure_levels
from twinsr.runtime.offsets import are_unrelated, matching_shift, measure_offset
from twinsr.runtime.spec import LEVELS, OFFSET, TABLES, FrameSpec, frame_type
from twinsr.runtime.tiling import Corner, run_tiles, tile_count

log = logging.getLogger(__name__)

_FEW_TILES = 4


class DevicePlan:
    """For GPU arrays: one launch, with nothing read, measured or copied on the host."""

    def __init__(self, backend: Backend, spec: FrameSpec) -> None:
        self.spec, self._session, self.pixels = spec, backend.device_session(spec), 0
        output = Geometry(spec, backend.description).output
        self._names, self._defaults = spec.frame_names(backend.description), spec.default_inputs()
        self._outputs = [device_arrays.ArrayType(each.shape(output), np.dtype(each.pixels)) for each in spec.formats]

    def run(self, frames: list[Any], state: State | None, out: Sequence[Any] | None, stream: Any) -> list[Any]:
        if out is not None:
            usable = [each for each in out if device_arrays.is_on_device(each) and device_arrays.is_writable(each)]
            if len(usable) != len(out) or list(map(device_arrays.type_of, usable)) != self._outputs:
                raise _unfit_outputs(self._outputs, "contiguous GPU ")
        arrays = dict(zip(self._names, frames, strict=True))
        own_state = None if state is None else state.setdefault((0, 0), {})
        results = self._session.run_on_device(arrays, self._defaults, own_state, list(out) if out else None, stream)
        if out is None:  # they are tensors, in which a uint16 is two bytes
            for result, (shape, dtype, _) in zip(results, self._outputs, strict=True):
                result.reinterpret(dtype, shape)
        return results


class HostPlan:
    """For NumPy frames: one launch if the backend can take the frame whole, or else tiles."""

    def __init__(self, backend: Backend, spec: FrameSpec, tile: Size | None = None) -> None:
        self.spec, self._description = spec, backend.description
        self._geometry = geometry = Geometry(spec, self._description)
        self._outputs = [
            device_arrays.ArrayType(each.shape(geometry.output), np.dtype(each.pixels)) for each in spec.formats
        ]
        self._tile: Size | None = None
        launched = backend.own_spec(spec) if self._description.size == spec.size else None
        if launched is None:
            tile = tile or backend.tile_for(geometry.window)
            if tile == geometry.window:
                # A GPU reads a region straight from the frame, with the engine that GPU arrays use too.
                launched = replace(spec, layout=None, cropped=bool(spec.region) and not backend.takes_gpu_arrays)
            else:
                self._tile = tile = self._tile_in_whole_samples(tile)
                alignment = "tables" if spec.alignment == "rig" else spec.alignment
                launched = FrameSpec(spec.formats, tile, spec.bits, alignment=alignment)
                self._report_tiles(backend)
            launched = backend.own_spec(launched) or launched
        if launched.layout not in (None, spec.layout):
            raise TwinsrError(f"this form of {self._description.name} takes one {launched.layout} frame: use packed()")
        self._backend, self._launched = backend, launched
        # Where a session is quick to make, the first has no alignment: many cameras never need it, and it costs 2%.
        self._awaits_offset = launched.alignment == "offset" and not (
            backend.takes_gpu_arrays or backend.own_spec(launched)
        )
        self._session = backend.session(replace(launched, alignment="none") if self._awaits_offset else launched)
        self._tables: dict[Corner, Tensors] = {}
        self.pixels = math.prod(self._tile or geometry.window)
        """Of one launch, which a session's memory grows with."""

    def run(self, frames: list[np.ndarray], state: State | None, out: Sequence[Any] | None, stream: Any) -> list[Any]:
        if stream is not None:
            raise TwinsrError("`stream` is for GPU arrays: leave it out for NumPy frames")
        if out is not None:
            usable = [each for each in out if isinstance(each, np.ndarray) and each.flags.writeable]
            if len(usable) != len(out) or [(each.shape, each.dtype, None) for each in usable] != self._outputs:
                raise _unfit_outputs(self._outputs, "")
        for frame in frames:
            check_values(frame, self.spec.bits)
        views = self._views(frames)
        windows = self._windows(views)
        feed = self._launched.default_inputs()
        if LEVELS in feed:
            deep = [index for index, each in enumerate(self.spec.formats) if each.pixels == "uint16"]
            formats = [self.spec.formats[index] for index in deep]
            feed[LEVELS] = measure_levels([windows[index] for index in deep], formats, self.spec.bits)
        is_measured = OFFSET in feed and self.spec.alignment == "offset"
        offset = measure_offset(*self._for_matching(windows, feed)) if is_measured else None
        # Attention must take something from the other view, even a blank or wrong one. Block matching loses far less
        # by it, and less than it would by giving up a memory.
        is_remembered = state is not None and self._description.state is not None
        is_in_doubt = self._description.row_attention or (is_measured and offset is None and not is_remembered)
        if is_in_doubt and self._should_run_alone(windows, feed):
            twice = [([view] * 2, [window] * 2) for view, window in zip(views, windows, strict=True)]
            results = [self._enlarged(*each, feed, None, None)[side] for side, each in enumerate(twice)]
        else:
            if is_measured:
                feed[OFFSET] = matching_shift(offset, self._description)
                if self._awaits_offset and feed[OFFSET].any():
                    self._session, self._awaits_offset = self._backend.session(self._launched), False
            results = self._enlarged(frames if self._launched.layout else views, windows, feed, state, out)
        if out is None:
            return results
        for target, result in zip(out, results, strict=True):
            if not np.may_share_memory(target, result):
                np.copyto(target, result)
        return list(out)

    def _views(self, frames: list[np.ndarray]) -> list[np.ndarray]:
        if self.spec.layout is None:
            return frames
        pixel_format = self.spec.formats[0]
        halves = [split_views(plane, self.spec.layout) for plane in pixel_format.planes(frames[0])]
        return [pixel_format.joined([pair[side] for pair in halves]) for side in (0, 1)]

    def _windows(self, views: list[np.ndarray]) -> list[np.ndarray]:
        if self.spec.region is None:
            return views
        places = zip(self.spec.formats, views, self._geometry.corners, strict=True)
        return [each.cut(view, *corner, self._geometry.window) for each, view, corner in places]

    def _for_matching(self, windows: list[np.ndarray], feed: Tensors) -> list[np.ndarray]:
        pictures = []
        for each, window in zip(self.spec.formats, windows, strict=True):
            picture = each.planes(window)[0][..., : 1 if each.is_yuv else 2][..., -1]  # luma, or green
            if each.pixels == "uint16":
                black, white = feed[LEVELS]
                picture = (picture - black) / (white - black)
            pictures.append(picture)
        return pictures

    def _should_run_alone(self, windows: list[np.ndarray], feed: Tensors) -> bool:
        can = self.spec.formats[0] == self.spec.formats[1] and not self._launched.layout
        return can and are_unrelated(*self._for_matching(windows, feed))

    def _enlarged(
        self,
        frames: list[np.ndarray],
        windows: list[np.ndarray],
        feed: Tensors,
        state: State | None,
        out: Sequence[Any] | None,
    ) -> list[np.ndarray]:
        if self._tile is None:
            return self._launch(windows if self._launched.cropped else frames, (0, 0), feed, state, out)
        description = self._description
        if OFFSET in feed and not description.local:  # the rows that an offset moves out of a tile lie in its margin
            margin = Size(description.margin.width, max(description.margin.height, abs(int(feed[OFFSET][1])) + 2))
            description = replace(description, margin=margin)

        def launch(pieces: list[np.ndarray], corner: Corner) -> list[np.ndarray]:
            return self._launch(pieces, corner, feed | self._tables_at(corner), state, None)

        enlarged = run_tiles(launch, windows, self.spec.formats, self._tile, description)
        return [self._geometry.finished(index, view) for index, view in enumerate(enlarged)]

    def _launch(
        self, frames: list[np.ndarray], corner: Corner, feed: Tensors, state: State | None, out: Sequence[Any] | None
    ) -> list[np.ndarray]:
        """Each tile has a state of its own, margins included, so that none leaves the device to be cut or joined."""
        outputs = list(zip(self._description.outputs, self.spec.formats, strict=True))
        into = out and {name: each.as_tensor(array) for (name, each), array in zip(outputs, out, strict=True)}
        own_state = None if state is None else state.setdefault(corner, {})
        results = self._session.run(
            feed | frame_feed(frames, self._launched, self._description), own_state, into or None
        )
        return [each.from_tensor(results[name]) for name, each in outputs]

    def _tables_at(self, corner: Corner) -> Tensors:
        if self._launched.alignment != "tables":
            return {}
        assert self._tile
        if not self._description.local:  # its tiles move with the scene, and it has no marks to read them
            corner = (0, 0)
        if corner not in self._tables:
            tables = self._geometry.tables(*corner, self._description.padded(self._tile))
            self._tables[corner] = dict(zip(TABLES, tables, strict=True))
        return self._tables[corner]

    def _tile_in_whole_samples(self, tile: Size) -> Size:
        if self._description.size:
            return tile
        steps = self.spec.formats[0].chroma_step
        return Size(*(side + side % step for side, step in zip(tile, steps, strict=True)))

    def _report_tiles(self, backend: Backend) -> None:
        assert self._tile
        window, name = self._geometry.window, self._description.name
        count = tile_count(window, self._tile, self._description)
        if count > _FEW_TILES and self._description.size:
            level = logging.WARNING if backend.takes_gpu_arrays else logging.INFO
            message = "this form of %s runs only at %s, so %s frames take %d tiles: export it with a larger --size"
            log.log(level, message, name, self._tile, window, count)
        elif count > 1 and not self._description.size:
            log.info("%s frames take %d tiles of %s, to bound memory", window, count, self._tile)


def frame_feed(frames: list[np.ndarray], spec: FrameSpec, description: Description) -> Tensors:
    """Frames as the named tensors of a graph for `spec`."""
    feed = {}
    for name, frame, pixel_format in zip(spec.frame_names(description), frames, spec.formats, strict=False):
        feed[name] = tensor = pixel_format.as_tensor(frame)
        if spec.pitch:
            rows = np.zeros((len(tensor), spec.pitch // tensor.itemsize), tensor.dtype)
            rows[:, : tensor[0].size] = tensor.reshape(len(tensor), -1)
            feed[name] = rows.ravel()[
                : frame_type(pixel_format, pixel_format.size_of(frame.shape), spec.pitch).shape[0]
            ]
    return feed


def _unfit_outputs(wanted: list[device_arrays.ArrayType], kind: str) -> TwinsrError:
    shape, dtype, _ = wanted[0]
    return TwinsrError(f"`out` must be {len(wanted)} writable {kind}{dtype} arrays of shape {shape}")
