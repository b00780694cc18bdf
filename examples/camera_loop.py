"""Upscale a side-by-side stereo camera, always working on its newest frame.

python examples/camera_loop.py 0
python examples/camera_loop.py "v4l2src ! videoconvert ! video/x-raw,format=BGR ! appsink"
"""

import sys
from collections.abc import Iterator

import cv2
import numpy as np

from twinsr.runtime import StereoUpscaler, Stream


def frames(source: str) -> Iterator[tuple[np.ndarray]]:
    camera = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source)
    if not camera.isOpened():
        raise SystemExit(f"cannot open {source}")
    try:
        while (read := camera.read())[0]:
            yield (read[1],)
    finally:
        camera.release()


def main(source: str) -> None:
    with StereoUpscaler(colour="bgr") as upscale, Stream(upscale.packed, depth=1, when_full="drop") as stream:
        for left, right in stream.map(frames(source)):
            print(left.shape, right.shape, stream.counters)  # your stereo matcher or display goes here


if __name__ == "__main__":
    main(sys.argv[1])
