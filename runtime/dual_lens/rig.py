"""A wide + tele camera that has been learned: adapt once, then upscale every frame."""

import copy
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from twinsr.description import Description, check_format
from twinsr.errors import TwinsrError, first_line, require
from twinsr.files import check_output
from twinsr.runtime.catalogue import is_weights, model_path
from twinsr.runtime.colour_formats import Colour, FrameFormat
from twinsr.runtime.dual_lens.camera import Camera, mean_camera
from twinsr.runtime.dual_lens.fusion import alignment_picture, missing_detail
from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.runtime.dual_lens.overlap import Overlap
from twinsr.runtime.dual_lens.shot import Shot
from twinsr.runtime.frames import add_levels, checked_frames, delivered, to_network
from twinsr.runtime.upscaler import Upscaler

log = logging.getLogger(__name__)

RIG_FORMAT = 1


class DualLensUpscaler:
    """Make one with `adapt` or `load`."""

    def __init__(self, upscaler: Upscaler, network: Any = None) -> None:
        self._upscaler, self._network = upscaler, network
        self._format = FrameFormat()
        try:
            self.record: dict[str, Any] = self.description.provenance["rig"]
            check_format(self.record["format_version"], RIG_FORMAT, Path(self.description.name))
            self.camera = Camera.from_record(self.record["camera"])
        except (KeyError, TypeError, ValueError) as error:
            raise TwinsrError(
                f"{self.description.name} is not an adapted rig (no {first_line(error)}): make one with --save-rig"
            ) from error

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
        how, frames = Adaptation(**options), FrameFormat(colour, bits)
        overlap = Shot.of(frames.decoded(wide), frames.decoded(tele)).aligned(scale)
        return cls.from_overlaps([overlap], how, device).taking(frames)

    @classmethod
    def from_overlaps(
        cls, overlaps: list[Overlap], how: Adaptation, device: str = "auto", earlier: "DualLensUpscaler | None" = None
    ) -> "DualLensUpscaler":
        require("torch", "torch", "adapting to a camera")
        from twinsr.runtime.backends.pytorch import TorchBackend
        from twinsr.runtime.dual_lens.adaptation import adapted, first_network

        cameras = [overlap.camera for overlap in overlaps] + ([earlier.camera] if earlier else [])
        pairs = [1] * len(overlaps) + ([earlier.record["pairs"]] if earlier else [])
        camera = mean_camera(cameras, pairs)
        start = copy.deepcopy(earlier._weights()) if earlier else first_network(how, camera.scale)
        network, findings = adapted(start, overlaps, camera, how, device)
        record = {
            "format_version": RIG_FORMAT,
            "recipe": how.recipe,
            "pairs": sum(pairs),
            "rotations": how.recipe == "paper" and "ensemble" not in how.paper.without,
            **findings,
            "camera": camera.to_record(),
        }
        backend = TorchBackend(network, network.describe("rig", {"rig": record}), device)
        return cls(Upscaler(backend), network)

    @classmethod
    def load(
        cls, path: str | Path, colour: Colour = "rgb", bits: int | None = None, **options: Any
    ) -> "DualLensUpscaler":
        """A saved rig, or its .onnx or .engine export, which needs no PyTorch. `options` are those of `Upscaler`."""
        upscaler, file = Upscaler(path, **options), model_path(path)
        network = None
        if is_weights(file):
            from twinsr.models.weights import load_weights

            network = load_weights(file)[0]
        return cls(upscaler, network).taking(FrameFormat(colour, bits))

    def taking(self, frames: FrameFormat) -> "DualLensUpscaler":
        self._format = frames
        return self

    @property
    def description(self) -> Description:
        return self._upscaler.description

    @property
    def scale(self) -> int:
        return self._upscaler.scale

    @property
    def backend(self) -> str:
        return self._upscaler.backend

    def __call__(self, wide: Any, tele: np.ndarray | None = None, *, out: Any = None) -> Any:
        """The enlarged wide frame, of the same kind: a new array, or `out`.

        With `tele`, its detail is fused into the overlap. One that is covered or shows something else is left out.
        """
        outs = None if out is None else [out]
        if hasattr(wide, "__cuda_array_interface__"):
            if tele is not None or self.record["rotations"] or not self._format.is_plain:
                raise TwinsrError(
                    "GPU arrays go straight to the engine, as RGB with no fusion or ensemble: pass NumPy arrays"
                )
            return self._upscaler.upscale([wide], outs)[0]
        frame, overlap = checked_frames([self._format.decoded(wide)])[0], None
        if tele is not None:
            other = checked_frames([self._format.decoded(tele)])[0]
            try:
                shot = Shot.of(frame, other)
                frame, overlap = shot.wide, shot.aligned(self.scale, self.camera)
            except TwinsrError as error:
                log.warning("going on without the tele: %s", error)
        enlarged = self.fused(frame, overlap) if overlap else self._enlarged(frame)
        return delivered([self._format.encoded(enlarged)], outs)[0]

    def fused(self, wide: np.ndarray, overlap: Overlap) -> np.ndarray:
        """For a pair that is already decoded and aligned."""
        output = self._enlarged(wide)
        rows, columns = (slice(side.start * self.scale, side.stop * self.scale) for side in overlap.sampler.box)
        box, modelled = output[rows, columns], not self.record.get("real_pairs")
        add_levels(box, missing_detail(overlap, to_network(box, "uint8"), self._enlarged, modelled))
        return output

    def alignment(self, wide: np.ndarray, tele: np.ndarray) -> np.ndarray:
        """A picture of how well a pair aligns, and of where its tele is trusted."""
        return alignment_picture(Shot.of(*map(self._format.decoded, (wide, tele))).aligned(self.scale, self.camera))

    def refined(
        self, pairs: Iterable[tuple[np.ndarray, np.ndarray]], *, device: str = "auto", **options: Any
    ) -> "DualLensUpscaler":
        """A new rig that goes on from this one with more (wide, tele) pairs from the same camera."""
        self._weights()
        overlaps = [Shot.of(*map(self._format.decoded, pair)).aligned(self.scale) for pair in pairs]
        if not overlaps:
            raise TwinsrError("there is nothing to refine from: give at least one pair")
        how = Adaptation(**{"recipe": self.record["recipe"], **options})
        return self.from_overlaps(overlaps, how, device, self).taking(self._format)

    def save(self, path: str | Path) -> None:
        """One .safetensors file, which `load`, to_onnx.py, to_trt.py and INT8 calibration all take."""
        network, file = self._weights(), Path(path)
        from twinsr.models.weights import save_weights

        check_output(file, ".safetensors")
        save_weights(network, replace(self.description, name=file.stem, precision="fp32"), file)

    def close(self) -> None:
        self._upscaler.close()

    def __enter__(self) -> "DualLensUpscaler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _enlarged(self, frame: np.ndarray) -> np.ndarray:
        if not self.record["rotations"]:
            return self._upscaler.upscale([frame])[0]
        # ZeDuSR's self-ensemble: the mean of four quarter turns, each clipped first.
        turned = (np.rot90(self._upscaler.upscale([np.rot90(frame, n)])[0], -n) for n in range(4))
        mean = sum(output.astype(np.float32) for output in turned) / 4
        return np.ascontiguousarray(mean if frame.dtype.kind == "f" else np.rint(mean), frame.dtype)

    def _weights(self) -> Any:
        if self._network is None:
            raise TwinsrError("an exported rig cannot be refined or saved: load its .safetensors file")
        return self._network
