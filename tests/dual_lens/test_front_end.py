import cv2
import numpy as np
import pytest
import skimage.data
from helpers import real_pair, shared
from hypothesis import given, settings
from hypothesis import strategies as st

from twinsr.errors import TwinsrError
from twinsr.images import read_rgb
from twinsr.metrics import psnr
from twinsr.optics import blur_and_sample, gaussian_kernel, jpeg_compressed, quantised
from twinsr.runtime.dual_lens.camera import find_jpeg_quality
from twinsr.runtime.dual_lens.locating import locate
from twinsr.runtime.dual_lens.shot import Shot

SCENE = skimage.data.astronaut()
KERNEL = gaussian_kernel(14, (2.5, 0.8), 0.6)
WIDE = quantised(blur_and_sample(SCENE, KERNEL, 2))
TELE = SCENE[64:384, 96:416]


def region(overlap, values, left, top, side):
    """A square of the wide frame, in a map over the overlap's box."""
    rows, columns = overlap.sampler.box
    return values[top - rows.start :][:side, left - columns.start :][:, :side]


@settings(max_examples=12)
@given(st.floats(1.4, 5), st.floats(0, 1), st.floats(0, 1), st.floats(0.45, 0.9))
def test_any_magnification_and_any_place_are_found(magnification, across, down, share):
    scene = real_pair(740, 500)[0]
    wide = cv2.resize(scene, None, fx=1 / magnification, fy=1 / magnification, interpolation=cv2.INTER_AREA)
    left, top = int(across * (1 - share) * 740), int(down * (1 - share) * 500)
    tele = scene[top : top + int(share * 500), left : left + int(share * 740)]
    found = locate(wide, tele)
    assert found.magnification == pytest.approx(magnification, rel=0.02)
    middle = np.array(tele.shape[1::-1]) / 2
    expected = (middle + np.array([left, top]) + 0.5) / magnification - 0.5
    assert np.abs(cv2.perspectiveTransform(middle[None, None], np.linalg.inv(found.to_tele)) - expected).max() < 0.7


def test_a_swapped_pair_is_recognised():
    shot = Shot.of(TELE, WIDE)
    assert shot.was_swapped and shot.wide is WIDE
    assert shot.placement.magnification == pytest.approx(2, rel=0.01)


def test_a_chart_with_few_features_is_located_either_way_round():
    wide, tele = (read_rgb(shared(f"data/dual_lens/real/chart_4x/{name}.png")) for name in ("wide", "tele"))
    assert [locate(wide, tele).magnification, 1 / locate(tele, wide).magnification] == pytest.approx([4, 4], rel=0.02)


@pytest.mark.parametrize(
    ("tele", "reason"),
    [
        (skimage.data.coffee(), "nothing in common"),
        (skimage.data.chelsea(), "nothing in common"),
        (np.random.default_rng(0).normal(90, 4, (200, 200, 3)).astype(np.uint8), "featureless"),
        (WIDE[20:], "twinsr stereo"),
        (TELE[:30], "48 pixels or more"),
    ],
)
def test_pairs_that_cannot_work_are_refused_with_the_reason(tele, reason):
    with pytest.raises(TwinsrError, match=reason):
        Shot.of(WIDE, tele)


@pytest.mark.parametrize(("noise", "quality"), [(0, None), (4, None), (0, 75), (0, 90)])
def test_blur_noise_and_compression_are_measured(noise, quality):
    wide = quantised(blur_and_sample(SCENE, KERNEL, 2) + np.random.default_rng(0).normal(0, noise, WIDE.shape))
    camera = Shot.of(jpeg_compressed(wide, quality) if quality else wide, TELE).aligned(2).camera
    assert np.linalg.norm(camera.kernel - KERNEL) < 0.15 * np.linalg.norm(KERNEL)
    assert (camera.noise, camera.jpeg_quality) == (pytest.approx(noise, abs=0.7), quality)


def test_a_lopsided_kernel_is_measured_tap_by_tap():
    kernel = KERNEL * np.random.default_rng(0).uniform(0.75, 1.25, KERNEL.shape).astype(np.float32)
    kernel /= kernel.sum()
    found = Shot.of(quantised(blur_and_sample(SCENE, kernel, 2)), TELE).aligned(2).camera.kernel
    symmetric = (kernel + kernel[::-1, ::-1]) / 2
    assert np.linalg.norm(found - kernel) < 0.7 * np.linalg.norm(symmetric - kernel)


@given(st.integers(25, 92))
def test_any_jpeg_quality_is_found(quality):
    assert find_jpeg_quality(jpeg_compressed(WIDE, quality)) == pytest.approx(quality, abs=1)


@pytest.mark.parametrize("grey", [False, True])
def test_colour_and_exposure_are_matched_despite_black_borders(grey):
    scene = SCENE.mean(2, keepdims=True).repeat(3, 2) if grey else SCENE
    tele = quantised(255 * (scene[64:384, 96:416] / 255) ** 1.2 * (0.6, 0.7, 0.8) + 8)
    tele[:, :60] = 0
    overlap = Shot.of(quantised(blur_and_sample(scene, KERNEL, 2)), tele).aligned(2)
    assert not region(overlap, overlap.trust, 50, 80, 26).any()
    assert psnr(*(region(overlap, x, 90, 50, 100).astype(np.float32) for x in (overlap.blurred, overlap.wide))) > 36


def test_what_moved_or_is_out_of_focus_is_not_trusted():
    tele = TELE.copy()
    tele[40:100, 40:100] = skimage.data.coffee()[150:210, 250:310]
    tele[220:] = cv2.GaussianBlur(tele, (0, 0), 5)[220:]
    plain, spoilt = (Shot.of(WIDE, picture).aligned(2) for picture in (TELE, tele))
    for place in ((72, 56, 22), (100, 152, 30)):
        assert region(plain, plain.trust, *place).mean() > 0.85
        assert region(spoilt, spoilt.trust, *place).mean() < 0.35
