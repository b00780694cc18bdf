"""ZeDuSR's parts, each with the mistake in the authors' code that it must not repeat."""

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F

from twinsr.errors import TwinsrError
from twinsr.models import csnln, swinir
from twinsr.models.rcan import Rcan, RcanConfig
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.dual_lens.adaptation import first_network
from twinsr.runtime.dual_lens.options import Adaptation, PaperOptions
from twinsr.runtime.dual_lens.pairs import Pair
from twinsr.runtime.dual_lens.paper.alignment import Alignment
from twinsr.runtime.dual_lens.paper.choices import untrained_backbone
from twinsr.runtime.dual_lens.paper.discriminators import FrequencyDiscriminator, SpatialDiscriminator
from twinsr.runtime.dual_lens.paper.flow_network import FlowNetwork, warp
from twinsr.runtime.dual_lens.paper.pyramid_flows import cost_volume
from twinsr.runtime.dual_lens.paper.sampling import PatchSampler

PICTURE = torch.tensor(skimage.data.astronaut()[80:144, 180:260]).permute(2, 0, 1)[None] / 255
DISCRIMINATORS = ["spatial", "frequency"]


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
    assert set(losses[0]) == {"content"} and not run.discriminators
    assert losses[-1]["content"] < 0.8 * losses[0]["content"]


@pytest.mark.parametrize("name", ["SPyNet", "PWC-Net"])
def test_the_other_flow_networks_find_a_shift(name):
    torch.manual_seed(0)
    wide, options = PICTURE[..., :32, :48], PaperOptions(("spatial", "frequency", "contrastive", "sampling"), name)
    shift = torch.tensor([1.5, -0.5]).view(1, 2, 1, 1).expand(1, 2, 32, 48)
    run = Alignment(wide, warp(wide, shift), torch.ones_like(wide[:, :1]), options)
    assert not run.flow(run.wide, run.tele).any()
    for _ in range(40):
        run.step([])
    assert (run.flow(run.wide, run.tele) - shift).norm(dim=1).mean() < 0.5


def test_the_cost_volume_peaks_where_the_features_moved_to():
    fixed = torch.randn(1, 16, 12, 14, generator=torch.Generator().manual_seed(0))
    best = cost_volume(fixed.roll((1, -2), (2, 3)), fixed).argmax(1)[0, :-1, 2:]
    assert (best == (3 + 1) * 7 + (3 - 2)).all()


@pytest.mark.parametrize(("shifted", "reached"), [(False, 8), (True, 4)])
def test_a_swin_layer_keeps_to_its_windows_and_never_wraps_round(shifted, reached):
    torch.manual_seed(0)
    x = torch.randn(1, 16, 24, 16, requires_grad=True)
    (gradient,) = torch.autograd.grad(swinir.SwinLayer(16, shifted)(x)[0, 0, 0].square().sum(), x)
    expected = torch.zeros(16, 24, dtype=torch.bool)
    expected[:reached, :reached] = True
    assert torch.equal(gradient[0].abs().sum(-1) > 1e-12, expected)


def test_cross_scale_attention_pastes_the_larger_copy_of_a_pattern():
    """The features hold their own bottom right quarter a second time, halved."""
    attention, x = csnln.CrossScaleAttention(32, 32), torch.randn(1, 32, 32, 32, generator=torch.manual_seed(0))
    x[..., 8:16, 8:16] = F.avg_pool2d(x, 2)[..., 8:, 8:]
    attention.key = attention.query = attention.value = torch.nn.Identity()
    torch.testing.assert_close(attention(x)[..., 18:30, 18:30], x[..., 18:30, 18:30], atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["csnln", "swinir"])
def test_the_other_backbones_take_any_size_and_every_weight_learns(name):
    network = untrained_backbone(name, 4, seed=0)
    output = network(PICTURE[None, ..., :13, :35].movedim(2, -1))
    assert output.shape == (1, 1, 52, 140, 3)
    output.square().sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters())


class OwnFlow(torch.nn.Module):
    calls = 0

    def __init__(self):
        super().__init__()
        self.shift = torch.nn.Parameter(torch.zeros(2, 1, 1))

    def forward(self, wide, tele):
        OwnFlow.calls += 1
        return self.shift.expand(1, 2, *wide.shape[2:])


def test_adapt_reaches_a_flow_network_of_ones_own_and_another_backbone(case, tmp_path):
    options = PaperOptions(("frequency", "contrastive", "ensemble"), f"{__name__}:OwnFlow", alignment_steps=2)
    adapted = DualLensUpscaler.adapt(case.wide, case.tele, recipe="paper", backbone="swinir", steps=2, paper=options)
    assert (OwnFlow.calls, adapted.description.family) == (3, "swinir")
    adapted.save(tmp_path / "a.safetensors")
    wide = case.wide[:21, :30]
    assert np.array_equal(DualLensUpscaler.load(tmp_path / "a.safetensors")(wide), adapted(wide))


def test_choices_that_cannot_work_are_refused():
    with pytest.raises(TwinsrError, match="choose from flownet, spynet, pwcnet"):
        alignment(None, flow="raft")
    with pytest.raises(TwinsrError, match="add --recipe paper"):
        first_network(Adaptation(backbone="csnln"), 2)
    with pytest.raises(TwinsrError, match="a backbone takes one"):
        untrained_backbone("twinsr.models.edge:Edge", 2, 0)


def test_discriminators_learn_from_real_and_fake_and_each_term_leads_back_to_the_wide(vgg_file):
    run = alignment(vgg_file)
    blurred = F.avg_pool2d(F.pad(PICTURE, (1, 1, 1, 1), mode="replicate"), 3, 1).requires_grad_()
    run.warped = lambda: blurred + 0 * run.flow.predict[-1].bias.sum()
    for _ in range(12):
        run.step(DISCRIMINATORS)
    for name, judge in run.discriminators.items():
        assert judge(PICTURE).mean() > 0 > judge(blurred).mean(), name
    before, nearer = run.terms(blurred, DISCRIMINATORS), run.terms(blurred.lerp(PICTURE, 0.8), DISCRIMINATORS)
    for name in (*DISCRIMINATORS, "contrastive"):
        assert nearer[name] < before[name], name
        assert torch.autograd.grad(before[name], blurred, retain_graph=True)[0].abs().sum() > 0, name


@pytest.mark.parametrize("part", ["spatial", "frequency", "contrastive"])
def test_each_term_reaches_the_flow_and_can_be_switched_off(part, vgg_file):
    whole, ablated = alignment(vgg_file), alignment(vgg_file, without=(part,))
    assert set(whole.step(DISCRIMINATORS)) - set(ablated.step(list(ablated.discriminators))) == {part}
    term = whole.terms(whole.warped(), DISCRIMINATORS)[part]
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
