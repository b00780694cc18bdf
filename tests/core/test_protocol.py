"""The papers' resizing and metrics."""

import numpy as np
import pytest
import skimage.data
from helpers import real_pair, shared
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from twinsr.datasets import find_scenes
from twinsr.metrics import luma_scores, psnr, ssim
from twinsr.optics import blur_and_sample, centred_taps, gaussian_kernel
from twinsr.resize import enlarge_bicubic, reduce_bicubic
from twinsr.runtime.dual_lens.camera import nelder_mead
from twinsr.runtime.sample import motorcycle, photographs


@pytest.mark.parametrize("scale", [2, 4])
def test_reduction_is_matlabs_to_the_bit(scale):
    for scene in find_scenes(shared("data/stereo/test/KITTI2015"), scale)[:3]:
        low, truth = scene.read(scale)
        assert scene.low
        np.testing.assert_array_equal(reduce_bicubic(truth[0], scale), low[0])


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([2, 3, 4]), st.integers(0, 255))
def test_flat_pictures_stay_flat_at_any_size(height, width, scale, level):
    enlarged = enlarge_bicubic(np.full((height, width, 3), level, np.uint8), scale)
    assert enlarged.shape == (height * scale, width * scale, 3) and (enlarged == level).all()
    assert (reduce_bicubic(enlarged, scale) == level).all()


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_sampling_keeps_pixel_centres_aligned(scale):
    ramp = np.tile(np.arange(12 * scale, dtype=np.float32), (12 * scale, 1))
    sampled = blur_and_sample(ramp, gaussian_kernel(centred_taps(4, scale), (2, 1), 0.5), scale)
    np.testing.assert_allclose(sampled[5, 3:9], (np.arange(3, 9) + 0.5) * scale - 0.5, atol=1e-4)


@given(st.integers(7, 60), st.integers(7, 60), st.integers(1, 90), st.sampled_from([0.1, 1.0, 3.0]))
def test_psnr_and_ssim_are_scikit_images(width, height, noise, gain):
    truth = (real_pair(width, height)[0] * gain).clip(0, 255).astype(np.uint8)
    picture = (truth + np.random.default_rng(0).normal(0, noise, truth.shape)).clip(0, 255).astype(np.uint8)
    assert psnr(picture, truth) == pytest.approx(peak_signal_noise_ratio(truth, picture))
    assert ssim(picture, truth) == pytest.approx(structural_similarity(picture, truth, channel_axis=2), abs=2e-5)


@given(st.integers(11, 60), st.integers(11, 60), st.integers(1, 90))
def test_ssim_on_luma_is_scikit_images(width, height, noise):
    truth = real_pair(width, height)[0]
    picture = (truth + np.random.default_rng(0).normal(0, noise, truth.shape)).clip(0, 255).astype(np.uint8)
    lumas = [rgb @ (65.738, 129.057, 25.064) / 256 for rgb in (picture, truth)]
    expected = structural_similarity(*lumas, data_range=255, gaussian_weights=True, use_sample_covariance=False)
    assert luma_scores(picture, truth)["ssim"] == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 1000))
def test_the_simplex_search_is_scipys(seed):
    random = np.random.default_rng(seed)
    mix, least, simplex = random.normal(size=(5, 3)), random.normal(size=3), random.normal(size=(4, 3))

    def cost(point):
        return np.sqrt(np.abs(mix @ (point - least))).sum()

    options = {"initial_simplex": simplex, "xatol": 0.01, "fatol": np.inf}
    expected = minimize(cost, simplex[0], method="Nelder-Mead", options=options).x
    np.testing.assert_allclose(nelder_mead(cost, simplex, 0.01), expected, atol=1e-9)


def test_the_sample_pictures_are_scikit_images():
    np.testing.assert_array_equal(motorcycle(), skimage.data.stereo_motorcycle()[:2])
    np.testing.assert_array_equal(photographs()[0], skimage.data.astronaut())
    np.testing.assert_array_equal(photographs()[-1], np.dstack([skimage.data.gravel()] * 3))
