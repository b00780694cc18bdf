"""ZeDuSR's parts, each with the mistake in the authors' code that it must not repeat."""

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F

from twinsr.models.rcan import Rcan, RcanConfig
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.dual_lens.options import PaperOptions
from twinsr.runtime.dual_lens.pairs import Pair
from twinsr.runtime.dual_lens.paper.alignment import Alignment
from twinsr.runtime.dual_lens.paper.discriminators import FrequencyDiscriminator, SpatialDiscriminator
from twinsr.runtime.dual_lens.paper.flow_network import FlowNetwork, warp
from twinsr.runtime.dual_lens.paper.sampling import PatchSampler

PICTURE = torch.tensor(skimage.data.astronaut()[80:144, 180:260]).permute(2, 0, 1)[None] / 255
JUDGES = ["spatial", "frequency"]


def alignment(vgg_file, **options):
    torch.manual_seed(0)
    weight = torch.ones_like(PICTURE[:, :1])
    return Alignment(PICTURE, PICTURE.roll(1, 3), weight, PaperOptions(vgg=vgg_file, **options))


def test_the_published_parameter_counts():
    parts = (FlowNetwork(), SpatialDiscriminator(), FrequencyDiscriminator(), Rcan(RcanConfig(2)), Rcan(RcanConfig(4)))
    counts = [sum(weight.numel() for weight in part.parameters()) for part in parts]
    assert counts == [7_010_938, 2_759_489, 1_852_993, 1_489_343, 1_637_055]


def test_zero_flow_moves_nothing_and_whole_flow_moves_whole_pixels():
    flow = torch.zeros(1, 2, 64, 80)
    torch.testing.assert_close(warp(PICTURE, flow), PICTURE, atol=1e-4, rtol=0)
    flow[:, 0], flow[:, 1] = 3, -2
    torch.testing.assert_close(warp(PICTURE, flow)[..., 2:, :-3], PICTURE[..., :-2, 3:], atol=1e-4, rtol=0)


def test_the_content_term_aligns(vgg_file):
    run = alignment(vgg_file, without=("spatial", "frequency", "contrastive", "sampling"))
    losses = [run.step([]) for _ in range(25)]
    assert set(losses[0]) == {"content"} and not run.judges
    assert losses[-1]["content"] < 0.8 * losses[0]["content"]


def test_discriminators_learn_from_real_and_fake_and_each_term_leads_back_to_the_wide(vgg_file):
    run = alignment(vgg_file)
    blurred = F.avg_pool2d(F.pad(PICTURE, (1, 1, 1, 1), mode="replicate"), 3, 1).requires_grad_()
    run.warped = lambda: blurred + 0 * run.flow.predict[-1].bias.sum()
    for _ in range(12):
        run.step(JUDGES)
    for name, judge in run.judges.items():
        assert judge(PICTURE).mean() > 0 > judge(blurred).mean(), name
    before, nearer = run.terms(blurred, JUDGES), run.terms(blurred.lerp(PICTURE, 0.8), JUDGES)
    for name in (*JUDGES, "contrastive"):
        assert nearer[name] < before[name], name
        assert torch.autograd.grad(before[name], blurred, retain_graph=True)[0].abs().sum() > 0, name


@pytest.mark.parametrize("part", ["spatial", "frequency", "contrastive"])
def test_each_term_reaches_the_flow_and_can_be_switched_off(part, vgg_file):
    whole, ablated = alignment(vgg_file), alignment(vgg_file, without=(part,))
    assert set(whole.step(JUDGES)) - set(ablated.step(list(ablated.judges))) == {part}
    term = whole.terms(whole.warped(), JUDGES)[part]
    assert torch.autograd.grad(term, whole.flow.predict[-1].weight)[0].abs().sum() > 0


def test_guided_patches_follow_the_map_on_a_frame_that_is_not_square():
    pair = Pair(np.zeros((40, 160, 3)), np.zeros((80, 320, 3)), np.ones((40, 160)))
    realness = np.zeros((5, 20), np.float32)
    realness[1, 15] = 1
    sampler, random = PatchSampler(pair, realness, 8), np.random.default_rng(0)
    guided, uniform = (np.array([sampler.corner(choice, random) for _ in range(200)]) for choice in (True, False))
    assert np.abs(guided + 4 - (12, 124)).max() <= 9 and uniform[:, 1].std() > 30


def test_a_pretrained_backbone_and_the_self_ensemble(case, vgg_file):
    def adapted(*without):
        options = PaperOptions(without=("alignment", *without), vgg=vgg_file)
        return DualLensUpscaler.adapt(case.wide, case.tele, recipe="paper", backbone="lens-x2", steps=2, paper=options)

    single, wide = adapted("ensemble"), case.wide[:40, :56]
    turned = [np.rot90(single(np.rot90(wide, turns)), -turns) for turns in range(4)]
    assert np.abs(adapted()(wide) - np.mean(turned, 0)).max() <= 0.5
    assert np.abs(single(wide).astype(int) - cv2.resize(wide, (112, 80))).mean() < 10
