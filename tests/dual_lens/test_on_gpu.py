"""With the stand-in GPU, and TensorRT's own parser where it is installed."""

import numpy as np
import pytest
from helpers import in_colour, shared

from twinsr.description import Size
from twinsr.metrics import psnr
from twinsr.runtime import DualLensUpscaler, TwinsrError
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.graphs.frames import FrameType
from twinsr.runtime.dual_lens.graphs.fusion import fusion_graph
from twinsr.runtime.dual_lens.graphs.guard import guard_graph, meter_graph
from twinsr.runtime.dual_lens.graphs.reading import luma_graph
from twinsr.runtime.dual_lens.profile import Profile
from twinsr.runtime.dual_lens.tracking import Window
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.spec import Region


@pytest.fixture
def downloads(gpu):
    sizes = []

    def memcpy_dtoh(dest, src):
        gpu.need_context("a copy")
        sizes.append(dest.size)
        np.copyto(dest, gpu.view(src, dest.shape, dest.dtype))

    gpu.driver.memcpy_dtoh = memcpy_dtoh
    return sizes


@pytest.mark.parametrize(("colour", "pitch"), [("rgb", None), ("nv12", 512)])
def test_gpu_arrays_are_guarded_and_fused_as_numpy_frames_are(gpu, downloads, case, noisy, colour, pitch):
    graph = shared("released/d3e0d70/lens-rig.onnx")
    pairs = [[in_colour(noisy(view, 3, seed=seed), colour) for view in case[1:3]] for seed in range(2)]
    with (
        DualLensUpscaler.load(graph, colour, device="cpu") as on_cpu,
        DualLensUpscaler.load(graph, colour, backend="tensorrt", half=False) as on_gpu,
    ):
        expected, sequence = on_cpu.sequence(), on_gpu.sequence()
        for wide, tele in pairs:
            downloads.clear()
            result = sequence(gpu.array(wide, pitch), gpu.array(tele, pitch))
            assert psnr(gpu.read(result), expected(wide, tele)) > 50
        assert len(downloads) == 2  # the two grey pictures that are tracked
        assert on_gpu(gpu.array(wide), out=result) is result and psnr(gpu.read(result), on_cpu(wide)) > 60
        assert psnr(on_gpu(wide, tele), on_cpu(wide, tele)) > 50
        with pytest.raises(TwinsrError, match="`out` must be"):
            on_gpu(gpu.array(wide), gpu.array(tele), out=gpu.array(wide))
        with pytest.raises(TwinsrError, match="pass both the same way"):
            on_gpu(gpu.array(wide), tele)
        with pytest.raises(TwinsrError, match="takes no GPU arrays"):
            on_cpu(gpu.array(wide))
        del result, sequence


def test_tensorrt_builds_every_stage(profile):
    pytest.importorskip("tensorrt_rtx")
    kind, window = FrameType(PixelFormat.usual("nv12"), Size(96, 64)), Window(Region(16, 8, 64, 48), 2, 2.0)
    enlarged, box = kind.resized(Size(192, 128)), Region(32, 16, 128, 96)
    x4_box = Region(64, 32, 256, 192)
    for graph in (
        meter_graph(kind, profile.camera),
        guard_graph(kind, profile.camera),
        luma_graph(kind, window.box, kind, window, profile.camera),
        fusion_graph(enlarged, box, kind.size, window, Profile({"real_pairs": True}, profile.camera, {})),
        fusion_graph(kind.resized(Size(384, 256)), x4_box, kind.size, window, Profile({}, Camera.typical(4), {})),
    ):
        assert build_engine(graph.model(), None, BuildOptions(half=False))[0].plan
