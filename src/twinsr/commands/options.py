"""The options shared by every command that runs a model."""

from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from twinsr.runtime.backends.choice import BackendName
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.stereo import StereoUpscaler


@dataclass(frozen=True)
class ModelOptions:
    model: str = DEFAULT_MODEL
    """A shipped name, or a .safetensors, .pth, .onnx or .engine file."""
    average_with: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = ()
    """Another model, whose output is averaged with the first's. It can be given several times."""
    backend: BackendName = "auto"
    """'auto' is PyTorch for weights, TensorRT where it is installed, or else ONNX Runtime."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    half: bool | None = None
    """Compute in fp16. By default only the engines built on first use do."""
    tile: str | None = None
    """WIDTHxHEIGHT of the pieces, for models that take any size."""
    self_ensemble: bool = False
    """Average six flipped and recoloured passes."""

    def keywords(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("model", "average_with")}

    def open_stereo(self, **frame_options: Any) -> StereoUpscaler:
        return StereoUpscaler([self.model, *self.average_with], **self.keywords(), **frame_options)


DEFAULTS = ModelOptions()
