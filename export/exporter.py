"""From weights to a graph that keeps the rules and agrees with PyTorch."""

import logging
from pathlib import Path

from onnx import ModelProto

from twinsr.description import DEFAULT_SIZE, Pixels, Size
from twinsr.errors import require
from twinsr.export.rules import check_rules
from twinsr.runtime.backends.onnx_runtime import OnnxBackend
from twinsr.runtime.catalogue import is_engine, is_weights, model_path, shipped_names, weights_path
from twinsr.runtime.frames import from_network, to_network
from twinsr.runtime.graphs.graph import check_graph_size, description_of, read_graph
from twinsr.runtime.graphs.pixels import with_pixels
from twinsr.runtime.sample import check_agreement, sample_views

log = logging.getLogger(__name__)


def export_graph(weights: Path, size: Size | None = None, pixels: Pixels = "uint8") -> ModelProto:
    """With no `size`, the graph takes any size if its network allows that, and 320x180 if not."""
    for module in ("torch", "onnxscript"):
        require(module, "export", "exporting weights")
    from twinsr.export.tracing import trace
    from twinsr.models.weights import load_weights
    from twinsr.runtime.backends.pytorch import TorchBackend

    network, description = load_weights(weights)
    size = size or (None if network.local else DEFAULT_SIZE)
    check_graph_size(description, size or DEFAULT_SIZE)
    log.info("exporting %s at %s", description.name, size or "any size")
    graph = with_pixels(trace(network, description, size), pixels)
    check_rules(graph)

    views = sample_views(description_of(graph), size or DEFAULT_SIZE)
    outputs = OnnxBackend(graph, "cpu").run(views)
    reference = TorchBackend(network, description, "cpu").run([to_network(view, "float32") for view in views])
    expected = [from_network(rgb, view) for rgb, view in zip(reference, views, strict=True)]
    agreement = check_agreement(outputs, expected, "fp32", "the graph and PyTorch")
    log.info("the graph keeps the TensorRT rules, and agrees with PyTorch to %.1f dB on a real pair", agreement)
    return graph


def graph_for(model: str | Path, size: Size | None = None) -> ModelProto:
    """A graph of any model that can run at `size`. PyTorch is needed only where no ready graph can."""
    path = model_path(model)
    if is_weights(path) or is_engine(path):
        return export_graph(weights_path(path), size)
    graph = read_graph(path)
    own_size = description_of(graph).size
    if size and own_size and size != own_size and model in shipped_names():
        return export_graph(weights_path(model), size)
    return graph
