"""A network from the user's own file, from training to a graph that needs none of its code."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, python, real_pair, refusal, twinsr
from safetensors.torch import save_file

from twinsr.description import Description, Size
from twinsr.metrics import psnr
from twinsr.models.weights import load_weights
from twinsr.runtime import StereoUpscaler

EXAMPLE = f"{ROOT}/examples/own_network.py:TwoViews"
OTHERS = """
from dataclasses import dataclass
import torch
from torch import nn
from twinsr.models.lens import Lens
from twinsr.models.network import Network

class Normed(Lens):
    def __init__(self, config):
        super().__init__(config)
        self.blocks = nn.Sequential(self.blocks[0], nn.BatchNorm2d(config.width), self.blocks[0])

class Plain(nn.Module): ...
class Viewless(Network): ...
class Impostor(Lens):
    family = "edge"

class Same(Network):
    views = 2
    def enlarge(self, views):
        return views

@dataclass(frozen=True)
class Patched:
    scale: int = 2
    patch: int = 4

class Clashing(Same):
    config_type = Patched
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "my_networks.py").write_text(OTHERS)
    (folder / "broken.py").write_text("\nundefined_name\n")
    return folder


@pytest.fixture
def small(pairs_folder, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    return ("--data", pairs_folder, "--generated", 0, "--patch", "16x16", "--out", tmp_path / "run")


def test_the_example_trains_exports_and_runs(small, pairs_folder, tmp_path, capsys):
    twinsr("train", "--network", EXAMPLE, *small, "--width", 16, "--steps", 60, "--warm-up", 5)
    weights, graph = tmp_path / "run/model.safetensors", tmp_path / "model.onnx"
    python(
        ROOT / "export/to_onnx.py", "--network", EXAMPLE, "--model", weights, "-o", graph
    )  # which knows no class yet
    with StereoUpscaler(graph) as exported, StereoUpscaler(weights) as eager:
        described = exported.description
        assert (described.family, described.config, described.size) == ("TwoViews", {"scale": 2, "width": 16}, None)
        assert psnr(*(np.stack(upscale(*real_pair(50, 37))) for upscale in (exported, eager))) > 55
    capsys.readouterr()
    twinsr("eval", pairs_folder, "--model", graph, "--json")
    found = json.loads(capsys.readouterr().out)
    assert found["model"]["psnr"] > found["bicubic"]["psnr"] + 0.2


def test_a_subclass_of_ours_is_saved_resumed_and_tuned_as_itself(small, tmp_path, capsys):
    own, settings = ("--network", "my_networks:Normed"), (*small, "--width", 8, "--steps", 2, "--ema", 0.9)
    twinsr("train", "lens-x4", *own, *settings, "--minutes", 1e-9)
    assert "network was Normed" in refusal(capsys, "train", "lens-x4", *settings, "--init", "None")
    twinsr("train", "lens-x4", *own, *settings)
    network = load_weights(weights := tmp_path / "run/model.safetensors")[0]
    assert (type(network).__name__, network.config.scale) == ("Normed", 4)
    assert network.blocks[1].running_mean.abs().max() > 0
    tuning = ("train", "finetune", *own, *small, "--steps", 1, "--out", tmp_path / "tuned", "--init")
    assert "is no Normed" in refusal(capsys, *tuning, "lens-x2")
    twinsr(*tuning, weights)
    assert load_weights(tmp_path / "tuned/model.safetensors")[1].family == "Normed"


def test_weights_never_cause_an_import(tmp_path):
    (tmp_path / "trap.py").write_text("open('imported', 'w')\nclass Trap: ...")
    for index, family in enumerate(("trap", "trap:Trap", "trap.py:Trap")):
        description = Description("a", family, {}, 2, 2, Size(1, 1), provenance={"recipe": {"network": family}})
        save_file({"a": torch.zeros(1)}, tmp_path / f"{index}.safetensors", {"twinsr": description.to_json()})
    code = """
import contextlib, twinsr.cli
for index in range(3):
    with contextlib.suppress(SystemExit):
        twinsr.cli.main(["models", f"{index}.safetensors"])
"""
    errors = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True).stderr
    assert errors.count("name its class with --network") == 3
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("my_networks", "write module:Class"),
        ("missing:Net", "No module named 'missing'"),
        ("missing.py:Net", "No such file"),
        ("broken.py:Net", "at broken.py line 2"),
        ("my_networks:Net", "it defines Normed, Plain"),
        ("my_networks:Plain", "not a subclass"),
        ("my_networks:Viewless", "set views"),
        ("my_networks:Impostor", "rename it"),
        ("my_networks:Same", "must give [(1, 32, 32, 3), (1, 32, 32, 3)]"),
        ("my_networks:Clashing", "setting 'patch'"),
    ],
)
def test_mistakes_are_named_before_training(reference, message, small, tmp_path, capsys):
    assert message in refusal(capsys, "train", "--network", reference, *small)
    assert not (tmp_path / "run").exists()
