from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import in_colour
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Description, Size
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.tiling import matched_spans, run_tiled, run_tiles, spans, tile_for

STEREO = Description("test", "none", {}, scale=2, views=2, margin=Size(6, 3))
sides = st.integers(1, 150)


def texture(height, width, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return cv2.GaussianBlur(noise, (0, 0), 2)


@given(
    sides, sides, st.integers(1, 24), st.integers(1, 24), st.booleans(), st.sampled_from([1, 2]), st.integers(-60, 60)
)
def test_every_pixel_lands_where_it_belongs(width, height, across, down, local, multiple, disparity):
    multiple = multiple if local else 1
    tile = Size(across * 2, down * 2)
    left = texture(height, width)
    views = [left, np.roll(left, -disparity, 1)]

    def run(pieces):
        assert all(piece.shape == (tile.height, tile.width, 3) for piece in pieces)
        return [piece.repeat(2, 0).repeat(2, 1) for piece in pieces]

    outputs = run_tiled(run, views, tile, replace(STEREO, local=local, row_attention=not local, size_multiple=multiple))
    np.testing.assert_array_equal(outputs, [view.repeat(2, 0).repeat(2, 1) for view in views])


@given(
    st.integers(1, 30),
    st.integers(1, 20),
    st.integers(2, 12),
    st.booleans(),
    st.sampled_from(["nv12", "yuyv", "uyvy"]),
    st.integers(2, 3),
)
def test_colour_samples_land_where_they_belong(width, height, cells, local, colour, scale):
    pixel_format, tile = PixelFormat.usual(colour), Size(4 * cells, 2 * cells + 2)
    left = texture(2 * height, 2 * width)
    views = [in_colour(view, colour) for view in (left, np.roll(left, -9, 1))]

    def enlarged(frames, _=None):
        return [
            pixel_format.joined([p.repeat(scale, 0).repeat(scale, 1) for p in pixel_format.planes(f)]) for f in frames
        ]

    described = replace(STEREO, scale=scale, local=local, row_attention=not local)
    np.testing.assert_array_equal(run_tiles(enlarged, views, [pixel_format] * 2, tile, described), enlarged(views))


@given(st.integers(1, 3000), st.integers(20, 200), st.integers(0, 9), st.sampled_from([1, 2, 4]))
def test_supplied_pixels_keep_the_margin(length, cells, margin, multiple):
    tile = cells * multiple
    for span in spans(length, tile, margin, multiple):
        assert span.start % multiple == 0
        assert span.start == 0 or span.first - span.start >= margin
        assert span.last == length or span.start + tile - span.last >= margin


@given(st.integers(1, 8000), st.integers(1, 8000), st.booleans(), st.sampled_from([1, 2, 8]))
def test_chosen_tiles_are_bounded(width, height, local, multiple):
    tile = tile_for(Size(width, height), replace(STEREO, local=local, margin=Size(80, 18), size_multiple=multiple))
    assert tile.width * tile.height < (780_000 if local else 330_000)
    assert tile.width % multiple == tile.height % multiple == 0


@pytest.mark.parametrize("disparity", [0, 90, 400, -150])
def test_a_match_stays_in_view_even_beyond_a_tiles_width(disparity):
    scene = texture(48, 3000)
    left, right = scene[:, 500:2500], scene[:, 500 + disparity :][:, :2000]
    steps = list(matched_spans(left, right, 320, 24))
    for own, other, shift in ((0, 1, -disparity), (1, 0, disparity)):
        found = []
        for step in steps:
            matches = np.arange(step[own].first, step[own].last) + shift
            matches = matches[(matches >= 0) & (matches < 2000)] - step[other].start
            found += list((matches >= 0) & (matches < 320))
        assert np.mean(found) > 0.9
    assert len(steps) <= 11
