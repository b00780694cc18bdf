"""What ONNX Runtime and TensorRT share: which graph serves a `FrameSpec`."""

from abc import abstractmethod
from dataclasses import replace

from onnx import ModelProto

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.runtime.backends.backend import Backend, Session
from twinsr.runtime.backends.chain import Chain
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.graphs.frame_path import bare_network, with_frame_path
from twinsr.runtime.graphs.graph import at_size, description_of, without_defaults
from twinsr.runtime.spec import FrameSpec
from twinsr.runtime.tiling import tile_for


class FinishedBackend(Backend):
    """For a model whose frame path is fixed. It serves the frames that it was made for.

    If those are plain RGB it serves others too, with their stages as graphs of their own before and after it.
    """

    def own_spec(self, spec: FrameSpec) -> FrameSpec | None:
        if self.description.frames is None:  # the first release's engines hold the network alone
            return None
        own = FrameSpec.of(self.description)
        own = replace(own, size=own.size or spec.size)
        return own if own.same_pictures_as(spec) else None

    def tile_for(self, window: Size) -> Size:
        return self.description.size or tile_for(window, self.description)

    def _finished_session(self, spec: FrameSpec) -> Session:
        if self.own_spec(spec) == spec:
            return self._open_own(spec)
        own, name = FrameSpec.of(self.description), self.description.name
        if not own.is_plain or self.description.pixels == "uint16":
            raise TwinsrError(
                f"this form of {name} was made for {own.summary()}, not for {spec.summary()}: export it again for these"
            )
        if self.description.pixels == "uint8" and any(each.pixels != "uint8" for each in spec.formats):
            raise TwinsrError(f"{name} takes 8-bit frames: for 16 bits or ensembles, build it with --pixels float32")
        size = self.description.size or self.description.padded(Geometry(spec, self.description).window)
        description = replace(self.description, size=size, size_multiple=1)
        return Chain(self._open_own(replace(own, size=size)), description, spec, self._open_stage)

    @abstractmethod
    def _open_own(self, spec: FrameSpec) -> Session: ...

    @abstractmethod
    def _open_stage(self, graph: ModelProto) -> Session: ...


class GraphBackend(FinishedBackend):
    """For an ONNX file. Where its network can be taken out, every spec gets a whole graph of its own."""

    def __init__(self, graph: ModelProto) -> None:
        self._network = bare_network(graph)
        self._graph = self._network or without_defaults(graph)
        self.description: Description = description_of(self._graph)

    def own_spec(self, spec: FrameSpec) -> FrameSpec | None:
        return None if self._network else super().own_spec(spec)

    def tile_for(self, window: Size) -> Size:
        return Backend.tile_for(self, window) if self._network else super().tile_for(window)

    def _new_session(self, spec: FrameSpec) -> Session:
        return self._open(with_frame_path(self._network, spec)) if self._network else self._finished_session(spec)

    def _open_own(self, spec: FrameSpec) -> Session:
        assert spec.size
        return self._open(at_size(self._graph, spec.size))

    def _open_stage(self, graph: ModelProto) -> Session:
        return self._open(graph)

    @abstractmethod
    def _open(self, graph: ModelProto) -> Session: ...
