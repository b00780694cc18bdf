"""Averaging the unclipped outputs of several models, of several passes of one, or both."""

from dataclasses import replace

import numpy as np

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.backends.backend import Backend

_RGB = [0, 1, 2]
# SCGLANet's six passes: (step through the columns and the views, step through the rows, colour order).
PASSES = [(1, 1, _RGB), (-1, 1, _RGB), (1, -1, _RGB), (-1, -1, _RGB), (1, 1, [2, 1, 0]), (1, 1, [1, 2, 0])]


class Ensemble(Backend):
    def __init__(self, members: list[Backend], self_ensemble: bool) -> None:
        described = [member.description for member in members]
        sizes = {each.size for each in described if each.size}
        if len({(each.scale, each.views) for each in described}) != 1 or len(sizes) > 1:
            raise TwinsrError("models that are averaged must share one scale and size: export them alike")
        self.members, self.passes = members, PASSES if self_ensemble else PASSES[:1]
        self.name = " + ".join(dict.fromkeys(member.name for member in members))
        self.description = replace(
            described[0],
            name=" + ".join(each.name for each in described) + ", six passes" * self_ensemble,
            margin=Size(*map(max, zip(*(each.margin for each in described), strict=True))),
            local=all(each.local for each in described),
            size_multiple=max(each.size_multiple for each in described),
            size=next(iter(sizes), None),
        )

    def prepare(self, wanted: Size) -> Size:
        size = super().prepare(wanted)
        for member in self.members:
            size = member.prepare(size)
        return size

    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        total: np.ndarray | float = 0.0
        for mirror, upside_down, order in self.passes:
            changed = np.stack(views)[::mirror, ::upside_down, ::mirror].take(order, -1)
            for member in self.members:
                output = np.stack(member.run(list(changed)))
                total = total + output[::mirror, ::upside_down, ::mirror].take(np.argsort(order), -1)
        return list(np.asarray(total) / np.float32(len(self.passes) * len(self.members)))

    def close(self) -> None:
        for member in self.members:
            member.close()
