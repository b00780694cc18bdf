from itertools import islice

import numpy as np
import pytest
import torch
from helpers import real_pair, save
from hypothesis import given, settings
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.metrics import psnr
from twinsr.optics import jpeg_compressed
from twinsr.resize import reduce_bicubic
from twinsr.train.data import filters
from twinsr.train.data.augmentations import flip_and_shuffle
from twinsr.train.data.batches import batches
from twinsr.train.data.crops import Cropper
from twinsr.train.data.degradations import degrade, degrade_scene
from twinsr.train.data.draws import Draws
from twinsr.train.data.jpeg import compressed
from twinsr.train.data.samples import make_samples
from twinsr.train.data.scenes import generate_scene
from twinsr.train.data.sources import Sources
from twinsr.train.data.store import Store
from twinsr.train.evaluation.disparity_error import sgbm_disparity
from twinsr.train.ranks import Ranks
from twinsr.train.recipe import Data, Optimisation, Recipe

CPU = torch.device("cpu")
PAIR = np.stack(real_pair(96, 48))


def planes(views, count=1):
    return torch.tensor(views).movedim(-1, -3).float().repeat(count, 1, 1, 1, 1, 1)


def pixels(pictures):
    return filters.rounded(pictures).movedim(-3, -1).byte().numpy()


def cropper(data, scale, folder):
    sources = Sources(data, scale, 0)
    return Cropper(sources, Store(sources, folder), 2)


def samples(data, scale, folder, count=8):
    crops = cropper(data, scale, folder)(count, np.random.default_rng(0))
    return [part.numpy() for part in make_samples(crops, data, scale, Draws([0], CPU))]


@given(st.sampled_from([2, 3, 4]), st.integers(1, 9), st.integers(1, 9), st.integers(0, 999))
def test_bicubic_is_matlabs_to_the_bit(scale, width, height, seed):
    views = np.random.default_rng(seed).integers(0, 256, (2, height * scale, width * scale, 3), np.uint8)
    np.testing.assert_array_equal(degrade_scene("bicubic", views, scale, 0)[0][1], reduce_bicubic(views[1], scale))


@pytest.mark.parametrize("varied", [False, True])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_a_samples_input_is_its_truth_reduced(pairs_folder, tmp_path, scale, varied):
    data = Data(pairs_folder, patch="20x12", varied=varied)
    lows, truths = samples(data, scale, tmp_path)
    assert (lows.shape, truths.shape) == ((8, 1, 2, 12, 20, 3), (8, 1, 2, 12 * scale, 20 * scale, 3))
    for low, truth in zip(lows[:, 0, 1], truths[:, 0, 1], strict=True):
        np.testing.assert_array_equal(reduce_bicubic(truth, scale)[2:-2, 2:-2], low[2:-2, 2:-2])
    np.testing.assert_array_equal(samples(data, scale, tmp_path)[0], lows)


def test_given_inputs_are_used_and_stay_aligned(tmp_path):
    for side, view in zip("LR", PAIR, strict=True):
        save(tmp_path / f"set/HR/a_{side}.png", view)
        save(tmp_path / f"set/LR_x4/a_{side}.png", 255 - reduce_bicubic(view, 4))
    lows, truths = samples(Data(tmp_path / "set", patch="12x8", degradation="given"), 4, tmp_path / "cache")
    for low, truth in zip(lows.reshape(-1, 8, 12, 3), truths.reshape(-1, 32, 48, 3), strict=True):
        assert np.abs(255 - reduce_bicubic(truth, 4).astype(int) - low)[2:-2, 2:-2].max() <= 1


def test_held_out_scenes_are_never_trained_on(pairs_folder):
    sources = Sources(Data(pairs_folder, hold_out=("*2",), patch="8x8"), 4, 0)
    assert [scene.name for scene in sources.held_out] == ["scene2"]
    assert [scene.name for scene in sources.scenes] == ["scene0", "scene1", "scene3"]
    trained = [source.read() for source in sources.for_training()]
    assert len(trained) == 3 and not any(np.array_equal(views, sources.validation_truth(0)) for views in trained)


def test_a_patch_larger_than_a_picture_is_refused(pairs_folder):
    with pytest.raises(TwinsrError, match="lower --patch"):
        Sources(Data(pairs_folder), 4, 0)


@given(st.integers(0, 999))
def test_augmentation_keeps_disparity_positive(seed):
    left = np.random.default_rng(seed).integers(0, 256, (6, 20, 3), np.uint8)
    pairs = planes(np.stack([left, np.roll(left, -3, 1)]), 4)
    flip_and_shuffle(pairs, Draws([seed], CPU))
    assert torch.equal(pairs[:, :, 1], pairs[:, :, 0].roll(-3, -1))


@settings(max_examples=24)
@given(st.sampled_from(["track3", "camera", "lens"]), st.sampled_from([2, 4]), st.integers(0, 999))
def test_degraded_inputs_stay_on_their_truth(kind, scale, seed):
    low, truth = degrade_scene(kind, PAIR, scale, seed)
    for view, true in zip(low, truth, strict=True):
        shifts = [(0, 0), (0, scale), (scale, 0), (0, -scale), (-scale, 0)]
        scores = [psnr(view, reduce_bicubic(np.roll(true, shift, (0, 1)), scale)) for shift in shifts]
        assert np.argmax(scores) == 0 and scores[0] > 19


@pytest.mark.parametrize("quality", [40, 70, 95])
def test_jpeg_is_libjpegs(quality):
    ours = pixels(compressed(planes(PAIR[:1], 8), torch.tensor(float(quality)), Draws([0], CPU)))[:, 0, 0]
    theirs = jpeg_compressed(PAIR[0], quality)
    # Some of ours repeat their chroma, as video does. libjpeg interpolates it.
    assert max(psnr(picture, theirs) for picture in ours) > psnr(theirs, PAIR[0]) + 10


def test_camera_frames_range_from_clean_to_very_noisy_and_grey_stays_grey():
    grey, coloured = (np.full((1, 32, 32, 3), colour, np.uint8) for colour in (128, (150, 128, 100)))
    lows = degrade("camera", torch.cat([planes(grey, 100), planes(coloured, 200)]), 2, Draws([0], CPU))[:, 0, 0]
    noise = lows[100:].std((2, 3)).mean(1)
    assert (noise == 0).float().mean() > 0.1 and 11 < noise.max() < 18
    assert torch.equal(lows[:100, 0], lows[:100, 2])
    in_colour = (lows[100:, 0] - lows[100:, 2]).std((1, 2))[noise > 3] / noise[noise > 3]
    assert in_colour.min() < 0.2 and in_colour.max() > 1.3


def test_photographs_become_pairs_whose_views_match_along_rows(tmp_path):
    save(tmp_path / "photos/a.png", real_pair(370, 250)[0])
    truths = samples(Data(photos=tmp_path / "photos", patch="64x24"), 2, tmp_path / "cache", 16)[1]
    found = []
    for left, right in truths[:, 0].astype(float):
        errors = [np.median(np.abs(left[:, 40:-12] - right[:, 40 - shift : -12 - shift])) for shift in range(-10, 40)]
        found.append((np.argmin(errors) - 10, min(errors) / np.median(errors)))
    disparities, contrasts = np.transpose(found)
    assert np.median(contrasts) < 0.5 and np.median(disparities) > 3 and disparities.std() > 4


def test_a_batch_does_not_depend_on_the_ranks_or_on_where_the_run_began(pairs_folder, tmp_path):
    data = Data(pairs_folder, patch="8x8", degradation="camera", varied=True, reuse=2)
    recipe, cut = Recipe(None, data=data, optimisation=Optimisation(steps=140, batch=3)), cropper(data, 2, tmp_path)

    def inputs(ranks, first):
        return torch.stack([low for low, _ in islice(batches(cut, recipe, ranks, first, lambda _: []), 140 - first)])

    whole = inputs(Ranks(CPU), 0)
    assert torch.equal(inputs(Ranks(CPU, 0, 2), 126), whole[126:, ::2])
    assert whole[:128, 1].unique(dim=0, return_counts=True)[1].median() == 2


def test_generated_scenes_are_stereo_pairs():
    pair = generate_scene(Size(320, 120), np.random.default_rng(1))
    disparity = sgbm_disparity(pair)
    assert (disparity > 0).mean() > 0.7 and disparity[disparity > 0].std() > 2
