"""Where pixels come from and go to: the network's window on each view, rectification maps, and matching rows."""

from dataclasses import replace

import cv2
import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.resize import rescaling
from twinsr.runtime.rigs.stereo_rig import StereoRig, View
from twinsr.runtime.spec import TABLES, FrameSpec, Region, TensorType, frame_type

_CONTEXT = Size(48, 16)  # the most that the network sees around a region
_TYPICAL_DISPARITY = 16  # rows that are not level can be matched exactly at only one disparity
_COARSE_STEP = 8
_BAND_ROWS = 256


class Geometry:
    def __init__(self, spec: FrameSpec, description: Description) -> None:
        assert spec.size
        self.spec, self.description, self.scale = spec, description, description.scale
        self.rig = spec.stereo_rig()
        whole = self.rig.rectified_size if self.rig and self.rig.rectified_size else spec.size
        region = spec.region or Region(0, 0, *whole)
        self.regions = [region, region._replace(x=region.x - spec.disparity)][: description.views]
        """What each output shows, in its view's pixels: rectified ones where there is a rig."""
        self.output = Size(region.width * self.scale, region.height * self.scale)
        self._check(whole)
        self.window, self.corners = self._windows()
        """The size of what the network sees of each view, and where that begins."""

    def inputs(self) -> dict[str, TensorType]:
        spec, description = self.spec, self.description
        assert spec.size
        buffer = spec.buffer_size(self.window if spec.cropped else spec.size)
        names = spec.frame_names(description)
        types = {name: frame_type(each, buffer, spec.pitch) for name, each in zip(names, spec.formats, strict=False)}
        types |= {name: TensorType(value.dtype, value.shape) for name, value in spec.default_inputs().items()}
        if spec.alignment == "tables":
            width, height = description.padded(self.window)
            types |= dict.fromkeys(TABLES, TensorType(np.dtype(np.int32), (1, height, width)))
        return types | self._states(description.state_inputs)

    def outputs(self) -> dict[str, TensorType]:
        formats = zip(self.description.outputs, self.spec.formats, strict=True)
        types = {name: frame_type(each, self.output) for name, each in formats}
        return types | self._states(self.description.state_outputs)

    def output_rig(self) -> StereoRig:
        assert self.rig
        left, right = (View.rectified(self._projection(index, self.scale, self.scale)) for index in (0, 1))
        return StereoRig(left, right, self.output)

    def resamples(self, index: int) -> bool:
        """Whether a view's output must be rectified, and not merely cut from its enlarged window."""
        if self.rig is None:
            return False
        return not (self._view(index).is_rectified and self.rig.rectified_size == self.spec.size)

    def output_corner(self, index: int) -> tuple[int, int]:
        """Where the output lies in the enlarged window of a view that is not resampled."""
        (left, top), region = self.corners[index], self.regions[index]
        return (region.x - left) * self.scale, (region.y - top) * self.scale

    def map(self, index: int, step: Size, rows: slice = slice(None)) -> np.ndarray:
        """For a plane with a sample every `step` pixels: each output sample's (x, y) in the enlarged window."""
        view, across, down = self._view(index), self.scale / step.width, self.scale / step.height
        first, last, _ = rows.indices(self.output.height // step.height)
        matrix = rescaling(across, down) @ _moved(*self.corners[index]) @ view.matrix
        projection = _moved(0, first) @ self._projection(index, across, down)
        return _map(replace(view, matrix=matrix), projection, Size(self.output.width // step.width, last - first))

    def finished(self, index: int, enlarged: np.ndarray) -> np.ndarray:
        """The output from a view's enlarged window, for frames that were put together from tiles."""
        pixel_format = self.spec.formats[index]
        if not self.resamples(index):
            if self.spec.region is None:
                return enlarged
            return np.ascontiguousarray(pixel_format.cut(enlarged, *self.output_corner(index), self.output))
        output = pixel_format.empty(self.output)
        sources = map(np.ascontiguousarray, pixel_format.planes(enlarged))
        for source, target, step in zip(sources, pixel_format.planes(output), pixel_format.steps, strict=True):
            for top in range(0, len(target), _BAND_ROWS):  # a large still's whole map would take gigabytes
                rows = slice(top, top + _BAND_ROWS)
                where = self.map(index, step, rows)
                band = cv2.remap(source, where, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
                target[rows] = np.atleast_3d(band)
        if self.spec.bits:
            np.minimum(output, 2**self.spec.bits - 1, out=output)
        return output

    def tables(self, left: int, top: int, size: Size) -> list[np.ndarray]:
        """For a piece of the windows, `spec.TABLES`: the other view on each reader's epipolar lines.

        Pixels are picked, never blended, and all columns move alike, so the views keep their aliasing and its phase.
        """
        shift, tables = self._column_shift(), []
        for reader, sign in ((0, 1), (1, -1)):
            drop = self._row_drop(reader, sign * shift, left, top, size)
            rows = np.rint(np.arange(size.height)[:, None] + drop).clip(0, size.height - 1)
            columns = (np.arange(size.width) + sign * shift).clip(0, size.width - 1)
            tables.append((rows * size.width + columns).astype(np.int32)[None])
        return tables

    def _column_shift(self) -> int:
        """How far to the right the right window shows what is farthest away in the middle of the left one."""
        assert self.rig
        middle = np.array(self.window) / 2
        rectified = self.rig.left.rectify_points(middle + self.corners[0])[0]
        farthest = self.rig.right.projection[0, 2] - self.rig.left.projection[0, 2] - self.spec.disparity
        seen = _map(
            self.rig.right, _moved(*rectified + np.array([farthest, 0])) @ self.rig.right.projection, Size(1, 1)
        )
        shift = float(np.nan_to_num(seen[0, 0, 0] - self.corners[1][0] - middle[0]))
        return round(shift) if abs(shift) > 2 else 0

    def _row_drop(self, reader: int, shift: int, left: int, top: int, size: Size) -> np.ndarray:
        """How far below each of the reader's rows its epipolar line lies in the other window."""
        cells = [-(-side // _COARSE_STEP) for side in size]
        centres = [(np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(cells, size, strict=True)]
        points = np.stack(np.meshgrid(*centres), -1).reshape(-1, 2) + np.array([left, top])

        def line(index: int, across: float, down: np.ndarray | float) -> np.ndarray:
            moved = points + self.corners[index] + np.stack(np.broadcast_arrays(across, down), -1)
            return self._view(index).rectify_points(moved)[:, 1]

        wanted = line(reader, -_TYPICAL_DISPARITY if reader else _TYPICAL_DISPARITY, 0)
        drop = np.zeros(len(points))
        for _ in range(3):  # Newton's method
            found = line(1 - reader, shift, drop)
            slope = (line(1 - reader, shift, drop + 1) - found).clip(0.1, None)
            drop = np.nan_to_num(drop + (wanted - found) / slope).clip(-size.height, size.height)
        return cv2.resize(drop.reshape(cells[::-1]), size)

    def _view(self, index: int) -> View:
        assert self.rig
        return self.rig.right if index else self.rig.left

    def _projection(self, index: int, across: float, down: float) -> np.ndarray:
        return rescaling(across, down) @ _moved(*self.regions[index][:2]) @ self._view(index).projection

    def _states(self, names: tuple[str, ...]) -> dict[str, TensorType]:
        if self.description.state is None:
            return {}
        (channels, stride), (width, height) = self.description.state, self.description.padded(self.window)
        return dict.fromkeys(names, TensorType(np.dtype(np.float32), (1, channels, height // stride, width // stride)))

    def _check(self, whole: Size) -> None:
        assert self.spec.size
        for pixel_format, region in zip(self.spec.formats, self.regions, strict=True):
            if region.x < 0 or region.x + region.width > whole.width or region.y + region.height > whole.height:
                raise TwinsrError(f"region {tuple(region)} is not inside {whole} frames: change region or disparity")
            if not all(pixel_format.divides(*pair) for pair in (self.spec.size, region[:2], region[2:])):
                raise TwinsrError(
                    f"{pixel_format.colour} needs even numbers: change the size {self.spec.size}, or the region"
                )

    def _windows(self) -> tuple[Size, list[tuple[int, int]]]:
        assert self.spec.size
        if self.spec.region is None:
            return self.spec.size, [(0, 0)] * len(self.regions)
        frame, context = np.array(self.spec.size), np.minimum(self.description.margin, _CONTEXT)
        multiple = np.lcm(self.description.size_multiple, self.spec.formats[0].chroma_step)
        firsts, lasts = [], []
        for index, region in enumerate(self.regions):
            seen = np.array([region[:2], np.add(region[:2], region[2:]) - 1])
            if self.resamples(index):
                seen = _map(self._view(index), self._projection(index, 1, 1), Size(*region[2:])).reshape(-1, 2)
            firsts.append((seen.min(0) - context).clip(0, frame - 1).astype(int) // multiple * multiple)
            lasts.append((seen.max(0) + context).clip(0, frame - 1).astype(int) + 1)
        window = np.minimum(-(-np.subtract(lasts, firsts).max(0) // multiple) * multiple, frame)
        corners = np.minimum(firsts, frame - window).tolist()
        return Size(*window.tolist()), [(left, top) for left, top in corners]


def _moved(left: float, top: float) -> np.ndarray:
    """The homography to the pixels of a crop that begins there."""
    return np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]], float)


def _map(view: View, projection: np.ndarray, size: Size) -> np.ndarray:
    model = cv2.fisheye if view.fisheye else cv2
    optics = (view.matrix, view.distortion, view.rotation, np.ascontiguousarray(projection[:, :3]))
    maps = np.dstack(model.initUndistortRectifyMap(*optics, size, cv2.CV_32FC1))
    return np.nan_to_num(maps).clip(-1e5, 1e5)  # a fisheye has no place for what lies behind it
