"""What several test files share."""

import os
import subprocess
import sys
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch

from twinsr.cli import main
from twinsr.description import Size
from twinsr.images import Picture, write_pictures
from twinsr.models.scglanet import Scglanet, ScglanetConfig
from twinsr.runtime.rigs.stereo_rig import StereoRig, View
from twinsr.runtime.sample import motorcycle

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("TWINSR_SHARED", ROOT.parent / "shared"))
LITE = "scglanet-lite-x4"
TINY = ScglanetConfig(scale=2, width=16, stages=(1, 1), chunk=16, rounds=2)
_NO_TORCH = """
import sys
class NoTorch:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")
sys.meta_path.insert(0, NoTorch)
"""


def shared(path):
    if not (SHARED / path).exists():
        if "TWINSR_SHARED" in os.environ:
            pytest.fail(f"{SHARED / path} is missing")
        pytest.skip(f"needs {path} from the shared data folder (set TWINSR_SHARED)")
    return SHARED / path


def tiny_network(config=TINY, seed=0):
    """Every branch starts at zero scale; give them some, or a test would see only the skip."""
    torch.manual_seed(seed)
    network = Scglanet(config).eval()
    for name, weight in network.named_parameters():
        if name.endswith("scale"):
            weight.data.normal_(0, 0.2)
    return network


_motorcycle = cache(motorcycle)


def real_pair(width, height):
    return [cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA) for view in _motorcycle()]


def text_page(width=96, height=64):
    page = np.full((height, width, 3), 245, np.uint8)
    for row in range(10, height, 11):
        cv2.putText(page, "Hello twinsr 123", (1, row), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (10, 10, 10), 1, cv2.LINE_AA)
    return page


def in_colour(rgb, colour):
    """An RGB frame as a camera of that format gives it: YUV is BT.601 in video range, by OpenCV's own layouts."""
    if colour in ("rgb", "bgr", "grey"):
        return np.ascontiguousarray({"rgb": rgb, "bgr": rgb[..., ::-1], "grey": rgb[..., 1]}[colour])
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
    yuv, (height, width) = rgb @ matrix.T + (16, 128, 128), rgb.shape[:2]
    if colour == "nv12":
        chroma = yuv[..., 1:].reshape(height // 2, 2, width // 2, 2, 2).mean((1, 3))
        yuv = np.vstack([yuv[..., 0], chroma.reshape(-1, width)])
    elif colour != "yuv444":
        chroma = yuv[..., 1:].reshape(height, width // 2, 2, 2).mean(2).reshape(height, width)
        yuv = np.dstack([yuv[..., 0], chroma] if colour == "yuyv" else [chroma, yuv[..., 0]])
    return np.rint(yuv).astype(np.uint8)


def rolled_rig(width, height, rolls=(1.5, -1.0), fisheye=False):
    """Two distorted cameras, each turned about its axis by some degrees."""
    matrix = np.array([[width, 0, (width - 1) / 2], [0, width, (height - 1) / 2], [0, 0, 1]], float)
    distortion = np.array([0.25, 0, 0, 0] if fisheye else [-0.08, 0, 0, 0, 0], float)
    views = [
        View(matrix, distortion, cv2.Rodrigues(np.radians([0, 0, roll]))[0], np.c_[matrix, [shift, 0, 0]], fisheye)
        for roll, shift in zip(rolls, (0, -0.1 * width), strict=True)
    ]
    return StereoRig(*views, Size(width, height))


def saved_rig(rig, folder):
    rig.save(folder / "rig.json")
    return folder / "rig.json"


def save(path, pixels):
    write_pictures({path: Picture(np.ascontiguousarray(pixels))})
    return path


def twinsr(*arguments):
    main([str(argument) for argument in arguments])


def refusal(capsys, *arguments):
    """The one line that a failing command ends with."""
    with pytest.raises(SystemExit) as stopped:
        twinsr(*arguments)
    error = capsys.readouterr().err
    assert stopped.value.code == 1
    assert "Traceback" not in error
    assert error.splitlines()[-1].startswith("error: ")
    return error.splitlines()[-1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def without_torch(code):
    """Run `code` in a process where importing torch fails."""
    return python("-c", _NO_TORCH + code)


def write_video(path, frames, times=None, audio=False, codec="libx264", pixel_format="yuv420p"):
    """`times` are in milliseconds; by default 25 frames a second."""
    with av.open(str(path), "w") as container:
        video = container.add_stream(
            codec, 25, {"crf": "10"} if codec == "libx264" else {}, time_base=Fraction(1, 1000)
        )
        coder = video.codec_context
        coder.height, coder.width, coder.pix_fmt = *frames[0].shape[:2], pixel_format
        coder.time_base = Fraction(1, 1000)
        sound = container.add_stream("aac", 8000, layout="mono") if audio else None
        for time, pixels in zip(times or range(0, 40 * len(frames), 40), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        if sound:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4000, dtype=np.float32))[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            container.mux([*sound.encode(tone), *sound.encode(None)])
    return path
