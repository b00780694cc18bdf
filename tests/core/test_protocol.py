"""The papers' resizing and metrics."""

import numpy as np
import pytest
from helpers import real_pair, shared
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from twinsr.datasets import find_scenes
from twinsr.metrics import psnr, ssim
from twinsr.optics import blur_and_sample, centred_taps, gaussian_kernel
from twinsr.resize import enlarge_bicubic, reduce_bicubic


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
