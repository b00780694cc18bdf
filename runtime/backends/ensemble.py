"""Averaging the unclipped outputs of several models, of several passes of one, or both."""

from dataclasses import replace

import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.runtime.backends.backend import Backend, Session, State, Tensors
from twinsr.runtime.backends.chain import Chain
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.spec import FrameSpec

_RGB = [0, 1, 2]
# SCGLANet's six passes: (step through the columns and the views, step through the rows, colour order).
PASSES = [(1, 1, _RGB), (-1, 1, _RGB), (1, -1, _RGB), (-1, -1, _RGB), (1, 1, [2, 1, 0]), (1, 1, [1, 2, 0])]


class Ensemble(Backend):
    def __init__(self, members: list[Backend], self_ensemble: bool) -> None:
        described = [member.description for member in members]
        sizes = {each.size for each in described if each.size}
        if len({(each.scale, each.views) for each in described}) != 1 or len(sizes) > 1:
            raise TwinsrError("models that are averaged must share one scale and size: export them alike")
        self._members, self._passes = members, PASSES if self_ensemble else PASSES[:1]
        self.name = " + ".join(dict.fromkeys(member.name for member in members))
        self.description = replace(
            described[0],
            name=" + ".join(each.name for each in described) + (", six passes" if self_ensemble else ""),
            margin=Size(*map(max, zip(*(each.margin for each in described), strict=True))),
            local=all(each.local for each in described),
            keeps_brightness=all(each.keeps_brightness for each in described),
            row_attention=any(each.row_attention for each in described),
            size_multiple=max(each.size_multiple for each in described),
            size=next(iter(sizes), None),
            pixels="float32",
            frames=None,
        )

    def session(self, spec: FrameSpec) -> Session:
        size = self.description.padded(Geometry(spec, self.description).window)
        plain = FrameSpec.plain(self.description, "float32", size)
        specs = [member.own_spec(plain) or plain for member in self._members]
        members = [(member.session(own), own) for member, own in zip(self._members, specs, strict=True)]
        return Chain(_Mean(members, self._passes, self.description), self.description, spec, OnnxSession)

    def tile_for(self, window: Size) -> Size:
        if self.description.size is None and self._members[0].takes_gpu_arrays:  # it knows which sizes have engines
            return self._members[0].tile_for(self.description.padded(window))
        return super().tile_for(window)

    def close(self) -> None:
        for member in self._members:
            member.close()


class _Mean(Session):
    def __init__(self, members: list[tuple[Session, FrameSpec]], passes: list, description: Description) -> None:
        self._members, self._passes, self._description = members, passes, description

    def run(self, feed: Tensors, state: State | None = None, into: Tensors | None = None) -> Tensors:
        inputs, outputs = self._description.inputs, self._description.outputs
        views = np.stack([feed[name] for name in inputs])
        total: np.ndarray | float = 0.0
        for turn, (mirror, upside_down, order) in enumerate(self._passes):
            changed = dict(zip(inputs, views[::mirror, ::upside_down, ::mirror].take(order, -1), strict=True))
            for number, (member, spec) in enumerate(self._members):
                own_state = None if state is None else state.setdefault((turn, number), {})
                results = member.run(spec.default_inputs() | changed, own_state)
                output = np.stack([results[name] for name in outputs])
                total = total + output[::mirror, ::upside_down, ::mirror].take(np.argsort(order), -1)
        return dict(zip(outputs, np.asarray(total) / np.float32(len(self._passes) * len(self._members)), strict=True))
