from functools import partial

import pytest
import torch
from helpers import real_pair, refusal, shared, tiny_network, twinsr
from torchmetrics.functional.image import lpips as reference

from twinsr.models.muon import Muon
from twinsr.models.weights import load_weights, save_weights
from twinsr.train.discriminator import Discriminator
from twinsr.train.lpips import Lpips
from twinsr.train.objective import Objective, discriminator_loss
from twinsr.train.optimisers import learning_rate
from twinsr.train.recipe import Losses, Optimisation


def test_lpips_is_torchmetrics_given_the_same_vgg(vgg_file, monkeypatch):
    ours = Lpips(vgg_file)
    layers = [layer for stage in ours.vgg.stages for layer in (*stage, torch.nn.MaxPool2d(2))]
    monkeypatch.setattr(reference, "_get_tv_model_features", lambda *_, **__: torch.nn.Sequential(*layers))
    left, right = (torch.tensor(view[None]) / 255 for view in real_pair(48, 32))
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))  # of its own file, in an old format
    theirs = reference._NoTrainLpips(net="vgg")(left.permute(0, 3, 1, 2), right.permute(0, 3, 1, 2), normalize=True)
    assert ours(left, right).item() == pytest.approx(theirs.item(), abs=1e-5)


def test_the_discriminator_learns_and_its_gradient_leads_towards_real():
    torch.manual_seed(0)
    discriminator = Discriminator(views=2, width=8)
    optimiser = torch.optim.Adam(discriminator.parameters(), 3e-3)
    real, fake = torch.rand(2, 2, 16, 16, 3), torch.rand(2, 2, 16, 16, 3) * 0.1
    for _ in range(25):
        discriminator.refresh_norms()
        optimiser.zero_grad()
        discriminator_loss(discriminator, fake, real).backward()
        optimiser.step()
    assert discriminator(real).mean() > 0 > discriminator(fake).mean()
    assert torch.linalg.matrix_norm(discriminator.down[0].weight.flatten(1), 2).item() == pytest.approx(1, abs=0.1)
    objective = Objective(Losses(l1=0, adversarial=1), tiny_network())
    objective(None, fake.requires_grad_(), real, discriminator)["loss"].backward()
    assert (fake.grad * (real - fake)).sum() < 0


@torch.no_grad()
def test_a_published_checkpoint_can_teach():
    path = shared("vectors/nafssr_x2.pth")
    low = torch.rand(1, 2, 8, 8, 3)
    taught = load_weights(path)[0](low)
    objective = Objective(Losses(l1=0, distillation=2, teacher=str(path)), tiny_network())
    assert objective(low, taught + 0.25, taught * 0, None)["loss"].item() == pytest.approx(0.5)


def test_muons_step_is_nearly_orthogonal():
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.zeros(16, 8, 3, 3))
    weight.grad = torch.randn_like(weight) * torch.logspace(-1.5, 0, 16)[:, None, None, None]
    Muon([weight], 1 / (0.2 * 72**0.5), 0.0).step()
    values = torch.linalg.svdvals(weight.detach().flatten(1))
    assert 0.6 < values.min() <= values.max() < 1.3 and (weight * weight.grad).sum() < 0


def test_the_papers_schedule():
    settings = Optimisation()
    assert [learning_rate(settings, step) for step in (0, 200_000, 400_000)] == pytest.approx([5e-4, 2.5005e-4, 1e-7])


def test_checkpoints_average(tmp_path, capsys):
    networks = [tiny_network(seed=seed) for seed in range(3)]
    paths = [tmp_path / f"{seed}.safetensors" for seed in range(3)]
    for network, path in zip(networks, paths, strict=True):
        save_weights(network, network.describe("a"), path)
    twinsr("average", *paths, "-o", tmp_path / "mean.safetensors")
    mean = load_weights(tmp_path / "mean.safetensors")[0]
    torch.testing.assert_close(mean.up.weight, sum(network.up.weight for network in networks) / 3)
    assert torch.equal(mean.global_attention[0].planes, networks[0].global_attention[0].planes)
    assert "different networks" in refusal(
        capsys, "average", paths[0], "scglanet-lite-x4", "-o", tmp_path / "b.safetensors"
    )
