"""The noise guard. Undoing a blur magnifies noise, so noise that a network was not adapted to is taken out first."""

import numpy as np

from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.graphs import cosines
from twinsr.runtime.dual_lens.graphs.frames import FrameType, GraphFrame
from twinsr.runtime.dual_lens.graphs.maps import at_least
from twinsr.runtime.dual_lens.graphs.noise import flat_energies, noise_variances
from twinsr.runtime.dual_lens.graphs.stage import StageGraph
from twinsr.runtime.graphs.builder import Builder, Tensor

SMALLEST_SIDE, MARGIN = 3 * cosines.SIDE, cosines.SIDE
_ROUNDING, _COMPRESSION = 0.25, 1.0  # variances that need no noise to explain them
_LUMA_SHARE = 0.55  # of the variance in each colour, and a little to spare
_USUAL_TEXTURE = 0.08
_THRESHOLD, _CAUTION, _KEPT = 1.5, 0.75, 0.5
_POOLING = 0.3 * np.eye(cosines.SIDE**2) + 0.7 * cosines.neighbours(1.2)


def guard_graph(kind: FrameType, camera: Camera) -> StageGraph:
    """From 'wide' to 'guarded', which is the very same frame unless it is noisier than `camera`."""
    graph = Builder()
    frame = GraphFrame(graph, "wide", kind)
    planes = [frame.maps(index) for index in range(len(frame.sizes))]
    energies = [flat_energies(maps, size) for maps, size in zip(planes, frame.sizes, strict=True)]
    # Whether to act is judged with every doubt going to texture, and how hard with most of it going to noise.
    certain = noise_variances(energies[0].part(0, 0, 1), camera.kernel, camera.scale).op("ReduceMax", [1])
    expected = _LUMA_SHARE * camera.noise**2 + (_COMPRESSION if camera.jpeg_quality else _ROUNDING)
    unexpected = at_least((certain - expected) / (certain + 1e-6), 0)
    changes = []
    for maps, size, energy in zip(planes, frame.sizes, energies, strict=True):
        likely = cosines.mixed(energy, np.array([(-_USUAL_TEXTURE, 1, 0), (0, 0, 1)])).op("ReduceMax", [1])
        changes.append(cosines.from_terms(_cancelling(cosines.to_terms(maps, size), likely * unexpected, camera), size))
    frame.write_changed(changes, "guarded")
    outputs = {"guarded": kind.resized(kind.size).tensor}
    return StageGraph("noise guard", kind.size, graph, frame.inputs, outputs)


def _cancelling(terms: Tensor, variance: Tensor, camera: Camera) -> Tensor:
    """What to add to the terms: a Wiener filter that is the more wary of a frequency, the more the lens weakens it."""
    blurred, sharp = (
        cosines.aliased(cosines.scene_power(kernel, 32 * camera.scale, 2), camera.scale)
        for kernel in (camera.kernel, np.ones((1, 1)))
    )
    passed = np.sqrt(cosines.by_term(blurred / sharp) + 1e-3)[:, None, None]
    thresholds = variance * (_THRESHOLD * passed**-_CAUTION)
    doubted = thresholds / at_least(cosines.mixed(terms * terms, _POOLING), thresholds + 1e-9)
    # Some of what is doubted stays, as weak as the lens would make it, so the network restores it and no more.
    return terms * doubted * ((_KEPT * passed - 1) * (cosines.RADIUS > 0)[:, None, None])
