"""The noise guard. Undoing a blur magnifies noise, so noise that a network was not adapted to is taken out first."""

import numpy as np

from twinsr.description import Size
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.graphs import cosines
from twinsr.runtime.dual_lens.graphs.frames import FrameType, GraphFrame
from twinsr.runtime.dual_lens.graphs.maps import at_least, map_type
from twinsr.runtime.dual_lens.graphs.noise import flat_energies, noise_variances
from twinsr.runtime.dual_lens.graphs.stage import StageGraph
from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.spec import TensorType

SMALLEST_SIDE, MARGIN = 3 * cosines.SIDE, cosines.SIDE
_ROUNDING, _COMPRESSION = 0.25, 1.0  # variances that need no noise to explain them
_LUMA_SHARE = 0.55  # of the variance in each colour, and a little to spare
_MOST_SMOOTHED = 4.0  # demosaicing and compression weaken the finest noise by no more than this
_USUAL_TEXTURE = 0.08
_THRESHOLD, _CAUTION, _KEPT = 1.5, 0.75, 0.5
_POOLING = 0.3 * np.eye(cosines.SIDE**2) + 0.7 * cosines.neighbours(1.2)


def meter_graph(kind: FrameType, camera: Camera) -> StageGraph:
    """From 'wide' to 'variances': of the noise to take out of Y, U and V. Zeros, unless it is noisier than `camera`."""
    graph = Builder()
    frame = GraphFrame(graph, "wide", kind)
    energies = graph.concat([flat_energies(frame.maps(index), size) for index, size in enumerate(frame.sizes)], 0)
    # Whether to act is judged with every doubt going to texture, and how hard with most of it going to noise.
    luma = noise_variances(energies.part(0, 0, 1), camera.kernel, camera.scale)
    certain = luma.op("ReduceMax", [1]).op("Min", luma.part(1, 1, 2) * _MOST_SMOOTHED)
    expected = _LUMA_SHARE * camera.noise**2 + (_COMPRESSION if camera.jpeg_quality else _ROUNDING)
    likely = cosines.mixed(energies, np.array([(-_USUAL_TEXTURE, 1, 0), (0, 0, 1)])).op("ReduceMax", [1])
    likely_luma = at_least(likely.part(0, 0, 1), expected)
    (likely * (likely_luma - expected) / likely_luma * ((certain / expected - 1) * 3).clip(0, 1)).named("variances")
    return StageGraph("noise meter", kind.size, graph, frame.inputs, _variances(kind))


def guard_graph(kind: FrameType, camera: Camera) -> StageGraph:
    """From 'wide' and 'variances' to 'guarded', which with no variance is the very same frame."""
    graph = Builder()
    frame, variances = GraphFrame(graph, "wide", kind), Tensor(graph, "variances")
    by_plane = [variances] if len(frame.sizes) == 1 else [variances.part(0, 0, 1), variances.part(0, 1, 3)]
    changes = [
        cosines.from_terms(_cancelling(cosines.to_terms(frame.maps(index), size), by_plane[index], camera), size)
        for index, size in enumerate(frame.sizes)
    ]
    frame.write_changed(changes, "guarded")
    outputs = {"guarded": kind.resized(kind.size).tensor}
    return StageGraph("noise guard", kind.size, graph, frame.inputs | _variances(kind), outputs)


def _variances(kind: FrameType) -> dict[str, TensorType]:
    return {"variances": map_type(Size(1, 1), 1 if kind.format.colour == "grey" else 3)}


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
