"""The stereo upscaler that apps call."""

from collections.abc import Sequence
from typing import Any

from twinsr.errors import TwinsrError
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.upscaler import Model, Upscaler


class StereoUpscaler(Upscaler):
    """Enlarges both views of a stereo pair. The options are those of `Upscaler`."""

    def __init__(self, model: Model | Sequence[Model] = DEFAULT_MODEL, **options: Any) -> None:
        super().__init__(model, **options)
        if self.description.views != 2:
            self.close()
            raise TwinsrError(f"{self.description.name} is a single-view model: use it with twinsr dual-lens")

    def __call__(self, left: Any, right: Any, out: Sequence[Any] | None = None) -> tuple[Any, Any]:
        """Two frames in, two enlarged frames of the same kind out: new arrays, or the two of `out`."""
        left_sr, right_sr = self.upscale([left, right], out)
        return left_sr, right_sr
