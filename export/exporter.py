"""From weights to a graph that keeps the rules and agrees with PyTorch."""

import logging
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from twinsr.description import Description, Size
from twinsr.errors import require
from twinsr.export.rules import check_rules
from twinsr.runtime.agreement import agreement_of
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.backends.tensorrt.engine_file import read_engine
from twinsr.runtime.catalogue import is_engine, is_weights, model_path, shipped_names, weights_path
from twinsr.runtime.graphs.frame_path import with_defaults, with_frame_path
from twinsr.runtime.graphs.graph import check_graph_size, description_of, read_graph
from twinsr.runtime.spec import Alignment, FrameSpec

log = logging.getLogger(__name__)

_CHECKED_SIZE = Size(168, 112)  # for a graph of any size; it is traced at another


def export_graph(weights: Path, size: Size | None = None) -> ModelProto:
    """For 8-bit RGB frames. With no `size`, the graph takes any size if its network allows that, and 320x180 if not."""
    for module in ("torch", "onnxscript"):
        require(module, "export", "exporting weights")
    from twinsr.export.tracing import trace
    from twinsr.models.weights import load_weights
    from twinsr.runtime.backends.pytorch import TorchBackend

    network, description = load_weights(weights)
    size = size or (None if network.dynamic_size else description.default_size)
    check_graph_size(description, size or description.default_size)
    log.info("exporting %s at %s", description.name, size or "any size")
    traced = trace(network, description, size)
    graph = for_rgb_frames(traced)
    check_rules(graph)

    # In floats, which the brightness correction leaves alone.
    spec = replace(FrameSpec.plain(description, "float32", size or _CHECKED_SIZE), alignment=_alignment(description))
    floats = with_frame_path(traced, spec)
    reference = TorchBackend(network, description, "cpu").session(spec)
    agreement = agreement_of(OnnxSession(floats), reference, description_of(floats), "the graph and PyTorch")
    log.info("the graph keeps the TensorRT rules, and agrees with PyTorch to %.1f dB on a real pair", agreement)
    return graph


def for_rgb_frames(network: ModelProto) -> ModelProto:
    """The form in which models ship: it runs as it is, and every other form can be made from it."""
    description = description_of(network)
    spec = replace(FrameSpec.plain(description, "uint8", description.size), alignment=_alignment(description))
    return with_defaults(with_frame_path(network, spec))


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


def description_for(model: str | Path) -> Description:
    path = model_path(model)
    if is_weights(path):
        require("torch", "torch", f"reading {path.name}")
        from twinsr.models.weights import load_weights

        return load_weights(path)[1]
    return read_engine(path).description if is_engine(path) else description_of(read_graph(path))


def _alignment(description: Description) -> Alignment:
    return "offset" if description.views == 2 else "none"
