import cv2
import numpy as np
import pytest
import skimage.data
from helpers import in_colour, shared

from twinsr.metrics import psnr
from twinsr.optics import quantised
from twinsr.runtime import DualLensUpscaler, TwinsrError
from twinsr.runtime.dual_lens import frames, shot, tracking


@pytest.fixture
def searches(monkeypatch):
    calls, locate = [], shot.locate
    monkeypatch.setattr(shot, "locate", lambda *pair: calls.append(1) or locate(*pair))
    return calls


@pytest.fixture
def fresh(saved_profile):
    """A search changes where a profile expects the tele, so tests that cause one have their own."""
    return DualLensUpscaler.load(saved_profile)


def fusion_gain(profile, wide, tele, truth):
    return psnr(profile(wide, tele).astype(truth.dtype), truth) - psnr(profile(wide).astype(truth.dtype), truth)


def test_fusion_changes_no_shading_so_its_edge_cannot_show(profile, case):
    darker = quantised(case.tele * np.array([0.6, 0.7, 0.8]))
    change = profile(case.wide, darker).astype(np.float32) - profile(case.wide)
    assert np.abs(change).max() > 15
    assert np.abs(cv2.GaussianBlur(change, (0, 0), 8)).max() < 1
    assert not change[:20].any()


def test_something_only_the_tele_saw_leaves_no_ghost(fresh, case):
    tele = case.tele.copy()
    tele[80:160, 100:180] = skimage.data.astronaut()[80:160, 180:260]
    fused, plain = (picture[130:190, 200:250] for picture in (fresh(case.wide, tele), fresh(case.wide)))
    truth = case.truth[130:190, 200:250]
    assert psnr(fused, truth) > psnr(plain, truth) - 0.1


def test_a_covered_or_swapped_tele_does_no_harm(fresh, case, caplog):
    np.testing.assert_array_equal(fresh(case.wide, case.tele * 0), fresh(case.wide))
    assert "without the tele" in caplog.text
    assert psnr(fresh(case.tele, case.wide), case.truth) == pytest.approx(
        psnr(fresh(case.wide, case.tele), case.truth), abs=0.1
    )


@pytest.mark.parametrize("sigma", [0.8, 2.5])
def test_a_tele_out_of_focus_does_no_harm(fresh, case, sigma):
    assert fusion_gain(fresh, case.wide, cv2.GaussianBlur(case.tele, (0, 0), sigma), case.truth) > -0.05


@pytest.mark.parametrize(("wide", "tele", "gain"), [(3, 8, 0.2), (0, 25, 0.3), (0, 40, 1), (12, 0, 1), (12, 12, 0.5)])
def test_no_noise_makes_fusion_worse_than_none(fresh, case, noisy, wide, tele, gain):
    pair = noisy(case.wide, wide, gain), noisy(case.tele, tele, gain, seed=1)
    assert fusion_gain(fresh, *pair, case.truth * float(gain)) > -0.05


def test_the_tele_is_searched_for_only_when_it_has_moved(fresh, case, searches):
    assert fusion_gain(fresh, case.wide, np.roll(case.tele, 6, 1), case.truth) > 0.3 and not searches
    upside_down = np.ascontiguousarray(case.tele[::-1, ::-1])
    assert [fusion_gain(fresh, case.wide, upside_down, case.truth) > 0.3 for _ in range(2)] == [True] * 2
    assert len(searches) == 1


def test_a_profile_with_no_placement_searches_once(case, searches):
    with DualLensUpscaler.load(shared("released/d3e0d70/lens-rig.onnx")) as profile:
        assert [fusion_gain(profile, case.wide, case.tele, case.truth) > 0.3 for _ in range(2)] == [True] * 2
    assert len(searches) == 1


def test_a_video_does_not_search_every_frame_for_a_covered_tele(fresh, case, searches):
    sequence = fresh.sequence()
    for _ in range(4):
        sequence(case.wide, case.tele * 0)
    np.testing.assert_array_equal(sequence(case.wide, case.tele), fresh(case.wide, case.tele))
    assert len(searches) == 1


def test_a_still_scene_is_as_steady_as_without_fusion(profile, case, noisy):
    pairs = [(noisy(case.wide, 3, seed=seed), noisy(case.tele, 3, seed=9 + seed)) for seed in range(3)]
    plain, fused = (np.array([profile(*pair[:count]) for pair in pairs], np.float32) for count in (1, 2))
    overlap = cv2.morphologyEx((fused != plain).any((0, 3)).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((21, 21)))
    edge = cv2.morphologyEx(overlap, cv2.MORPH_GRADIENT, np.ones((17, 17))) > 0
    for where in (edge, overlap > 0):
        assert np.abs(np.diff(fused, axis=0))[:, where].mean() < 1.1 * np.abs(np.diff(plain, axis=0))[:, where].mean()


@pytest.mark.parametrize("colour", ["bgr", "grey", "nv12", "yuyv"])
def test_cameras_formats_are_fused_as_they_come(saved_profile, case, colour):
    profile = DualLensUpscaler.load(saved_profile, colour=colour)
    assert fusion_gain(profile, *(in_colour(picture, colour) for picture in case[1:])) > 0.3


def test_depth_alpha_and_strides_change_nothing(profile, saved_profile, case):
    expected, views = profile(case.wide, case.tele), (case.wide, case.tele)
    deep = DualLensUpscaler.load(saved_profile, bits=12)(*(np.rint(view * (4095 / 255)).astype("u2") for view in views))
    assert deep.dtype == np.uint16 and np.abs(deep * (255 / 4095) - expected).mean() < 0.5
    assert np.abs(profile(case.wide / np.float32(255), case.tele).clip(0, 1) * 255 - expected).mean() < 0.5
    opaque = profile(np.dstack([case.wide, np.full(case.wide.shape[:2], 200, np.uint8)]), case.tele)
    assert (opaque[..., 3] == 200).all() and psnr(opaque[..., :3].copy(), expected) > 55
    out = np.zeros((320, 400, 3), np.uint8)[:, :384]
    assert profile(np.asfortranarray(case.wide), case.tele, out=out) is out
    np.testing.assert_array_equal(out, expected)
    assert profile(case.wide[:1, :1]).shape == (2, 2, 3)
    with pytest.raises(TwinsrError, match="`out` must be"):
        profile(*views, out=out[1:])


def test_large_frames_are_tracked_small_and_fused_in_tiles(profile, saved_profile, case, monkeypatch):
    whole, gain = profile(case.wide, case.tele), fusion_gain(profile, *case[1:])
    monkeypatch.setattr(frames, "_CPU_TILE", 17_000)
    assert psnr(DualLensUpscaler.load(saved_profile)(case.wide, case.tele), whole) > 55
    monkeypatch.setattr(tracking, "_TRACKED_PIXELS", 3000)
    assert fusion_gain(DualLensUpscaler.load(saved_profile), *case[1:]) > 0.5 * gain


@pytest.mark.parametrize("zoom", [0.75, 1.8])
def test_a_tele_of_another_resolution_is_fused(fresh, case, zoom):
    tele = cv2.resize(case.tele, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LANCZOS4)
    assert fusion_gain(fresh, case.wide, tele, case.truth) > 0.2
