import numpy as np
import pytest
from helpers import real_pair, save
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.metrics import psnr
from twinsr.resize import reduce_bicubic
from twinsr.train.augmentations import flipped_and_shuffled
from twinsr.train.degradations import degrade
from twinsr.train.disparity_error import sgbm_disparity
from twinsr.train.recipe import Data
from twinsr.train.samples import Samples
from twinsr.train.scenes import generate_scene

PAIR = np.stack(real_pair(96, 48))


@pytest.mark.parametrize("varied", [False, True])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_a_samples_input_is_its_truth_reduced(pairs_folder, tmp_path, scale, varied):
    samples = Samples(Data(pairs_folder, patch="20x12", varied=varied), scale, 2, 0, tmp_path)
    for number in range(8):
        low, truth = samples[number]
        assert (low.shape, truth.shape) == ((2, 12, 20, 3), (2, 12 * scale, 20 * scale, 3))
        # MATLAB rounds between its passes, so a flip before them or after them differs by a level at most.
        assert np.abs(reduce_bicubic(truth[1], scale).astype(int) - low[1])[2:-2, 2:-2].max() <= 1
        np.testing.assert_array_equal(samples[number][0], low)


def test_given_inputs_are_used_and_stay_aligned(tmp_path):
    for side, view in zip("LR", PAIR, strict=True):
        save(tmp_path / f"set/HR/a_{side}.png", view)
        save(tmp_path / f"set/LR_x4/a_{side}.png", 255 - reduce_bicubic(view, 4))
    low, truth = Samples(Data(tmp_path / "set", patch="12x8", degradation="given"), 4, 2, 0, tmp_path / "cache")[3]
    assert np.abs(255 - reduce_bicubic(truth[0], 4).astype(int) - low[0])[2:-2, 2:-2].max() <= 1


def test_held_out_scenes_are_never_trained_on(pairs_folder, tmp_path):
    samples = Samples(Data(pairs_folder, hold_out=("*2",), patch="8x8"), 4, 2, 0, tmp_path)
    assert [scene.name for scene in samples.held_out] == ["scene2"]
    assert sorted(samples._scene_for(number).name for number in range(3)) == ["scene0", "scene1", "scene3"]


def test_a_patch_larger_than_a_picture_is_refused(pairs_folder, tmp_path):
    with pytest.raises(TwinsrError, match="lower --patch"):
        Samples(Data(pairs_folder), 4, 2, 0, tmp_path)


@given(st.integers(0, 999))
def test_augmentation_keeps_disparity_positive(seed):
    left = np.random.default_rng(seed).integers(0, 256, (6, 20, 3), np.uint8)
    (pair,) = flipped_and_shuffled([np.stack([left, np.roll(left, -3, 1)])], np.random.default_rng(seed))
    np.testing.assert_array_equal(pair[1], np.roll(pair[0], -3, 1))


@given(st.sampled_from(["track3", "camera", "lens"]), st.sampled_from([2, 4]), st.integers(0, 999))
def test_degraded_inputs_stay_on_their_truth(kind, scale, seed):
    low, truth = degrade(kind, PAIR, scale, np.random.default_rng(seed))
    for view, true in zip(low, truth, strict=True):
        shifts = [(0, 0), (0, scale), (scale, 0), (0, -scale), (-scale, 0)]
        scores = [psnr(view, reduce_bicubic(np.roll(true, shift, (0, 1)), scale)) for shift in shifts]
        assert np.argmax(scores) == 0 and scores[0] > 19


def test_generated_scenes_are_stereo_pairs():
    pair = generate_scene(Size(320, 120), np.random.default_rng(1))
    disparity = sgbm_disparity(pair)
    assert (disparity > 0).mean() > 0.7 and disparity[disparity > 0].std() > 2
