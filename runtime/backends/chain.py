"""The frame path around a network that cannot be put in one graph with it: PyTorch, an ensemble, or an engine."""

from collections.abc import Callable

from onnx import ModelProto

from twinsr.description import Description
from twinsr.runtime.backends.backend import Session, State, Tensors
from twinsr.runtime.graphs.frame_path import inner, stages_around
from twinsr.runtime.spec import FrameSpec


class Chain(Session):
    def __init__(
        self,
        network: Session,
        description: Description,
        spec: FrameSpec,
        open_graph: Callable[[ModelProto], Session],
        takes_tables: bool = False,
    ) -> None:
        """`network` takes and gives plain RGB, as `description` says. `open_graph` runs the stages."""
        self._network, self._defaults = network, FrameSpec.of(description).default_inputs()
        self._before, self._after = map(open_graph, stages_around(description, spec, takes_tables))

    def run(self, feed: Tensors, state: State | None = None, into: Tensors | None = None) -> Tensors:
        views = {name.removeprefix(inner("")): view for name, view in self._before.run(feed).items()}
        enlarged = self._network.run(self._defaults | views, state)
        return self._after.run(feed | {inner(name): view for name, view in enlarged.items()}, into=into)

    def close(self) -> None:
        self._before.close()
        self._after.close()
