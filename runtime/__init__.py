"""What a camera app embeds. Importing it does not import PyTorch."""

from twinsr.errors import TwinsrError
from twinsr.runtime.stereo import StereoUpscaler

__all__ = ["StereoUpscaler", "TwinsrError"]
