import cv2
import numpy as np
import pytest
from helpers import real_pair, shared
from hypothesis import given
from hypothesis import strategies as st

from twinsr.datasets import find_scenes, read_pair
from twinsr.images import read_rgb
from twinsr.runtime.layouts import joined_views, seen_layout, split_views

LAYOUTS = ["side-by-side", "cross-eyed", "top-bottom", "bottom-top"]


@given(st.sampled_from(LAYOUTS), st.integers(1, 5), st.integers(1, 5))
def test_splitting_undoes_joining(layout, width, height):
    views = np.arange(2 * height * width).reshape(2, height, width)
    np.testing.assert_array_equal(split_views(joined_views(list(views), layout), layout), views)


@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom"])
@pytest.mark.parametrize("size", [(160, 180), (320, 108), (96, 64)], ids=["half width", "half height", "small"])
@pytest.mark.parametrize("gain", [1, 0.08])
def test_squeezed_small_and_dim_pairs_are_found(layout, size, gain):
    assert seen_layout((joined_views(real_pair(*size), layout) * gain).astype(np.uint8)) == layout


@pytest.mark.parametrize("name", ["train/middlebury2014_jadeplant", "train/middlebury2014_staircase"])
def test_the_hardest_sample_pairs_are_found(name):
    pair = read_pair(find_scenes(shared(f"data/stereo/{name}"), 2)[0].high)
    assert [seen_layout(np.hstack(pair)), seen_layout(np.vstack(pair))] == ["side-by-side", "top-bottom"]


@pytest.mark.parametrize("name", ["cid22_f866120d", "cid22_9cdc5bdf", "photo-stream_4b8dee1e"])
def test_the_photographs_most_like_pairs_are_not_taken_for_one(name):
    assert seen_layout(read_rgb(shared(f"data/photos/{name}.jpg"))) is None


def test_patterns_noise_and_blanks_are_no_pairs():
    tile = real_pair(40, 40)[0]
    board = cv2.resize(np.indices((8, 12)).sum(0).astype(np.uint8) % 2 * 255, (384, 256), interpolation=0)
    noise = np.random.default_rng(0).integers(0, 9, (200, 300), np.uint8)
    frames = [np.tile(tile, (6, 8, 1)), board, noise, noise * 0, noise[:1, :1], np.zeros((1, 9000, 3), np.uint16)]
    assert list(map(seen_layout, frames)) == [None] * len(frames)
