import os

import pytest
import torch
from helpers import shared, tiny_network

from twinsr import description
from twinsr.errors import TwinsrError
from twinsr.models.weights import load_weights, save_weights


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_weights_come_back_whole_with_their_planes(tiny_weights):
    network, described = load_weights(tiny_weights)
    assert same_weights(network, tiny_network())
    assert (network.config, described.name, network.training) == (tiny_network().config, "tiny", False)


def test_a_published_checkpoint_loads_the_same_however_it_was_saved(tmp_path):
    path = shared("vectors/scglanet_small_x4.pth")
    state = torch.load(path)["params"]
    network, _ = load_weights(path)
    assert (network.config.stages, network.config.chunk, network.config.scale) == ((1, 1, 1, 1, 2), 32, 4)
    for variant in (state, {"params": {f"module.{key}": value for key, value in state.items()}}):
        torch.save(variant, tmp_path / "a.pth")
        assert same_weights(load_weights(tmp_path / "a.pth")[0], network)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"params": MakesAFolder()}, tmp_path / "a.pth")
    with pytest.raises(TwinsrError, match="more than tensors"):
        load_weights(tmp_path / "a.pth")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("contents", [{"params": {"conv.weight": torch.zeros(3)}}, [1, 2], torch.zeros(2)])
def test_another_networks_checkpoint_is_named(tmp_path, contents):
    torch.save(contents, tmp_path / "a.pth")
    with pytest.raises(TwinsrError, match="not a SCGLANet or NAFSSR"):
        load_weights(tmp_path / "a.pth")


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    network = tiny_network()
    with monkeypatch.context() as patch:
        patch.setattr(description, "FORMAT_VERSION", 99)
        save_weights(network, network.describe("new"), tmp_path / "a.safetensors")
    with pytest.raises(TwinsrError, match="upgrade twinsr"):
        load_weights(tmp_path / "a.safetensors")
