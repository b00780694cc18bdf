import numpy as np
import onnx
import pytest
from helpers import LITE, ROOT, python, real_pair, refusal

from twinsr.description import Size
from twinsr.export.rules import check_rules
from twinsr.metrics import psnr
from twinsr.models import lsh_attention
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.backends.pytorch import TorchBackend
from twinsr.runtime.catalogue import SHIPPED
from twinsr.runtime.graphs.graph import description_of, read_graph
from twinsr.runtime.graphs.pixels import with_pixels


def test_the_script_writes_one_self_describing_uint8_file(tiny_weights, tmp_path):
    python(ROOT / "export/to_onnx.py", "--model", tiny_weights, "--size", "140x50", cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    graph = read_graph(tmp_path / "model.onnx")
    assert (description_of(graph).size, description_of(graph).scale) == (Size(140, 50), 2)
    assert {end.type.tensor_type.elem_type for end in (*graph.graph.input, *graph.graph.output)} == {
        onnx.TensorProto.UINT8
    }
    pair = real_pair(140, 50)
    assert psnr(StereoUpscaler(tmp_path / "model.onnx")(*pair)[1], StereoUpscaler(tiny_weights)(*pair)[1]) > 50


def test_a_graph_that_disagrees_with_pytorch_leaves_no_file(tiny_weights, tmp_path, monkeypatch, capsys):
    def without_global_attention(self, views, run=TorchBackend.run):
        monkeypatch.setattr(lsh_attention.LshAttention, "forward", lambda _, left, right, planes: (left, right))
        return run(self, views)

    monkeypatch.setattr(TorchBackend, "run", without_global_attention)
    message = refusal(capsys, "to-onnx", "--model", tiny_weights, "--size", "16x8", "-o", tmp_path / "a.onnx")
    assert "agree to only" in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--size", "320"], "WIDTHxHEIGHT"), (["--size", "9000x9000"], "tiled for you"), (["-o", "a.png"], "not a .onnx")],
)
def test_bad_options_are_refused_before_the_work(arguments, message, capsys):
    assert message in refusal(capsys, "to-onnx", "--model", LITE, *arguments)


def test_the_float_form_and_back_is_the_same_graph(tiny_onnx):
    graph = read_graph(tiny_onnx)
    floats = with_pixels(graph, "float32")
    check_rules(floats)
    assert with_pixels(floats, "uint8").graph.node == graph.graph.node
    glare = [np.random.default_rng(0).integers(0, 2, (32, 48, 3)).astype(np.float32)] * 2
    assert StereoUpscaler(tiny_onnx)(*glare)[0].max() > 1


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.onnx")), ids=lambda path: path.name)
def test_shipped_graphs_keep_the_rules(path):
    check_rules(read_graph(path))
