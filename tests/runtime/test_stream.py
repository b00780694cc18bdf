import queue
import runpy
import sys
import threading
import weakref

import numpy as np
import pytest
from helpers import ROOT, real_pair, twinsr, write_video

from twinsr.runtime import StereoUpscaler, Stream, Tagged, TwinsrError


class Held:
    """A function that waits at its first call until it is let go."""

    def __init__(self):
        self.entered, self.free = threading.Event(), threading.Event()

    def __call__(self, value):
        self.entered.set()
        assert self.free.wait(30)
        return value


def test_dropping_keeps_the_newest_frames():
    held = Held()
    with Stream(held, depth=2, when_full="drop") as stream:
        futures = [stream.submit(0)]
        held.entered.wait()
        futures += [stream.submit(number) for number in range(1, 6)]
        held.free.set()
    assert [future.result() for future in futures if not future.cancelled()] == [0, 4, 5]
    assert (stream.counters.submitted, stream.counters.completed, stream.counters.dropped) == (6, 3, 3)
    assert 0 < stream.counters.p50_ms <= stream.counters.p99_ms


def test_waiting_blocks_the_caller_and_loses_nothing():
    held = Held()
    with Stream(held, depth=1) as stream:
        stream.submit(0), stream.submit(1)
        third = threading.Thread(target=stream.submit, args=(2,))
        third.start()
        third.join(0.1)
        assert third.is_alive()
        held.free.set()
        third.join()
    assert (stream.counters.completed, stream.counters.dropped) == (3, 0)
    with pytest.raises(TwinsrError, match="closed"):
        stream.submit(3)


def test_a_camera_may_reuse_its_buffer_and_the_caller_owns_the_output(tiny_onnx):
    pair, out = real_pair(48, 32), [np.zeros((64, 96, 3), np.uint8) for _ in range(2)]
    with StereoUpscaler(tiny_onnx) as upscale, Stream(upscale) as stream:
        expected, future = upscale(*pair), stream.submit(*pair, out=out)
        pair[0][:] = 0
        assert future.result()[0] is out[0]
        np.testing.assert_array_equal(out, expected)
        with pytest.raises(TwinsrError, match="one size"):
            stream.submit(pair[0], pair[1][1:]).result()
        assert stream.submit(*pair).result() and stream.counters.failed == 1


@pytest.mark.parametrize("when_full", ["wait", "drop"])
def test_a_thousand_frames_are_never_held_at_once(when_full):
    alive, most, seen = weakref.WeakValueDictionary(), 0, []

    def tracked(frame):
        alive[int(frame[0])] = frame
        return frame

    with Stream(tracked, when_full=when_full) as stream:
        for frame in stream.map((np.array([number]),) for number in range(1000)):
            most, _ = max(most, len(alive)), seen.append(int(frame[0]))
    assert most <= 8 and seen == sorted(seen) and seen[-1] == 999
    assert len(seen) == 1000 - stream.counters.dropped and (when_full == "drop" or len(seen) == 1000)


def test_a_sources_error_reaches_the_caller_and_leaving_early_stops_the_reader():
    def broken():
        yield (1,)
        raise OSError("unplugged")

    with Stream(abs) as stream:
        with pytest.raises(OSError, match="unplugged"):
            list(stream.map(broken()))
        results = stream.map((number,) for number in range(10**9))
        assert next(results) == 0
        results.close()
    assert not [thread for thread in threading.enumerate() if thread.name == "twinsr-reader"]


def test_leaving_does_not_wait_for_a_source_that_has_stalled():
    camera = queue.Queue()
    camera.put((-1,))
    with Stream(abs) as stream:
        results = stream.map(iter(camera.get, None), grace=0.01)
        assert next(results) == 1
        leaving = threading.Thread(target=results.close, daemon=True)
        leaving.start()
        leaving.join(10)
        assert not leaving.is_alive()
        camera.put((-2,))  # a frame that comes after is not run
        for reader in (thread for thread in threading.enumerate() if thread.name == "twinsr-reader"):
            reader.join()
    assert stream.counters.submitted == 1


def test_a_tag_stays_with_its_frame_when_others_are_dropped():
    with Stream(abs, depth=1, when_full="drop") as stream:
        assert stream.submit(-3, tag=None).result() == Tagged(None, 3)
        results = list(stream.map(Tagged(f"at {number}", (-number,)) for number in range(300)))
    assert results[-1] == ("at 299", 299) and all(result.tag == f"at {result.value}" for result in results)


def test_the_camera_loop_example(tmp_path, capsys):
    video = write_video(tmp_path / "a.mp4", [np.hstack(real_pair(64, 48))] * 3)
    runpy.run_path(str(ROOT / "examples/camera_loop.py"))["main"](str(video))
    scale = StereoUpscaler().scale
    assert f"({48 * scale}, {64 * scale}, 3)" in capsys.readouterr().out


def test_the_pycuda_example(gpu, tiny_onnx, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda", type(sys)("pycuda"))
    twinsr("to-trt", "--model", tiny_onnx, "-o", tmp_path / "a.engine")
    grey = np.full((32, 48, 3), 128, np.uint8)
    expected = StereoUpscaler(tiny_onnx, device="cpu")(grey, grey)[0].mean()
    assert runpy.run_path(str(ROOT / "examples/pycuda_buffers.py"))["main"](str(tmp_path / "a.engine")) == expected
