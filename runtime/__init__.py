"""What a camera app embeds. Importing it loads no backend, and no video or training library."""

from typing import TYPE_CHECKING, Any

from twinsr.errors import TwinsrError
from twinsr.runtime.stereo import StereoUpscaler
from twinsr.runtime.stream import Stream, Tagged

if TYPE_CHECKING:
    from twinsr.runtime.dual_lens.upscaler import DualLensUpscaler

__all__ = ["DualLensUpscaler", "StereoUpscaler", "Stream", "Tagged", "TwinsrError"]


def __getattr__(name: str) -> Any:
    if name != "DualLensUpscaler":  # a stereo app should not wait for its imports
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from twinsr.runtime.dual_lens.upscaler import DualLensUpscaler

    return DualLensUpscaler
