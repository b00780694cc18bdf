"""Another project's ONNX upscaler, with one picture in and one out.

Such a file does not say what it takes. Its layout is read from its input, and the rest is found by trying it on a
packaged photograph, never on the pictures that it is scored on.
"""

from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from twinsr.description import METADATA_KEY, Description, Size, size_of
from twinsr.errors import TwinsrError, first_line
from twinsr.host import usable_cores
from twinsr.metrics import psnr
from twinsr.optics import quantised
from twinsr.resize import enlarge_bicubic, reduce_bicubic
from twinsr.runtime.backends import onnx_library
from twinsr.runtime.backends.onnx_runtime import usable_gpu
from twinsr.runtime.sample import photographs
from twinsr.runtime.tiling import run_tiled, tile_for

Range = tuple[int, int]
"""The values of black and white."""

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
_UNIT, _LEVELS = (0, 1), (0, 255)
_RANGES = (_UNIT, _LEVELS, (-1, 1))
_TRIAL_SIDE, _MULTIPLES = 64, (1, 2, 4, 8, 16, 32, 64)
_LEAST_PSNR, _CLEAR_LEAD = 16.0, 2.0  # dB
_MARGIN = Size(16, 16)
_ERRORS_ONLY_AS_EXCEPTIONS = 4


def is_foreign_graph(path: Path) -> bool:
    """A file that does not parse is left to the reader of our own graphs, which says so."""
    try:
        entries = onnx.load_model_from_string(path.read_bytes()).metadata_props
    except (OSError, DecodeError):
        return False
    return all(entry.key != METADATA_KEY for entry in entries)


class ForeignGraph:
    def __init__(self, path: Path, device: str = "auto") -> None:
        self._path, gpu = path, usable_gpu(device)
        self.backend = f"onnxruntime on {'cpu' if gpu is None else f'cuda:{gpu}'}"
        self._session = _open(path, gpu)
        self._read_input()
        scale = self._find_scale()
        self._ranges = self._find_ranges(scale)
        multiple = next((each for each in _MULTIPLES if self._takes_multiples_of(each, scale)), _MULTIPLES[-1])
        self.description = Description(path.name, "foreign", {}, scale, 1, _MARGIN, size_multiple=multiple)

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """HxWx3 RGB uint8 of any size: padded, and in tiles where the graph's size is fixed or the picture is large."""
        tile = self._own_size(tile_for(size_of(picture), self.description))
        return run_tiled(lambda views: [self._enlarged(views[0])], [picture], tile, self.description)[0]

    def reading(self) -> str:
        """What was found out, for the reader of its scores."""
        (black, white), given = self._ranges
        ranges = f"from {black} to {white}" + (f", giving {given[0]} to {given[1]}" if given != (black, white) else "")
        colour = "RGB" if self._channels == 3 else "luma, with bicubic colour,"
        tiles = f", in {Size(*self._sides)} tiles" if all(self._sides) else ""
        return f"taken as {colour} {ranges}{tiles}"

    def _read_input(self) -> None:
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if (len(inputs), len(outputs)) != (1, 1):
            raise self._unfit(f"has {len(inputs)} inputs and {len(outputs)} outputs")
        self._input = inputs[0]
        shape = [side if isinstance(side, int) and side > 0 else 0 for side in self._input.shape or [0] * 4]
        if self._input.type not in _TYPES or len(shape) not in (3, 4) or max(shape[:-3], default=1) > 1:
            raise self._unfit(f"takes {self._input.type} of the shape {self._input.shape}")
        self._is_batch, (first, middle, last) = len(shape) == 4, shape[-3:]
        self._channels_last = first not in (1, 3) and last in (1, 3)
        channels, height, width = (last, first, middle) if self._channels_last else (first, middle, last)
        if channels not in (0, 1, 3):
            raise self._unfit(f"takes {channels} channels")
        self._channels, self._sides = channels or 3, (width, height)

    def _own_size(self, wanted: Size) -> Size:
        return Size(*(fixed or side for fixed, side in zip(self._sides, wanted, strict=True)))

    def _find_scale(self) -> int:
        trial = self._grey(_TRIAL_SIDE)
        output = self._run(trial, _UNIT)
        scale, (height, width) = len(output) // len(trial), trial.shape[:2]
        if scale < 2 or output.shape != (scale * height, scale * width, self._channels):
            raise self._unfit(f"makes {size_of(output)} of {size_of(trial)}")
        return scale

    def _find_ranges(self, scale: int) -> tuple[Range, Range]:
        """The input's and the output's: the usual ones, unless others restore a photograph clearly better."""
        size = [side * scale for side in self._own_size(Size(_TRIAL_SIDE, _TRIAL_SIDE))]
        truth = cv2.resize(photographs()[0], size, interpolation=cv2.INTER_AREA)
        low, is_bytes = self._planes(reduce_bicubic(truth, scale)), _TYPES[self._input.type] == np.uint8
        outputs = {taken: self._run(low, taken) for taken in ((_LEVELS,) if is_bytes else _RANGES)}
        scores = {
            (taken, given): psnr(_to_levels(outputs[taken], given), self._planes(truth))
            for taken, given in product(outputs, _RANGES)
        }
        usual, best = (_LEVELS, _LEVELS) if is_bytes else (_UNIT, _UNIT), max(scores, key=scores.__getitem__)
        return best if scores[best] > max(_LEAST_PSNR, scores[usual] + _CLEAR_LEAD) else usual

    def _takes_multiples_of(self, multiple: int, scale: int) -> bool:
        trial = self._grey(_TRIAL_SIDE + multiple)
        try:
            return self._run(trial, _UNIT).shape[:2] == (scale * len(trial), scale * trial.shape[1])
        except TwinsrError:
            return False

    def _grey(self, side: int) -> np.ndarray:
        width, height = self._own_size(Size(side, side))
        return np.full((height, width, self._channels), 128, np.uint8)

    def _planes(self, picture: np.ndarray) -> np.ndarray:
        return picture if self._channels == 3 else cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb)[..., :1].copy()

    def _enlarged(self, picture: np.ndarray) -> np.ndarray:
        taken, given = self._ranges
        output, scale = _to_levels(self._run(self._planes(picture), taken), given), self.description.scale
        if output.shape[:2] != (scale * len(picture), scale * picture.shape[1]):
            raise self._unfit(f"makes {size_of(output)} of {size_of(picture)}")
        if self._channels == 3:
            return output
        plain = enlarge_bicubic(picture, scale)
        return quantised(plain + (output.astype(np.float32) - self._planes(plain)))

    def _run(self, planes: np.ndarray, taken: Range) -> np.ndarray:
        """HxWxC levels to HxWxC floats, in the graph's own range."""
        values = planes * np.float32((taken[1] - taken[0]) / 255) + taken[0]
        values = values if self._channels_last else values.transpose(2, 0, 1)
        values = np.ascontiguousarray(values[None] if self._is_batch else values, _TYPES[self._input.type])
        try:
            (output,) = self._session.run(None, {self._input.name: values})
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise self._unfit(f"fails on {size_of(planes)} ({first_line(error)})") from error
        if np.ndim(output) not in (3, 4):
            raise self._unfit(f"gives the shape {np.shape(output)}")
        output = np.nan_to_num(output[0] if output.ndim == 4 else output).astype(np.float32)
        return output.transpose(1, 2, 0) if len(output) == self._channels != output.shape[2] else output

    def _unfit(self, fault: str) -> TwinsrError:
        return TwinsrError(
            f"{self._path} {fault}, so it is not an upscaler of one picture: run it yourself, and give the folder of "
            "its outputs"
        )


def _open(path: Path, gpu: int | None) -> Any:
    """By its path, since exporters often keep the weights in a file beside it."""
    library = onnx_library.load()
    options = library.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ERRORS_ONLY_AS_EXCEPTIONS, usable_cores()
    providers = [] if gpu is None else [("CUDAExecutionProvider", {"device_id": gpu})]
    try:
        return library.InferenceSession(str(path), options, [*providers, "CPUExecutionProvider"])
    except Exception as error:
        raise TwinsrError(
            f"ONNX Runtime cannot load {path} ({first_line(error)}): copy it again, with any .data file beside it"
        ) from error


def _to_levels(values: np.ndarray, given: Range) -> np.ndarray:
    return quantised((values - given[0]) * np.float32(255 / (given[1] - given[0])))
