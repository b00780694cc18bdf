"""Rigs and regions: where the outputs' pixels come from, and what that costs."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import in_colour, real_pair, rolled_rig
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Description, Size
from twinsr.metrics import psnr
from twinsr.resize import reduce_bicubic, rescaling
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.rigs.stereo_rig import StereoRig, View
from twinsr.runtime.spec import FrameSpec, Region, rig_record

MODEL = Description("test", "none", {}, scale=2, views=2, margin=Size(20, 6), size_multiple=2)
PAIR = real_pair(128, 88)


def enlarged_view(view, scale):
    return replace(
        view, matrix=rescaling(scale, scale) @ view.matrix, projection=rescaling(scale, scale) @ view.projection
    )


def raw_frames(truths, rig, scale):
    """What the rig's cameras would see of a rectified pair."""
    height, width = truths[0].shape[:2]
    grid = np.indices((width, height)).T.reshape(-1, 2)
    maps = [enlarged_view(view, scale).rectify_points(grid).reshape(height, width, 2) for view in (rig.left, rig.right)]
    seen = (
        cv2.remap(true, where.astype(np.float32), None, cv2.INTER_LANCZOS4, None, cv2.BORDER_REFLECT)
        for true, where in zip(truths, maps, strict=True)
    )
    return [reduce_bicubic(view, scale) for view in seen]


def rectified(frames, rig, scale):
    size = Size(rig.size.width * scale, rig.size.height * scale)
    return StereoRig(enlarged_view(rig.left, scale), enlarged_view(rig.right, scale), size).rectify(frames)


@pytest.mark.parametrize("fisheye", [False, True])
def test_a_rig_costs_no_sharpness_and_the_second_view_still_helps(fisheye):
    truths, rig = [view[100:388, 150:598] for view in real_pair(740, 500)], rolled_rig(112, 72, fisheye=fisheye)
    raw, plain = raw_frames(truths, rig, 4), StereoUpscaler("edge-x4", rectified=True)

    def score(outputs):
        return np.mean([psnr(a[24:-24, 24:-24], b[24:-24, 24:-24]) for a, b in zip(outputs, truths, strict=True)])

    found = score(StereoUpscaler("edge-x4", rig=rig)(*raw))
    assert found > score(rectified(plain(*raw), rig, 4)) + 0.05
    assert found > score(rectified([plain(view, view)[side] for side, view in enumerate(raw)], rig, 4)) + 0.05
    assert found > score(plain(*rig.rectify(raw))) + 0.2


@given(st.floats(-3, 3), st.floats(-3, 3), st.booleans(), st.booleans())
def test_the_tables_put_the_other_view_on_each_epipolar_line(left_roll, right_roll, fisheye, with_region):
    rig = rolled_rig(160, 96, (left_roll, right_roll), fisheye)
    spec = replace(FrameSpec.plain(MODEL, "uint8", rig.size), rig=rig_record(rig))
    geometry = Geometry(replace(spec, region=Region(60, 30, 50, 30), disparity=20) if with_region else spec, MODEL)
    (width, height), views = geometry.window, (rig.left, rig.right)
    rows, columns = np.mgrid[height // 2 - 8 : height // 2 + 8, 20 : width - 20].reshape(2, -1)
    for reader, table in enumerate(geometry.tables(0, 0, geometry.window)):
        read_rows, read_columns = np.divmod(table[0, rows, columns], width)
        assert np.ptp(read_columns - columns) == 0
        own = np.c_[columns + (-16 if reader else 16), rows] + geometry.corners[reader]
        other = np.c_[read_columns, read_rows] + geometry.corners[1 - reader]
        assert np.abs(views[reader].rectify_points(own) - views[1 - reader].rectify_points(other))[:, 1].max() < 0.6


@pytest.mark.parametrize("colour", ["rgb", "nv12"])
def test_tiles_with_a_rig_give_the_whole_frames_picture(toy_video, colour):
    frames, graph = [in_colour(view, colour) for view in PAIR], toy_video.with_suffix(".onnx")
    whole, tiled = (
        StereoUpscaler(graph, colour=colour, rig=rolled_rig(128, 88), tile=tile)(*frames) for tile in (None, "88x64")
    )
    assert min(map(psnr, whole, tiled)) > 48


def test_a_rig_that_is_rectified_already_changes_nothing():
    rig = rolled_rig(128, 88)
    level = StereoRig(View.rectified(rig.left.projection), View.rectified(rig.right.projection), rig.size)
    np.testing.assert_array_equal(StereoUpscaler(rig=level)(*PAIR), StereoUpscaler(rectified=True)(*PAIR))


@pytest.mark.parametrize(
    ("colour", "options"),
    [
        ("rgb", {}),
        ("yuyv", {"rig": rolled_rig(200, 120)}),
        ("rgb", {"tile": "96x48"}),
        # Not rolled: rows would match at only one disparity, and a region's is not the whole frame's.
        ("rgb", {"rig": rolled_rig(200, 120, (0, 0)), "tile": "96x48"}),
    ],
)
def test_a_region_is_that_part_of_the_whole_output(colour, options):
    frames = [in_colour(view, colour) for view in real_pair(200, 120)]
    whole = StereoUpscaler(colour=colour, rig=options.get("rig"))(*frames)
    left, right = StereoUpscaler(colour=colour, region=(102, 41, 40, 25), disparity=10, **options)(*frames)
    assert psnr(left, whole[0][82:132, 204:284]) > 45 and psnr(right, whole[1][82:132, 184:264]) > 45


def test_depth_from_a_regions_matrices_is_metric():
    rig = rolled_rig(128, 88)
    zoomed = StereoUpscaler(rig=rig, region=(50, 20, 40, 30), disparity=6).output_rig((128, 88))
    point = np.array([0.1, -0.2, 2.0, 1])
    seen = [(view.projection @ point)[:2] / 2 for view in (rig.left, rig.right)]
    left, right = (2 * (pixel - corner) + 0.5 for pixel, corner in zip(seen, [(50, 20), (44, 20)], strict=True))
    found = zoomed.disparity_to_depth @ (*left, left[0] - right[0], 1)
    np.testing.assert_allclose(found / found[3], point, atol=1e-9)
    assert zoomed.size == (80, 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": (100, 0, 40, 40)}, "not inside 128x88"),
        ({"region": (4, 0, 40, 40), "disparity": 6}, "not inside"),
        ({"region": (1, 0, 40, 40), "colour": "nv12"}, "even numbers"),
        ({"region": (0, 0, 40)}, "not a region"),
        ({"region": (0, 0, 40.5, 8)}, "not a region"),
        ({"disparity": 6}, "give `region` too"),
    ],
)
def test_a_region_that_cannot_be_is_refused(options, message):
    with pytest.raises(TwinsrError, match=message):
        StereoUpscaler(size="128x88", **options)
