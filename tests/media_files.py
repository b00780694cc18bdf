"""Making and inspecting pictures and videos with tools that are not ours."""

import json
import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest


def textured_pair(width=96, height=64):
    """Four pixels of disparity, and a right view that is darker, so that the two can be told apart."""
    noise = np.random.default_rng(0).random((height, width + 4, 3), np.float32)
    # Fine detail in brightness alone, which 4:2:0 keeps.
    smooth = cv2.GaussianBlur(noise[..., 0], (0, 0), 2)[..., None] + 2 * cv2.GaussianBlur(noise, (0, 0), 8)
    scene = cv2.normalize(smooth, None, 30, 225, cv2.NORM_MINMAX).astype(np.uint8)
    return scene[:, :-4].copy(), scene[:, 4:] - np.uint8(20)


def error(output, wanted):
    """The mean difference in levels, once the output is reduced to the wanted size."""
    reduced = cv2.resize(np.float32(output), wanted.shape[1::-1], interpolation=cv2.INTER_AREA)
    return float(np.abs(reduced - wanted).mean())


def tool(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ffmpeg(*arguments):
    """Returns the last argument, which is the output."""
    tool("ffmpeg", "-v", "error", *arguments)
    return arguments[-1]


def ffprobe(path):
    return json.loads(tool("ffprobe", "-of", "json", "-show_streams", "-show_format", "-show_chapters", path))


def exiftool(*paths):
    """For each file, its tags as 'Group:Name'. Those of an MPO's second picture start with 'Doc2:'."""
    return json.loads(tool("exiftool", "-json", "-n", "-a", "-G3:1", "-ee", "-validate", "-all", "-warning", *paths))


def frames_of(path, pixel_format="rgb24"):
    with av.open(str(path)) as container:
        return [(round(frame.time, 3), frame.to_ndarray(format=pixel_format)) for frame in container.decode(video=0)]


def make_video(path, frames, prepare=None, options=None, codec="libx264", sound=None):
    """At 25 frames a second. `prepare` gets the video stream."""
    with av.open(str(path), "w") as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        video = container.add_stream(codec, 25, {} if codec == "mjpeg" else {"crf": "8", **quiet, **(options or {})})
        coder = video.codec_context
        coder.height, coder.width = frames[0].shape[:2]
        coder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        audio = container.add_stream(sound, 48000, layout="stereo") if sound else None
        if prepare:
            prepare(video)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = number
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        if audio:
            tone = av.AudioFrame.from_ndarray((9000 * np.sin(np.arange(19200) / 9)).astype("i2")[None], "s16", "stereo")
            tone.sample_rate, tone.pts = 48000, 0
            container.mux([*audio.encode(tone), *audio.encode(None)])
    return path
