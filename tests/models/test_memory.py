"""The edge network's memory of earlier frames."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import real_pair
from hypothesis import given, settings
from hypothesis import strategies as st

from twinsr.metrics import psnr
from twinsr.models.edge import Edge, EdgeConfig
from twinsr.models.motion import Motion, moved_cells
from twinsr.optics import quantised
from twinsr.resize import reduce_bicubic
from twinsr.runtime import StereoUpscaler

SMALL = EdgeConfig(scale=2, width=8, stages=2, blocks=1, stride=2, high_pass=True, cues=True, memory=True)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = Edge(SMALL).eval().requires_grad_(False)
    for conv in (network.head, network.memory.trust[-1], network.memory.teller[-1]):
        conv.weight.data *= 20
    return network


def panning(width, height, frames):
    """(frames, views, H, W, 3), which move 3 pixels across and 1 down each."""
    pair = np.stack(real_pair(width + 3 * frames, height + frames)) / np.float32(255)
    return torch.tensor(np.stack([pair[:, n : n + height, 3 * n : 3 * n + width] for n in range(frames)]))


def played(network, clip):
    states, results = network.first_states(list(clip[0, :, None])), []
    for frame in clip:
        views, states = network.advance(list(frame[:, None]), states)
        results.append(torch.cat(views))
    return torch.stack(results)


@settings(max_examples=15)
@given(st.integers(-80, 80), st.integers(-80, 80), st.floats(0.9, 1.1))
def test_motion_is_found_to_a_fraction_of_a_pixel(across, down, exposure):
    scene = real_pair(740, 500)[0].mean(2, dtype=np.float32) / 255
    cuts = (scene[90 + y :][:320, 170 + x :][:, :400] for x, y in ((across, down), (0, 0)))
    now, before = (torch.tensor(cv2.resize(cut, (100, 80), interpolation=cv2.INTER_AREA)) for cut in cuts)
    flow = Motion()(now[None, None, :, :96] * exposure, before[None, None, :, :96])[0, :, 7:-7, 7:-7]
    assert (flow - torch.tensor([across, down])[:, None, None] / 4).norm(dim=0).median() < 0.15


@settings(max_examples=15)
@given(st.sampled_from([2, 4]), st.floats(-5, 5), st.floats(-5, 5))
def test_cells_move_as_the_picture_that_they_fold(side, across, down):
    y, x = torch.meshgrid(torch.arange(32.0), torch.arange(40.0), indexing="ij")

    def waves(x, y):
        return torch.stack([(0.5 * x + 0.2 * y).sin(), (0.4 * y - 0.1 * x).cos()])[None]

    moves = torch.tensor([across, down]).view(1, 2, 1, 1).expand(1, 2, 32 // side, 40 // side)
    found = torch.pixel_shuffle(moved_cells(torch.pixel_unshuffle(waves(x, y), side), moves, side), side)
    assert (found - waves(x + across, y + down))[..., 7:-7, 7:-7].abs().max() < 0.03


def test_training_on_whole_sequences_is_what_runs_frame_by_frame(network):
    clips = torch.stack([panning(48, 32, 3), panning(48, 32, 3).flip(0, 2)])
    trained = network(clips.flatten(0, 1), *network.measure(clips, torch.float32)).unflatten(0, (2, 3))
    expected = torch.stack([played(network, clip) for clip in clips])
    torch.testing.assert_close(trained, expected, atol=1e-4, rtol=0)
    assert (expected[:, -1] - network(clips[:, -1])).abs().mean() > 1e-3


def test_a_first_frame_is_that_of_the_network_without_a_memory(network):
    plain, pair = Edge(replace(SMALL, memory=False)), panning(48, 32, 1)
    assert not plain.load_state_dict(network.state_dict(), strict=False).missing_keys
    torch.testing.assert_close(network(pair), plain(pair), atol=1e-6, rtol=0)


def test_nothing_beyond_the_margin_reaches_the_next_frame(network):
    across, down = network.margin
    clip = panning(-(-across // 8) * 8 + 24, -(-down // 8) * 8 + 24, 2)
    _, states = network.advance(list(clip[0, :, None]), network.first_states(list(clip[0, :, None])))
    whole = network.advance(list(clip[1, :, None]), states)[0][0]
    cut = network.advance(list(clip[1, :, None, :-8, :-8]), [state[..., :-4, :-4] for state in states])[0][0]
    torch.testing.assert_close(cut[:, :32, :32], whole[:, :32, :32], atol=1e-4, rtol=0)


def test_a_flat_colour_stays_flat_to_its_rim_whatever_the_weights(network):
    clip = torch.tensor([1, 0.1, 0]).expand(3, 2, 16, 24, 3)
    assert (played(network, clip) - clip[0, 0, 0, 0]).abs().max() < 1e-4


def test_the_shipped_video_model_gains_on_a_pan_and_forgets_at_a_cut():
    video, single = (StereoUpscaler(name, rectified=True) for name in ("video-x2", "camera-x2"))
    sequence, random, gains = video.sequence(), np.random.default_rng(0), []
    for top, left in [*((100 + n, 200 + 3 * n) for n in range(6)), (300, 420)]:
        truth = [view[top : top + 128, left : left + 192] for view in real_pair(740, 500)]
        low = [quantised(reduce_bicubic(view, 2) + random.normal(0, 5, (64, 96, 3))) for view in truth]
        gains.append(psnr(sequence(*low)[0], truth[0]) - psnr(single(*low)[0], truth[0]))
    assert gains[-2] > 0.5
    assert min(gains[0], gains[-1]) > -0.15
