"""What every backend does: it makes a session for a `FrameSpec`, and the session runs named tensors."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from twinsr.description import Description, Size, size_of
from twinsr.errors import TwinsrError
from twinsr.runtime.spec import FrameSpec
from twinsr.runtime.tiling import tile_for

Tensors = dict[str, np.ndarray]
State = dict[Any, Any]
"""What a session keeps from one frame of a sequence to the next, on its own device. It starts empty."""


class Session(ABC):
    @abstractmethod
    def run(self, feed: Tensors, state: State | None = None, into: Tensors | None = None) -> Tensors:
        """The outputs, as arrays that are the caller's to keep.

        Args:
            feed: The inputs, which may be strided. Any others are ignored.
            state: Read, and updated. Without it, this is a first frame.
            into: Arrays that may be used for the outputs, where that saves a copy.
        """

    def run_on_device(
        self, arrays: dict[str, Any], feed: Tensors, state: State | None, out: list[Any] | None, stream: Any
    ) -> list[Any]:
        """The same with the frames in GPU `arrays`, and the small inputs in `feed`."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Most sessions hold nothing that dropping them does not free."""


class Backend(ABC):
    name: str
    description: Description
    takes_gpu_arrays = False

    @abstractmethod
    def session(self, spec: FrameSpec) -> Session: ...

    def device_session(self, spec: FrameSpec) -> Session:
        """A session that has `run_on_device`."""
        raise TwinsrError(f"{self.name} takes no GPU arrays: use the tensorrt backend, or pass NumPy arrays")

    def own_spec(self, spec: FrameSpec) -> FrameSpec | None:
        """Where the model is a finished graph or engine that makes these very pictures: what it takes."""
        return None

    def tile_for(self, window: Size) -> Size:
        """The size of the pieces that a window is run in: its own, if it can be run whole."""
        tile = self.description.size or tile_for(window, self.description)
        return window if tile == self.description.padded(window) else tile

    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        """One launch on RGB views of uint8 or float32, with nothing measured."""
        spec = FrameSpec.plain(self.description, views[0].dtype.name, size_of(views[0]))  # type: ignore[arg-type]
        spec = self.own_spec(spec) or spec
        session = self._last_session = self.session(spec)  # held, so that the next call finds it
        outputs = session.run({**spec.default_inputs(), **dict(zip(self.description.inputs, views, strict=True))})
        return [outputs[name] for name in self.description.outputs]

    @abstractmethod
    def close(self) -> None: ...
