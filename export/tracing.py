"""From a network to its float ONNX graph."""

import ast
import gc
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import onnxscript.optimizer
import torch
from onnx import ModelProto
from onnx_ir.passes import common as passes
from onnxscript import ir
from torch import Tensor, nn

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.models.network import Network
from twinsr.models.regions import FullPrecision, OtherView, RowWise
from twinsr.runtime.graphs.graph import FULL_PRECISION, IR_VERSION, OPSET, OTHER_VIEW, ROW_WISE, describe

_MARKS = {RowWise.__name__: ROW_WISE, FullPrecision.__name__: FULL_PRECISION}
_EXAMPLE = Size(120, 56)
_LARGEST_FOLDED = 1 << 15  # elements: arithmetic on weights folds, but tables of token numbers would bloat the file


class _Frames(nn.Module):
    """One HxWx3 tensor for each view, since a camera's views are separate buffers, and then any states."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        count = self.network.views
        enlarged, states = self.network.advance([view[None] for view in tensors[:count]], list(tensors[count:]))
        return (*(view.squeeze(0) for view in enlarged), *states)


def trace(network: Network, description: Description, size: Size | None) -> ModelProto:
    """With no `size`, the graph takes any, which the network must allow."""
    if size is None and network.views == 2 and torch.__version__ < "2.6":
        raise TwinsrError(
            f"PyTorch {torch.__version__} cannot export {description.name} for any size: give --size, or export it "
            "with a newer PyTorch, on any machine"
        )
    example = size or description.padded(_EXAMPLE)
    views = tuple(torch.zeros(example.height, example.width, 3) for _ in description.inputs)
    states = tuple(network.first_states([view[None] for view in views]))
    free = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in [(0, 1)] * len(views) + [(2, 3)] * len(states)]
    with _marks_negated(network):
        model = _exported(
            _Frames(network),
            (*views, *states),
            input_names=(*description.inputs, *description.state_inputs),
            output_names=(*description.outputs, *description.state_outputs),
            dynamic_shapes=None if size else (tuple(free),),
        )
    return describe(_finished(model, network), replace(description, size=size))


def trace_module(module: nn.Module, example: list[Tensor]) -> ModelProto:
    """A bare graph, for (1, C, H, W) inputs of any size."""
    free = tuple(dict.fromkeys((2, 3), torch.export.Dim.AUTO) for _ in example)
    return _finished(_exported(module, tuple(example), dynamic_shapes=free), module)


def _exported(module: nn.Module, example: tuple[Tensor, ...], **options: Any) -> ir.Model:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports every torchvision operator that it lacks
    with warnings.catch_warnings(), torch.no_grad(), _collector_paused():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(), example, opset_version=OPSET, dynamo=True, optimize=False, verbose=False, **options
        )
    assert program is not None
    return program.model


def _finished(model: ir.Model, module: nn.Module) -> ModelProto:
    _simplify(model)
    _name_nodes(model, module)
    if model.opset_imports[""] == OPSET - 1:  # PyTorch 2.5 stops there. The next only adds to it: fp16 Q/DQ, for one
        model.opset_imports[""] = OPSET
    model.ir_version, model.producer_name = IR_VERSION, "twinsr"
    return ir.to_proto(model)


@contextmanager
def _marks_negated(network: Network) -> Iterator[None]:
    """An identity would vanish. A negation is traced and kept, and `_name_nodes` then makes it an identity."""
    marks = [module for module in network.modules() if isinstance(module, OtherView)]
    for mark in marks:
        vars(mark)["forward"] = lambda x: -x
    try:
        yield
    finally:
        for mark in marks:
            del vars(mark)["forward"]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Tracing makes millions of lasting objects, which the collector would go through again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _simplify(model: ir.Model) -> None:
    """The exporter's own optimiser, less its pattern rewriter, which takes half the time and finds nothing here."""
    passes.InlinePass()(model)
    onnxscript.optimizer.fold_constants(
        model, onnx_shape_inference=True, input_size_limit=_LARGEST_FOLDED, output_size_limit=_LARGEST_FOLDED
    )
    for step in (
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedFunctionsPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateHashedInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.NameFixPass(),
    ):
        step(model)


def _name_nodes(model: ir.Model, network: nn.Module) -> None:
    """Name each node by its marks and its module, and drop the rest of its metadata: it holds local paths."""
    for index, node in enumerate(model.graph):
        classes = node.metadata_props.get("pkg.torch.onnx.class_hierarchy", "")
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))[:-1]
        marks = "".join(mark for name, mark in _MARKS.items() if f".{name}'" in classes)
        module = scopes[-1].removeprefix("network.") if scopes else ""
        if f".{OtherView.__name__}'" in classes:
            node.op_type, marks = "Identity", f"{OTHER_VIEW}{network.get_submodule(module).reader}/"
        node.name = f"{marks}{module}{'/' * bool(module)}{node.op_type}_{index}"
        node.metadata_props.clear()
    made = [value for node in model.graph for value in node.outputs]
    for value in (*model.graph.inputs, *model.graph.initializers.values(), *made):
        value.metadata_props.clear()
    model.graph.metadata_props.clear()
