import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import ROOT, refusal, twinsr
from media_files import error, frames_of, make_video, textured_pair

from twinsr.media import sink

BOTH = np.hstack(textured_pair())
SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_recording_even_from_a_stalled_camera(number, tmp_path, monkeypatch):
    monkeypatch.setattr("twinsr.media.cameras._RELEASE_SECONDS", 0)
    before, saved = (
        signal.signal(number, lambda *_: pytest.fail("the command did not take the signal")),
        threading.Event(),
    )

    class Stalling:
        grabbed = 0
        isOpened = release = lambda *_: True
        get = lambda *_: 30  # noqa: E731
        retrieve = lambda _: (True, BOTH[..., ::-1])  # noqa: E731

        def grab(self):
            self.grabbed += 1
            if self.grabbed == 6:
                os.kill(os.getpid(), number)
                saved.wait(60)
            time.sleep(0.02)
            return True

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Stalling())
    try:
        twinsr("stereo", "--camera", 0, "-o", tmp_path)
    finally:
        saved.set()
        signal.signal(number, before)
    assert error(frames_of(tmp_path / "camera.mp4")[-1][1], BOTH) < 4


def test_a_sink_gets_every_frame_and_nothing_is_recorded(tmp_path, monkeypatch):
    sent = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: True)
    monkeypatch.setattr("twinsr.media.sink.Sink.write", lambda _, rgb, rate, live: sent.append((rgb, rate)))
    twinsr("stereo", "--camera", make_video(tmp_path / "a.mp4", [BOTH * 0, BOTH, BOTH]), "--sink", "fakesink")
    assert [(rgb.shape, rate) for rgb, rate in sent] == [((128, 384, 3), 25)] * 3
    assert error(sent[-1][0], BOTH) < 4 and not Path("out").exists()


def test_an_opencv_without_gstreamer_gets_one_line(capsys, monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    assert "GStreamer" in refusal(capsys, "stereo", "--camera", "a.mp4", "--sink", "fakesink")


def test_frames_reach_a_real_pipeline(tmp_path):
    """The system's OpenCV has GStreamer, and needs the system's NumPy."""
    code = """
import sys
try:
    import cv2, numpy
    assert cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)
except (ImportError, AssertionError):
    sys.exit(77)
from twinsr.media.sink import Sink, TwinsrError
frame = numpy.load("frame.npy")
sink = Sink("video/x-raw,format=RGB ! filesink location=frames.raw")
for _ in range(3):
    sink.write(frame, 25)
sink.close()
try:
    Sink("nosuchsink").write(frame, 25)
except TwinsrError as error:
    print(error)
"""
    if not Path(SYSTEM_PYTHON).exists():
        pytest.skip("needs the system's Python")
    np.save(tmp_path / "frame.npy", BOTH[:, :-2])
    environment = {"PYTHONPATH": str(ROOT / "src"), "HOME": str(Path.home())}
    done = subprocess.run([SYSTEM_PYTHON, "-Bc", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs python3-opencv")
    assert "cannot start" in done.stdout, done.stderr
    assert (tmp_path / "frames.raw").read_bytes() == np.pad(
        BOTH[:, :-2], [(0, 0), (0, 2), (0, 0)], "edge"
    ).tobytes() * 3


@pytest.mark.parametrize(("write_seconds", "least", "most"), [(0.001, 60, 66), (0.1, 11, 31)], ids=["fast", "slow"])
def test_a_live_sink_keeps_the_cameras_rate_if_its_pipeline_can(write_seconds, least, most, monkeypatch):
    """Eleven frames, a fifth of a second apart, from a camera of 30 a second."""
    clock = SimpleNamespace(now=0.0, frames=0, monotonic=lambda: clock.now, isOpened=lambda: True)

    def write(_):
        clock.now, clock.frames = clock.now + write_seconds, clock.frames + 1

    clock.write = write
    monkeypatch.setattr(sink, "time", clock)
    monkeypatch.setattr(cv2, "VideoWriter", lambda *_: clock)
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: True)
    pipeline = sink.Sink("fakesink")
    for _ in range(11):
        clock.now += 0.2
        pipeline.write(BOTH, 30, live=True)
    assert least <= clock.frames <= most
