"""fp16 in real half-precision arithmetic. ONNX Runtime's CPU provider widens most operators, so it proves nothing."""

import numpy as np
import onnx
import pytest
import torch
from helpers import LITE, real_pair, tiny_network
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from twinsr.description import Size
from twinsr.export.rules import check_rules
from twinsr.export.tracing import trace
from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.backends.onnx_runtime import OnnxBackend
from twinsr.runtime.graphs.graph import read_graph, tensor_types
from twinsr.runtime.graphs.half import in_half

FRAMES = {
    "real": lambda size: real_pair(*size),
    "black": lambda size: [np.zeros((*size[::-1], 3), np.uint8)] * 2,
    "white": lambda size: [np.full((*size[::-1], 3), 255, np.uint8)] * 2,
    "glare": lambda size: [np.random.default_rng(0).integers(0, 2, (*size[::-1], 3), np.uint8) * 255] * 2,
}


class LayerNormalization(OpRun):
    """As the standard defines it, with statistics in fp32; onnx's reference ignores `stash_type`."""

    def _run(self, x, scale, bias, axis, epsilon, stash_type):
        assert (axis, stash_type) == (-1, onnx.TensorProto.FLOAT)
        wide = x.astype(np.float32)
        unit = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + epsilon)
        return (unit.astype(x.dtype) * scale + bias,)


def loud_network():
    """Activations near 1000, where a hand-written norm or a plain sum of squares overflows."""
    network = tiny_network()
    network.intro.weight.data *= 1000
    network.up.weight.data /= 1000
    network.global_attention[0].scoring.weight.data /= 300
    network.global_attention[0].match.weight.data /= 2
    return network


@pytest.mark.parametrize("frame", FRAMES)
def test_the_shipped_model_in_pytorch(frame):
    pair = FRAMES[frame]((140, 48))  # wider and taller than the pooling window
    wide, narrow = (StereoUpscaler(LITE, backend="torch", half=half)(*pair)[0] for half in (False, True))
    # In pure noise every hash is nearly a tie, and rounding flips many.
    assert psnr(narrow, wide) > (33 if frame == "glare" else 44)


@torch.no_grad()
def test_large_activations_in_pytorch():
    pair = torch.tensor(np.stack(real_pair(140, 48))[None]) / 255
    wide, narrow = loud_network()(pair), loud_network().half()(pair.half())
    assert narrow.dtype == torch.float16 and narrow.isfinite().all()
    assert (narrow - wide).abs().median() < 2e-3


@pytest.fixture(scope="module")
def loud_graph():
    network = loud_network()
    return trace(network, network.describe("loud"), Size(20, 12))


@pytest.mark.parametrize("frame", FRAMES)
def test_the_graph_itself_in_numpy_halves(loud_graph, frame):
    pair = [view.astype(np.float32) / 255 for view in FRAMES[frame]((20, 12))]
    evaluator = ReferenceEvaluator(in_half(loud_graph), new_ops=[LayerNormalization])
    tensors = evaluator.run(None, dict(zip(("left", "right"), pair, strict=True)), intermediate=True)
    halves = [tensor for tensor in tensors.values() if getattr(tensor, "dtype", None) == np.float16]
    assert len(halves) > 100 and all(np.isfinite(tensor).all() for tensor in halves)
    assert frame == "black" or max(np.abs(tensor).max() for tensor in halves) > 400
    assert np.median(np.abs(tensors["left_sr"] - OnnxBackend(loud_graph, "cpu").run(pair)[0])) < 2e-3


def test_heavy_operators_are_narrow_and_indices_stay_integers(tiny_onnx):
    before = tensor_types(read_graph(tiny_onnx))
    graph = in_half(read_graph(tiny_onnx))
    onnx.checker.check_model(graph, full_check=True)
    check_rules(graph)
    after = tensor_types(graph)
    kinds = {node.op_type: after[node.output[0]][0] for node in graph.graph.node}
    assert kinds["Conv"] == kinds["MatMul"] == kinds["Softmax"] == onnx.TensorProto.FLOAT16
    assert kinds["ReduceMean"] == kinds["Sqrt"] == onnx.TensorProto.FLOAT
    assert all(after[name][0] == kind for name, (kind, _) in before.items() if kind != onnx.TensorProto.FLOAT)
