import numpy as np
import onnx
import pytest
from helpers import LITE, ROOT, in_colour, real_pair, refusal, rolled_rig, saved_rig, twinsr, without_torch

from twinsr.description import Size
from twinsr.export.exporter import for_rgb_frames, graph_for
from twinsr.export.rules import check_rules
from twinsr.metrics import psnr
from twinsr.models import lsh_attention
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.backends.pytorch import TorchSession
from twinsr.runtime.catalogue import DEFAULT_MODEL, SHIPPED
from twinsr.runtime.graphs.frame_path import bare_network
from twinsr.runtime.graphs.graph import description_of, read_graph


def test_weights_become_one_self_describing_uint8_file(tiny_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    twinsr("to-onnx", "--model", tiny_weights, "--size", "140x50")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    graph = read_graph(tmp_path / "model.onnx")
    assert (description_of(graph).size, description_of(graph).scale) == (Size(140, 50), 2)
    kinds = {end.name: end.type.tensor_type.elem_type for end in (*graph.graph.input, *graph.graph.output)}
    assert kinds.pop("offset") == onnx.TensorProto.INT32
    assert kinds == dict.fromkeys(("left", "right", "left_sr", "right_sr"), onnx.TensorProto.UINT8)
    pair = real_pair(140, 50)
    assert psnr(StereoUpscaler(tmp_path / "model.onnx")(*pair)[1], StereoUpscaler(tiny_weights)(*pair)[1]) > 50


def test_the_script_needs_no_torch_for_the_default_model(tmp_path):
    rig, path, script = saved_rig(rolled_rig(48, 32), tmp_path), tmp_path / "a.onnx", str(ROOT / "export/to_onnx.py")
    arguments = [script, "--fp16", "--colour", "nv12", "--rig", str(rig), "-o", str(path)]
    without_torch(f"import runpy; sys.argv = {arguments}; runpy.run_path({script!r}, run_name='__main__')")
    exported, frames = StereoUpscaler(path), [in_colour(view, "nv12") for view in real_pair(48, 32)]
    assert (exported.description.name, exported.description.precision) == (DEFAULT_MODEL, "fp16")
    assert min(map(psnr, exported(*frames), StereoUpscaler(colour="nv12", rig=rig)(*frames))) > 48


def test_a_graph_that_disagrees_with_pytorch_leaves_no_file(tiny_weights, tmp_path, monkeypatch, capsys):
    def without_global_attention(self, *arguments, run=TorchSession.run):
        monkeypatch.setattr(lsh_attention.LshAttention, "forward", lambda _, left, right, planes: (left, right))
        return run(self, *arguments)

    monkeypatch.setattr(TorchSession, "run", without_global_attention)
    message = refusal(capsys, "to-onnx", "--model", tiny_weights, "--size", "16x8", "-o", tmp_path / "a.onnx")
    assert "agree to only" in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--size", "320"], "WIDTHxHEIGHT"), (["--size", "9000x9000"], "tiled for you"), (["-o", "a.png"], "not a .onnx")],
)
@pytest.mark.parametrize("model", [DEFAULT_MODEL, LITE])
def test_bad_options_are_refused_before_the_work(model, arguments, message, capsys):
    assert message in refusal(capsys, "to-onnx", "--model", model, *arguments)


@pytest.mark.parametrize("default", [True, False])
def test_the_network_comes_out_of_its_frame_path_whole(default, tiny_onnx):
    model = DEFAULT_MODEL if default else tiny_onnx
    network = bare_network(graph_for(model))
    check_rules(network)
    assert bare_network(for_rgb_frames(network)).graph.node == network.graph.node
    glare = [np.random.default_rng(0).integers(0, 2, (32, 48, 3)).astype(np.float32)] * 2
    assert StereoUpscaler(model)(*glare)[0].max() > 1


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.onnx")), ids=lambda path: path.name)
def test_shipped_graphs_keep_the_rules(path):
    check_rules(read_graph(path))
