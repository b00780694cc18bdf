"""A model on its backend, and the plans that it has made. A frame's own path is in plan.py."""

import ctypes
import logging
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.runtime import device_arrays
from twinsr.runtime.backends.backend import Backend, State
from twinsr.runtime.backends.choice import BackendName, open_backend
from twinsr.runtime.device_arrays import ArrayType
from twinsr.runtime.formats import Colour, PixelFormat, check_colour
from twinsr.runtime.frames import check_sizes
from twinsr.runtime.layouts import Layout, split_views
from twinsr.runtime.plan import DevicePlan, HostPlan
from twinsr.runtime.spec import FrameSpec, Region

log = logging.getLogger(__name__)

Model = str | Path | Backend
Plan = HostPlan | DevicePlan
_Self = TypeVar("_Self", bound="Upscaler")

MOST_PLANS = 4
_MOST_PLANNED_PIXELS = 800_000  # a session on the CPU keeps its peak memory, so only small ones are kept side by side
_open_upscalers: "weakref.WeakSet[Upscaler]" = weakref.WeakSet()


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
        colour: Colour | None = None,
        bits: int | None = None,
        region: Sequence[int] | None = None,
        size: Size | str | None = None,
    ) -> None:
        """
        Args:
            model: A shipped name, or a .safetensors, .pth, .onnx or .engine file. Several are averaged.
            backend: By default PyTorch for weights, TensorRT where it is installed, or else ONNX Runtime.
            device: 'auto', 'cpu', 'cuda' or 'cuda:N'. A GPU that is asked for and missing is an error.
            half: Compute in fp16. By default only the engines that are built here do.
            tile: WIDTHxHEIGHT of the pieces, for models that take any size. By default memory decides.
            self_ensemble: Average the paper's six flipped and recoloured passes.
            colour: The frames' format, in and out. By default RGB, or what an exported model was made for.
            bits: How many low bits of uint16 frames are in use, such as 10 or 12.
            region: (x, y, width, height) of the only part to enlarge.
            size: WIDTHxHEIGHT of one view, to do now the work that its first frame would wait for.
        """
        check_colour(colour or "rgb", bits)
        self._models = [model] if isinstance(model, (str, Path, Backend)) else list(model)
        self._options: dict[str, Any] = {"backend": backend, "device": device, "half": half}
        self._self_ensemble, self._tile = self_ensemble, _as_size(tile)
        self._lock = threading.Lock()
        self._plans: dict[tuple, Plan] = {}
        self._backend: Backend | None = None
        self._unusable = "this upscaler is closed: make a new one"
        self._open()
        try:
            self._made_for = FrameSpec.of(self.description)
            self._colour, self._bits = colour or self._made_for.formats[0].colour, bits or self._made_for.bits
            self._region = self._made_for.region if region is None else Region.of(region)
            self._check_options()
            log.info("%s: %s", self.description.name, self.backend)
            if first := _as_size(size):
                self._prepare(first)
        except BaseException:
            self.close()
            raise

    @property
    def scale(self) -> int:
        return self.description.scale

    def upscale(self, views: Sequence[Any], out: Sequence[Any] | None = None, stream: Any = None) -> list[Any]:
        return self._run(views, None, None, out, stream)

    def sequence(self) -> "FrameSequence":
        """For the consecutive frames of one video, which a video model draws on. Sequences are independent."""
        return FrameSequence(self)

    def spec_for(self, size: Size) -> FrameSpec:
        """What is done to views of this size in the usual form of the upscaler's colour."""
        pixels = "uint16" if self._bits else self._made_for.formats[0].pixels if self.description.frames else "uint8"
        formats = (PixelFormat.usual(self._colour, pixels),) * self.description.views
        return replace(self._spec(formats, size), layout=self._made_for.layout)

    def close(self) -> None:
        with self._lock:
            _open_upscalers.discard(self)
            backend, self._backend, self._unusable = self._backend, None, "this upscaler is closed: make a new one"
            self._plans.clear()
            if backend:
                backend.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(
        self,
        frames: Sequence[Any],
        layout: Layout | None,
        states: dict[FrameSpec, State] | None,
        out: Sequence[Any] | None,
        stream: Any,
    ) -> list[Any]:
        """`states` is a sequence's. It holds one state, under the kind of frame that left it."""
        if (2 if layout else len(frames)) != self.description.views:
            raise TwinsrError(f"{self.description.name} takes {self.description.views} views: choose another model")
        try:
            on_device = any(map(device_arrays.is_on_device, frames))
            if not on_device:
                frames = list(map(_as_array, frames))
                types = tuple(ArrayType(frame.shape, frame.dtype) for frame in frames)
            elif all(map(device_arrays.is_on_device, frames)):
                types = tuple(map(device_arrays.type_of, frames))
            else:
                raise TwinsrError("one view is on the GPU and the other is not: pass both the same way")
            plan = self._plan_for(types, layout, on_device)
            if states is not None and plan.spec not in states:
                states.clear()
                states[plan.spec] = {}
            return plan.run(list(frames), None if states is None else states[plan.spec], out, stream)
        except (MemoryError, cv2.error) as error:
            if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
                raise
            raise TwinsrError(
                "there is not enough memory for this frame: crop or reduce it, or give a region"
            ) from error

    def _plan_for(self, types: tuple[ArrayType, ...], layout: Layout | None, on_device: bool) -> Plan:
        key = (types, layout, on_device)
        with self._lock:
            plan = self._plans.pop(key, None) or self._new_plan(types, layout, on_device)
            self._plans[key] = plan  # the newest last
            while len(self._plans) > MOST_PLANS or (
                len(self._plans) > 1 and sum(each.pixels for each in self._plans.values()) > _MOST_PLANNED_PIXELS
            ):
                del self._plans[next(iter(self._plans))]
            return plan

    def _new_plan(self, types: tuple[ArrayType, ...], layout: Layout | None, on_device: bool) -> Plan:
        backend = self._backend or self._reopened()
        formats = tuple(PixelFormat.of(shape, dtype, self._colour) for shape, dtype, _ in types)
        sizes = [each.size_of(shape) for each, (shape, _, _) in zip(formats, types, strict=True)]
        size = sizes[0]
        if layout:
            formats, size = formats * 2, Size(*split_views(np.broadcast_to(0, size[::-1]), layout)[0].shape[::-1])
        check_sizes([size] if layout else sizes)
        spec = replace(self._spec(formats, size), layout=layout, pitch=types[0].pitch)
        if not on_device:
            return HostPlan(backend, spec, self._tile)
        if len(set(types)) > 1 or spec.buffer_size(size) != sizes[0]:
            raise TwinsrError("GPU arrays must be alike in type and pitch, and have no divider: or pass NumPy arrays")
        return DevicePlan(backend, spec)

    def _spec(self, formats: tuple[PixelFormat, ...], size: Size) -> FrameSpec:
        return FrameSpec(formats, size, self._bits, region=self._region)

    def _prepare(self, size: Size) -> None:
        spec = self.spec_for(size)
        pixel_format, buffer = spec.formats[0], spec.buffer_size(size)
        if not pixel_format.divides(*size):
            raise TwinsrError(f"{pixel_format.colour} needs even sides: change {size}")
        frame = ArrayType(pixel_format.shape(buffer), np.dtype(pixel_format.pixels))
        self._plan_for((frame,) * len(spec.frame_names(self.description)), spec.layout, on_device=False)

    def _check_options(self) -> None:
        name, fixed, multiple = self.description.name, self.description.size, self.description.size_multiple
        if self._tile and fixed and self._tile != fixed:
            raise TwinsrError(f"this form of {name} runs only at {fixed}: export it at {self._tile}, or give no tile")
        if self._tile and any(side % multiple for side in self._tile):
            raise TwinsrError(f"{name} needs tile sides that are multiples of {multiple}: change {self._tile}")

    def _open(self) -> Backend:
        members = [each if isinstance(each, Backend) else open_backend(each, **self._options) for each in self._models]
        if self._self_ensemble or len(members) != 1:
            from twinsr.runtime.backends.ensemble import Ensemble

            members = [Ensemble(members, self._self_ensemble)]
        self._backend = members[0]
        self.description: Description = self._backend.description
        self.backend: str = self._backend.name
        """What is running the model, such as 'onnxruntime on cpu'."""
        _open_upscalers.add(self)
        return self._backend

    def _reopened(self) -> Backend:
        if self._unusable:
            raise TwinsrError(self._unusable)
        return self._open()

    def _after_fork(self) -> None:
        """The child has the sessions but not their threads, so to use or even to free one would wait for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._backend, self._plans)))
        self._lock, self._plans, self._backend = threading.Lock(), {}, None
        can_reopen = self.backend == "onnxruntime on cpu" and not any(isinstance(m, Backend) for m in self._models)
        self._unusable = "" if can_reopen else f"{self.backend} does not survive a fork: start workers by 'spawn'"


class FrameSequence:
    """Called as its upscaler is. A frame of another size or format begins it anew."""

    def __init__(self, upscaler: Upscaler) -> None:
        self.upscaler = upscaler
        self._states: dict[FrameSpec, State] = {}

    def __call__(self, *views: Any, out: Sequence[Any] | None = None, stream: Any = None) -> tuple[Any, ...]:
        return tuple(self.upscaler._run(views, None, self._states, out, stream))

    def packed(
        self, frame: Any, layout: Layout = "side-by-side", out: Sequence[Any] | None = None, stream: Any = None
    ) -> tuple[Any, ...]:
        return tuple(self.upscaler._run([frame], layout, self._states, out, stream))

    def reset(self) -> None:
        """Take the next frame as a first one."""
        self._states = {}


def _as_array(frame: Any) -> np.ndarray:
    array = np.asarray(frame)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _as_size(size: Size | str | None) -> Size | None:
    if size is None:
        return None
    return Size.parse(size if isinstance(size, str) else "x".join(map(str, size)))


def _after_fork() -> None:
    for upscaler in _open_upscalers:
        upscaler._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
