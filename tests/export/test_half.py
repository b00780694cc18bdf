"""fp16 in real half-precision arithmetic. ONNX Runtime's CPU provider widens most operators, so it proves nothing."""

from collections import Counter

import numpy as np
import onnx
import pytest
import torch
from helpers import LITE, in_colour, real_pair, tiny_network
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from twinsr.description import Size
from twinsr.export.frame_options import FrameOptions, frame_graph
from twinsr.export.rules import check_rules
from twinsr.export.tracing import trace
from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.graphs.fusing import in_fusable_form
from twinsr.runtime.graphs.graph import STAGE, read_graph, tensor_types, without_defaults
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
@pytest.mark.parametrize("model", [DEFAULT_MODEL, LITE])
def test_shipped_models_in_pytorch(model, frame):
    pair = FRAMES[frame]((140, 48))  # wider and taller than the pooling window
    wide, narrow = (StereoUpscaler(model, backend="torch", half=half)(*pair)[0] for half in (False, True))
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
    feed = dict(zip(("left", "right"), pair, strict=True))
    tensors = evaluator.run(None, feed, intermediate=True)
    halves = [tensor for tensor in tensors.values() if getattr(tensor, "dtype", None) == np.float16]
    assert len(halves) > 100 and all(np.isfinite(tensor).all() for tensor in halves)
    assert frame == "black" or max(np.abs(tensor).max() for tensor in halves) > 400
    assert np.median(np.abs(tensors["left_sr"] - OnnxSession(loud_graph).run(feed)["left_sr"])) < 2e-3


def test_heavy_operators_are_narrow_and_indices_stay_integers(tiny_onnx):
    before = tensor_types(read_graph(tiny_onnx))
    graph = in_half(read_graph(tiny_onnx))
    onnx.checker.check_model(graph, full_check=True)
    check_rules(graph)
    after = tensor_types(graph)
    kinds = {node.op_type: after[node.output[0]][0] for node in graph.graph.node if STAGE not in node.name}
    assert kinds["Conv"] == kinds["MatMul"] == kinds["Softmax"] == onnx.TensorProto.FLOAT16
    assert kinds["ReduceMean"] == kinds["Sqrt"] == onnx.TensorProto.FLOAT
    assert all(after[name][0] == kind for name, (kind, _) in before.items() if kind != onnx.TensorProto.FLOAT)


def default_graph(colour):
    return without_defaults(frame_graph(DEFAULT_MODEL, FrameOptions(size="32x24", colour=colour)))


def feed_of(pair, colour):
    left, right = (in_colour(view, colour) for view in pair)
    return {"left": left, "right": right, "offset": np.zeros(2, np.int32)}


@pytest.mark.parametrize("colour", ["rgb", "nv12"])
def test_the_default_models_whole_frame_path_in_numpy_halves(colour):
    graph = default_graph(colour)
    narrow = in_half(in_fusable_form(graph))
    onnx.checker.check_model(narrow, full_check=True)
    check_rules(narrow)
    evaluator, wide = ReferenceEvaluator(narrow), OnnxSession(graph)
    for name, frames in FRAMES.items():
        feed = feed_of(frames((32, 24)), colour)
        tensors = evaluator.run(None, feed, intermediate=True)
        halves = [tensor for tensor in tensors.values() if getattr(tensor, "dtype", None) == np.float16]
        assert len(halves) > 100 and all(np.isfinite(tensor).all() for tensor in halves), name
        assert psnr(tensors["left_sr"], wide.run(feed)["left_sr"]) > 48, name


@pytest.mark.parametrize("colour", ["bgr", "grey", "uyvy"])
def test_the_fusable_form_is_the_same_arithmetic(colour):
    graph, feed = default_graph(colour), feed_of(real_pair(32, 24), colour)
    fusable = in_fusable_form(graph)
    before, after = (Counter(node.op_type for node in each.graph.node) for each in (graph, fusable))
    norms = after["ReduceMean"] - before["ReduceMean"]
    assert norms > 0 and before["Conv"] - after["Conv"] == 2 * norms and after["MatMul"] == 0 < before["MatMul"]
    for expected, found in zip(*(OnnxSession(each).run(feed).values() for each in (graph, fusable)), strict=True):
        assert np.abs(found.astype(int) - expected).max() <= 1 and (found == expected).mean() > 0.995
