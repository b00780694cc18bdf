"""What real cameras and odd scenes do to every shipped stereo model, and to an adapted dual-lens backbone."""

import cv2
import numpy as np
import pytest
from helpers import real_pair, text_page
from hypothesis import given
from hypothesis import strategies as st

from twinsr.metrics import psnr
from twinsr.resize import enlarge_bicubic, reduce_bicubic
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.catalogue import shipped_names
from twinsr.runtime.layouts import find_layout, joined_views, split_views
from twinsr.runtime.offsets import are_unrelated, measure_offset
from twinsr.runtime.upscaler import Upscaler

STEREO_MODELS = [name for name in shipped_names() if not name.startswith("lens")]
TRUTH = [view[100:356, 150:598] for view in real_pair(740, 500)]
RANDOM = np.random.default_rng(0)


SCENES = {
    **{str(colour): np.ones((64, 96, 3)) * colour for colour in (0, 255, (255, 0, 0), (20, 200, 240))},
    "low light": RANDOM.poisson(6, (64, 96, 3)) * 2,
    "dots": (RANDOM.random((64, 96, 1)) < 0.06).repeat(3, 2) * 200 + 20,
    "text": text_page(),
}


@pytest.fixture(scope="module", params=shipped_names())
def any_model(request):
    return Upscaler(request.param, backend="torch", device="cpu")


@pytest.fixture(scope="module", params=STEREO_MODELS)
def stereo(request):
    return StereoUpscaler(request.param, backend="torch", device="cpu")


@pytest.mark.parametrize("name", SCENES)
def test_odd_scenes_keep_their_low_frequencies_and_grey_stays_grey(any_model, name):
    scene = SCENES[name].astype(np.uint8)
    output = any_model.upscale([scene, np.roll(scene, -3, 1)][: any_model.description.views])[0]
    reduced = cv2.resize(output.astype(np.float32), (96, 64), interpolation=cv2.INTER_AREA)
    assert np.abs(cv2.GaussianBlur(reduced - scene, (0, 0), 4, borderType=cv2.BORDER_REFLECT)).max() < 1
    assert np.ptp(scene, axis=2).any() or not np.ptp(output, axis=2).any()
    assert np.ptp(scene, axis=(0, 1)).any() or output.std((0, 1)).max() < 1


@pytest.mark.parametrize("fault", ["swapped", "shifted", "unsynchronised", "darker", "covered"])
def test_a_bad_second_view_does_no_harm(stereo, fault):
    left, right = (reduce_bicubic(view, stereo.scale) for view in TRUTH)
    other = {
        "shifted": np.roll(right, 3, 0),
        "unsynchronised": np.ascontiguousarray(right[::-1, ::-1]),
        "darker": right // 2,
        "covered": np.random.default_rng(0).poisson(3, right.shape).astype(np.uint8),
    }
    output = stereo(right, left)[1] if fault == "swapped" else stereo(left, other[fault])[0]
    assert psnr(output, TRUTH[0]) > psnr(enlarge_bicubic(left, stereo.scale), TRUTH[0])
    assert psnr(output, TRUTH[0]) > psnr(stereo(left, left)[0], TRUTH[0]) - 0.1


def test_dark_noisy_views_are_not_taken_for_unrelated():
    dark = np.stack(real_pair(320, 216)) * 0.3 + np.random.default_rng(0).normal(0, 8, (2, 216, 320, 3))
    assert not are_unrelated(*dark.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("rows", [-3, 0, 2])
def test_a_vertical_offset_is_removed_and_each_output_keeps_its_geometry(rows):
    upscale = StereoUpscaler("edge-x4")
    truth = [view[16 - shift * 4 :][:460] for view, shift in zip(real_pair(740, 500), (0, rows), strict=True)]
    low = [reduce_bicubic(view, 4) for view in truth]
    assert measure_offset(*low).down == rows
    unmeasured = StereoUpscaler("edge-x4", rectified=True)(*low)
    for output, plain, true in zip(upscale(*low), unmeasured, truth, strict=True):
        assert psnr(output, true) >= psnr(plain, true) + (0.1 if rows else 0)


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from(["side-by-side", "cross-eyed", "top-bottom"]))
def test_joined_views_split_again(width, height, layout):
    np.testing.assert_array_equal(
        split_views(joined_views(real_pair(width, height), layout), layout), real_pair(width, height)
    )


@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom"])
def test_a_layout_is_told_from_the_picture(layout):
    assert find_layout(joined_views(real_pair(320, 216), layout), "a") == layout
    with pytest.raises(TwinsrError, match="second view is needed"):
        find_layout(real_pair(640, 432)[0], "a")
