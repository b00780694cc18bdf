import cv2
import numpy as np
import pytest
from helpers import in_colour, shared
from hypothesis import given, settings
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.metrics import psnr
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.dual_lens import enlarging, frames
from twinsr.runtime.dual_lens.graphs import cosines, maps
from twinsr.runtime.dual_lens.graphs.frames import FrameType
from twinsr.runtime.dual_lens.graphs.guard import guard_graph, meter_graph
from twinsr.runtime.dual_lens.graphs.noise import flat_energies, noise_variances
from twinsr.runtime.dual_lens.graphs.stage import Stage, StageGraph
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.builder import Builder, Tensor

CPU = "onnxruntime on cpu"


def computed(function, picture, size, count=1):
    """`function` of one map, as a graph."""
    graph, own = Builder(), Size(*picture.shape[::-1])
    function(Tensor(graph, "x")).reshape(count, 1, size.height, size.width).named("y")
    stage = Stage(StageGraph("test", own, graph, {"x": maps.map_type(own)}, {"y": maps.map_type(size, count)}), CPU)
    return stage.run({"x": picture[None, None].astype(np.float32)})["y"].squeeze()


def over_bicubic(enlarged, wide, truth):
    bicubic = cv2.resize(wide, truth.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return psnr(enlarged.astype(float), truth) - psnr(bicubic.astype(float), truth)


@settings(max_examples=10)
@given(st.integers(9, 40), st.integers(9, 40))
def test_the_block_transform_undoes_itself(width, height):
    picture, size = np.random.default_rng(0).uniform(0, 255, (height, width)), Size(width, height)
    again = computed(lambda x: cosines.from_terms(cosines.to_terms(x, size), size), picture, size)
    np.testing.assert_allclose(again, picture, atol=1e-3)


@settings(max_examples=15)
@given(st.integers(9, 40), st.integers(9, 40), st.integers(1, 4), st.integers(0, 3))
def test_a_filter_in_a_graph_is_opencvs(width, height, step, reach):
    random = np.random.default_rng(0)
    picture, kernel = random.random((height, width)), random.random((step + 2 * reach,) * 2)
    size = Size(width // step, height // step)
    expected = cv2.filter2D(picture, -1, kernel, anchor=(reach, reach), borderType=cv2.BORDER_REPLICATE)
    found = computed(lambda x: maps.filtered(x, kernel, step), picture, size)
    np.testing.assert_allclose(found, expected[::step, ::step][: size.height, : size.width], rtol=1e-4)


@pytest.mark.parametrize("sigma", [0, 3, 12])
def test_noise_is_measured_past_black_borders_and_burnt_highlights(case, noisy, sigma):
    picture, size = noisy(case.truth[..., 1], sigma), Size(384, 320)
    picture[:, :90], picture[:60] = 0, 255
    variances = computed(lambda x: noise_variances(flat_energies(x, size), np.ones((1, 1)), 1), picture, Size(1, 1), 2)
    assert np.sqrt(variances.max()) == pytest.approx(sigma, rel=0.2, abs=1)


@pytest.mark.parametrize("colour", ["rgb", "nv12", "yuyv", "grey"])
def test_the_guard_acts_only_on_noise_that_is_new(profile, case, noisy, colour):
    kind = FrameType(PixelFormat.usual(colour), Size(192, 160))
    meter, guard = (Stage(graph(kind, profile.camera), CPU) for graph in (meter_graph, guard_graph))
    clean, spoilt = (in_colour(picture, colour) for picture in (case.wide, noisy(case.wide, 12)))
    same, better = (guard.run({"wide": wide} | meter.run({"wide": wide}))["guarded"] for wide in (clean, spoilt))
    np.testing.assert_array_equal(same, clean)
    assert psnr(better, clean) > psnr(spoilt, clean) + 1


def test_a_large_frame_is_measured_in_bands_and_guarded_in_tiles(profile, saved_profile, case, noisy, monkeypatch):
    wide = noisy(case.wide, 6)
    whole = profile(wide)
    monkeypatch.setattr(frames, "_CPU_TILE", 17_000)
    monkeypatch.setattr(enlarging, "_MOST_MEASURED", 20_000)
    assert psnr(DualLensUpscaler.load(saved_profile)(wide), case.truth) == pytest.approx(
        psnr(whole, case.truth), abs=0.2
    )


@pytest.mark.parametrize("gain", [1, 0.3])
@pytest.mark.parametrize("sigma", [1, 3, 12])
def test_a_noisier_frame_is_never_under_bicubic(profile, case, noisy, sigma, gain):
    wide = noisy(case.wide, sigma, gain)
    assert over_bicubic(profile(wide), wide, case.truth * float(gain)) > 0


@pytest.mark.parametrize("name", ["lens-rig.safetensors", "lens-rig.onnx"])
def test_profiles_of_the_first_release_are_guarded_too(name, case, noisy):
    with DualLensUpscaler.load(shared("released/d3e0d70") / name) as profile:
        wide = noisy(case.wide, 8, 0.3)
        assert over_bicubic(profile(wide), wide, case.truth * 0.3) > 0
