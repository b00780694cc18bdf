"""Scenes from a stereo video: frames spread evenly over it, however long it is."""

from dataclasses import dataclass, field

import numpy as np

from twinsr.datasets import Scene
from twinsr.errors import TwinsrError
from twinsr.resize import crop_to_multiple
from twinsr.train.recipe import Data

_MOST_FRAMES, _MOST_BYTES = 200, 1500 << 20
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 6


@dataclass(frozen=True, kw_only=True)
class Frame(Scene):
    views: np.ndarray = field(compare=False)

    def read_truth(self, scale: int) -> np.ndarray:
        return np.stack([crop_to_multiple(view, scale) for view in self.views])


def video_scenes(data: Data) -> list[Scene]:
    from twinsr.media.stereo_video import stereo_frames  # FFmpeg is slow to load

    assert data.data
    frames: list[Scene] = []
    stride = 1
    for number, pair in enumerate(stereo_frames(data.data, data.right, data.layout)):
        if number % stride == 0:
            frames.append(Frame(f"frame{number:07}", (data.data, data.right or data.data), views=np.stack(pair)))
            if len(frames) > max(4, min(_MOST_FRAMES, _MOST_BYTES // (2 * pair[0].nbytes))):
                frames, stride = frames[::2], 2 * stride
    if len(frames) < 2:
        raise TwinsrError(f"{data.data} has too few frames to train and validate on: give a longer video")
    return frames


def split_in_time(frames: list[Scene]) -> tuple[list[Scene], list[Scene]]:
    """(training, validation). Neighbouring frames are nearly the same, so the end of the video is held out."""
    count = max(1, round(_HELD_OUT_SHARE * len(frames)))
    return frames[:-count], frames[-count:][-_MOST_HELD_OUT:]
