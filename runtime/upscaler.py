"""A model, the backend it runs on, and the tiling between them and the caller's frames."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from twinsr.description import Description, Pixels, Size, size_of
from twinsr.errors import TwinsrError
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.choice import BackendName, open_backend
from twinsr.runtime.backends.ensemble import Ensemble
from twinsr.runtime.colour_formats import Colour, FrameFormat
from twinsr.runtime.frames import checked_frames, delivered, from_network, to_network
from twinsr.runtime.low_frequencies import keep_low_frequencies
from twinsr.runtime.tiling import run_tiled, tile_for

log = logging.getLogger(__name__)

Model = str | Path | Backend
_Self = TypeVar("_Self", bound="Upscaler")


class Upscaler:
    """Enlarges as many views as its model takes. Safe to call from several threads."""

    def __init__(
        self,
        model: Model | Sequence[Model],
        *,
        backend: BackendName = "auto",
        device: str = "auto",
        half: bool | None = None,
        tile: Size | str | None = None,
        self_ensemble: bool = False,
        colour: Colour = "rgb",
        bits: int | None = None,
    ) -> None:
        """
        Args:
            model: A shipped name, or a .safetensors, .pth, .onnx or .engine file. Several are averaged.
            backend: By default PyTorch for weights, TensorRT where it is installed, or else ONNX Runtime.
            device: 'auto', 'cpu', 'cuda' or 'cuda:N'. A GPU that is asked for and missing is an error.
            half: Compute in fp16. By default only the engines that are built here do.
            tile: WIDTHxHEIGHT of the pieces, for models that take any size. By default memory decides.
            self_ensemble: Average the paper's six flipped and recoloured passes.
            colour: The frames' format, in and out: 'rgb', 'bgr', 'nv12' or 'yuyv'. Grey and alpha need no option.
            bits: How many low bits of uint16 frames are in use, such as 10 or 12.
        """
        self._models = [model] if isinstance(model, (str, Path, Backend)) else list(model)
        self._options: dict[str, Any] = {"backend": backend, "device": device, "half": half}
        self._self_ensemble, self._format = self_ensemble, FrameFormat(colour, bits)
        self._tile = Size.parse(str(tile) if isinstance(tile, str) else str(Size(*tile))) if tile else None
        self._lock = threading.Lock()
        self._main = self._open("uint8")
        self._backends: dict[Pixels, Backend] = {"uint8": self._main, self.description.pixels: self._main}
        self._check_tile()
        log.info("%s: %s", self.description.name, self.backend)

    @property
    def description(self) -> Description:
        return self._main.description

    @property
    def scale(self) -> int:
        return self.description.scale

    @property
    def backend(self) -> str:
        """What is running the model, such as 'onnxruntime on cpu'."""
        return self._main.name

    def upscale(self, views: Sequence[Any], out: Sequence[Any] | None = None) -> list[Any]:
        if len(views) != self.description.views:
            raise TwinsrError(f"{self.description.name} takes {self.description.views} views: choose another model")
        if any(hasattr(view, "__cuda_array_interface__") for view in views):
            if not self._takes_gpu_arrays():
                raise TwinsrError(
                    "GPU arrays go straight to the engine, so they must be rectified RGB: or pass NumPy arrays"
                )
            return self._backend_for("uint8").run_on_device(list(views), None if out is None else list(out))
        return self._delivered(self._enlarged(self._decoded(views)), out)

    def close(self) -> None:
        with self._lock:
            for backend in set(self._backends.values()):
                backend.close()
            self._backends.clear()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _takes_gpu_arrays(self) -> bool:
        return self._format.is_plain

    def _decoded(self, views: Sequence[Any]) -> list[np.ndarray]:
        return checked_frames([self._format.decoded(view) for view in views])

    def _enlarged(self, frames: list[np.ndarray]) -> list[np.ndarray]:
        backend = self._backend_for("uint8" if all(frame.dtype == np.uint8 for frame in frames) else "float32")
        tile = backend.prepare(self._tile or tile_for(size_of(frames[0]), backend.description))

        def run(pieces: list[np.ndarray]) -> list[np.ndarray]:
            enlarged = backend.run([to_network(piece, backend.description.pixels) for piece in pieces])
            outputs = list(map(from_network, enlarged, pieces))
            for output, piece in zip(outputs, pieces, strict=True):
                keep_low_frequencies(output, piece)
            return outputs

        return run_tiled(run, frames, tile, backend.description)

    def _delivered(self, frames: list[np.ndarray], out: Sequence[Any] | None) -> list[Any]:
        return delivered([self._format.encoded(frame) for frame in frames], out)

    def _backend_for(self, pixels: Pixels) -> Backend:
        with self._lock:
            if not self._backends:
                raise TwinsrError("this upscaler is closed: make a new one")
            if pixels not in self._backends:
                self._backends[pixels] = self._open(pixels)
            return self._backends[pixels]

    def _open(self, pixels: Pixels) -> Backend:
        averaged = self._self_ensemble or len(self._models) != 1
        members = [
            model
            if isinstance(model, Backend)
            else open_backend(model, "float32" if averaged else pixels, **self._options)
            for model in self._models
        ]
        return Ensemble(members, self._self_ensemble) if averaged else members[0]

    def _check_tile(self) -> None:
        name, fixed, multiple = self.description.name, self.description.size, self.description.size_multiple
        if self._tile and fixed and self._tile != fixed:
            raise TwinsrError(f"this form of {name} runs only at {fixed}: export it at {self._tile}, or give no tile")
        if self._tile and any(side % multiple for side in self._tile):
            raise TwinsrError(f"{name} needs tile sides that are multiples of {multiple}: change {self._tile}")
