"""What an app's process can go through: a fork, a lack of memory, and importing little."""

import sys

import pytest
from helpers import without_torch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and limits its address space")

# One process serves every test here. It has no PyTorch, and threads in ONNX Runtime however few cores there are.
SCRIPT = """
import multiprocessing, resource
from twinsr.runtime import StereoUpscaler, Stream, TwinsrError
print("imported:", sorted({"av", "onnx", "onnxruntime", "PIL", "scipy", "skimage", "torch", "yaml"} & set(sys.modules)))
import numpy as np
from twinsr.runtime.backends import onnx_runtime
onnx_runtime.usable_cores = lambda: 2

frame = np.random.default_rng(0).integers(0, 255, (32, 48, 3), np.uint8)
upscale, unused = StereoUpscaler("edge-x4"), StereoUpscaler()
expected, stream = upscale(frame, frame)[0], Stream(upscale)
print("shape:", expected.shape)

def report(name, work):
    try:
        print(f"{name}:", work(), flush=True)
    except TwinsrError as error:
        print(f"{name}: TwinsrError", error, flush=True)

def in_child():
    report("same size", lambda: np.array_equal(upscale(frame, frame)[0], expected))
    report("new size", lambda: upscale(frame[:8], frame[:8])[0].shape)
    report("stream", lambda: stream.submit(frame, frame).result())
    report("close", lambda: (stream.close(), upscale.close(), unused.close()))

child = multiprocessing.get_context("fork").Process(target=in_child)
sys.stdout.flush()
child.start()
child.join(60)
child.kill()
report("parent", lambda: np.array_equal(stream.submit(frame, frame).result()[0], expected))

large, tiled = np.zeros((4000, 6000, 3), np.uint8), StereoUpscaler("edge-x4", rectified=True, tile="48x32")
tiled(frame, frame)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 600_000_000,) * 2)
report("memory", lambda: tiled(large, large))
"""


@pytest.fixture(scope="module")
def said():
    return dict(line.split(": ", 1) for line in without_torch(SCRIPT).splitlines())


def test_the_import_loads_no_backend_and_no_video_or_training_library(said):
    assert said["imported"] == "[]"


def test_a_shipped_model_runs_without_torch(said):
    assert said["shape"] == "(128, 192, 3)"


def test_a_forked_child_works_or_raises(said):
    assert (said["same size"], said["new size"], said["parent"]) == ("True", "(32, 192, 3)", "True")
    assert said["stream"].startswith("TwinsrError") and said["close"] == "(None, None, None)"


def test_running_out_of_memory_is_our_error(said):
    assert said["memory"].startswith("TwinsrError there is not enough memory")
