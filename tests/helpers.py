"""What several test files share."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch

from twinsr.cli import main
from twinsr.images import Picture, write_pictures
from twinsr.models.scglanet import Scglanet, ScglanetConfig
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


def real_pair(width, height):
    return [cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA) for view in motorcycle()]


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
