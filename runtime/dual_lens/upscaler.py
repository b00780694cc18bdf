"""A wide + tele camera that has been learned: adapt once, then upscale every frame with its lens profile."""

import copy
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError, require
from twinsr.files import check_output
from twinsr.runtime import device_arrays
from twinsr.runtime.backends.onnx_runtime import ON_CPU
from twinsr.runtime.catalogue import is_weights, model_path
from twinsr.runtime.dual_lens.camera import mean_camera
from twinsr.runtime.dual_lens.enlarging import enlarge
from twinsr.runtime.dual_lens.frames import Frame, Stages
from twinsr.runtime.dual_lens.fusing import Fuser, Patience
from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.runtime.dual_lens.overlap import Overlap
from twinsr.runtime.dual_lens.profile import PROFILE_KEY, Profile, new_record
from twinsr.runtime.dual_lens.shot import Shot, check_output_size
from twinsr.runtime.formats import Colour, check_colour
from twinsr.runtime.upscaler import Upscaler

_SOFT_LENS = 0.6  # a blur's sigma, in wide pixels


class DualLensUpscaler:
    """Make one with `adapt` or `load`. Safe to call from several threads."""

    def __init__(self, upscaler: Upscaler, network: Any = None) -> None:
        self._upscaler, self._network = upscaler, network
        try:
            self._profile = Profile.of(upscaler.description)
            spec = upscaler.spec_for(upscaler.description.default_size)
            if spec.region:
                raise TwinsrError("a lens profile enlarges whole frames: leave out the region")
        except TwinsrError:
            upscaler.close()
            raise
        self.record, self.camera = self._profile.record, self._profile.camera
        self._colour, self._bits = spec.formats[0].colour, spec.bits
        self._stages = Stages(upscaler.backend)
        self._fuser = Fuser(self._profile, self._stages)
        self._gpu_lock = threading.Lock()  # the arrays between the stages are used again by every frame
        self._unfused: dict[Any, Any] = {}

    @classmethod
    def adapt(
        cls,
        wide: np.ndarray,
        tele: np.ndarray,
        scale: int = 2,
        *,
        device: str = "auto",
        colour: Colour = "rgb",
        bits: int | None = None,
        **options: Any,
    ) -> "DualLensUpscaler":
        """Learn the camera from one pair. `options` are the fields of `Adaptation`, such as recipe='paper'."""
        adaptation, shot = Adaptation(**options), shot_of(wide, tele, colour, bits)
        return cls.from_overlaps([shot.aligned(scale)], shot, adaptation, device, colour, bits)

    @classmethod
    def from_overlaps(
        cls,
        overlaps: list[Overlap],
        last_shot: Shot,
        options: Adaptation,
        device: str,
        colour: Colour,
        bits: int | None,
        earlier: "DualLensUpscaler | None" = None,
    ) -> "DualLensUpscaler":
        require("torch", "torch", "adapting to a camera")
        from twinsr.runtime.backends.pytorch import TorchBackend
        from twinsr.runtime.dual_lens.adaptation import adapted, first_network

        cameras = [overlap.camera for overlap in overlaps] + ([earlier.camera] if earlier else [])
        pairs = [1] * len(overlaps) + ([earlier.record["pairs"]] if earlier else [])
        camera = mean_camera(cameras, pairs)
        start = copy.deepcopy(earlier._weights()) if earlier else first_network(options, camera.scale)
        network, findings = adapted(start, overlaps, camera, options, device)
        provenance = {PROFILE_KEY: new_record(options, sum(pairs), findings, camera, last_shot)}
        # Behind a soft lens, holding the output's local brightness to the input's would put some of the blur back.
        is_soft = camera.blur > _SOFT_LENS * camera.scale
        description = replace(network.describe("lens profile", provenance), keeps_brightness=is_soft)
        return cls(Upscaler(TorchBackend(network, description, device), colour=colour, bits=bits), network)

    @classmethod
    def load(
        cls, path: str | Path, colour: Colour | None = None, bits: int | None = None, **options: Any
    ) -> "DualLensUpscaler":
        """A saved profile, or its .onnx or .engine export, which needs no PyTorch. `options` are `Upscaler`'s."""
        upscaler, file = Upscaler(path, colour=colour, bits=bits, **options), model_path(path)
        network = None
        if is_weights(file):
            from twinsr.models.weights import load_weights

            network = load_weights(file)[0]
        return cls(upscaler, network)

    @property
    def description(self) -> Description:
        return self._upscaler.description

    @property
    def scale(self) -> int:
        return self._upscaler.scale

    @property
    def backend(self) -> str:
        return self._upscaler.backend

    def __call__(self, wide: Any, tele: Any = None, *, out: Any = None) -> Any:
        """The enlarged wide frame, of the same kind: a new array, or `out`.

        With `tele`, its detail is fused into the overlap. One that is covered or shows something else is left out.
        """
        return self._run(wide, tele, out, None)

    def sequence(self) -> "DualLensSequence":
        """For the consecutive frames of one video, which then do not each wait on a search for a covered tele."""
        return DualLensSequence(self)

    def alignment(self, wide: np.ndarray, tele: np.ndarray) -> np.ndarray:
        """A picture of how well a pair aligns, and of where its tele is trusted."""
        return shot_of(wide, tele, self._colour, self._bits).aligned(self.scale, self.camera).picture()

    def refined(
        self, pairs: Iterable[tuple[np.ndarray, np.ndarray]], *, device: str = "auto", **options: Any
    ) -> "DualLensUpscaler":
        """A new profile that goes on from this one with more (wide, tele) pairs from the same camera."""
        self._weights()
        adaptation = Adaptation(**{"recipe": self.record["recipe"], **options})
        shots = [shot_of(wide, tele, self._colour, self._bits) for wide, tele in pairs]
        if not shots:
            raise TwinsrError("there is nothing to refine from: give at least one pair")
        overlaps = [shot.aligned(self.scale) for shot in shots]
        return self.from_overlaps(overlaps, shots[-1], adaptation, device, self._colour, self._bits, self)

    def save(self, path: str | Path) -> None:
        """One .safetensors file, which `load`, to_onnx.py, to_trt.py and INT8 calibration all take."""
        network, file = self._weights(), Path(path)
        from twinsr.models.weights import save_weights

        check_output(file, ".safetensors")
        save_weights(network, replace(self.description, name=file.stem, precision="fp32"), file)

    def close(self) -> None:
        self._upscaler.close()
        self._stages.close()
        self._unfused.clear()

    def __enter__(self) -> "DualLensUpscaler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, wide: Any, tele: Any, out: Any, patience: Patience | None) -> Any:
        frame = Frame.of(wide, self._colour, self._bits)
        other = None if tele is None else Frame.of(tele, self._colour, self._bits)
        check_output_size(frame.kind.size, self.scale)
        if other and other.on_device != frame.on_device:
            raise TwinsrError("one frame is on the GPU and the other is not: pass both the same way")
        if frame.on_device and not self.backend.startswith("tensorrt"):
            raise TwinsrError(f"{self.backend} takes no GPU arrays: use the tensorrt backend, or pass NumPy arrays")
        with self._gpu_lock if frame.on_device else nullcontext():
            match = self._fuser.match(frame, other, patience) if other else None
            if not match:
                return enlarge(frame, self._upscaler, self._profile, self._stages, out)
            kind = match.wide.kind
            check_output_size(kind.size, self.scale)
            if not frame.on_device:
                enlarged = enlarge(match.wide, self._upscaler, self._profile, self._stages, out)
                self._fuser.fuse(match, enlarged)
                return enlarged
            if out is not None:
                _check_gpu_output(out, match.wide, self.scale)
            enlarged = enlarge(match.wide, self._upscaler, self._profile, self._stages, self._unfused.get(kind))
            self._unfused = {kind: enlarged}
            return self._fuser.fused_on_device(match, enlarged, out)

    def _weights(self) -> Any:
        if self._network is None:
            raise TwinsrError("an exported profile cannot be refined or saved: load its .safetensors file")
        return self._network


class DualLensSequence:
    """Called as its upscaler is, one frame at a time. Sequences are independent."""

    def __init__(self, upscaler: DualLensUpscaler) -> None:
        self.upscaler, self._patience = upscaler, Patience()

    def __call__(self, wide: Any, tele: Any = None, *, out: Any = None) -> Any:
        return self.upscaler._run(wide, tele, out, self._patience)

    def reset(self) -> None:
        """Take the next frame as a first one."""
        self._patience = Patience()


def shot_of(wide: Any, tele: Any, colour: Colour, bits: int | None) -> Shot:
    """From a caller's own frames."""
    check_colour(colour, bits)
    frames = [Frame.of(frame, colour, bits) for frame in (wide, tele)]
    if any(frame.on_device for frame in frames):
        raise TwinsrError("adapting and aligning read the frames on the CPU: pass NumPy arrays")
    return Shot.of(*map(Stages(ON_CPU).rgb, frames))


def _check_gpu_output(out: Any, wide: Frame, scale: int) -> None:
    pixel_format = wide.kind.format
    shape, dtype = pixel_format.shape(Size(*(side * scale for side in wide.kind.size))), np.dtype(pixel_format.pixels)
    usable = device_arrays.is_on_device(out) and device_arrays.is_writable(out)
    if not usable or device_arrays.type_of(out) != device_arrays.ArrayType(shape, dtype):
        raise TwinsrError(f"`out` must be a writable contiguous GPU {dtype} array of shape {shape}")
