"""Bringing the tele's detail into the enlarged frame: fixed filters align and compare them, and a network decides.

Only luma changes, and the network is shown no shading, so neither colour nor shading can show at the tele's edge.
"""

from typing import NamedTuple

import numpy as np
import onnx

from twinsr.description import Size
from twinsr.runtime.catalogue import fusion_path
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.graphs.frames import FrameType, GraphFrame
from twinsr.runtime.dual_lens.graphs.maps import blurred, enlarged, filtered, log, map_type
from twinsr.runtime.dual_lens.graphs.reading import luma_types, matching_blur
from twinsr.runtime.dual_lens.graphs.stage import StageGraph
from twinsr.runtime.dual_lens.graphs.warping import Warp
from twinsr.runtime.dual_lens.profile import Profile
from twinsr.runtime.dual_lens.tracking import Window
from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.spec import Region, TensorType

MARGIN = 24  # wide pixels of context that a tile needs

_FAINTEST_TAP = 2e-4
_DROWNING = {2: 8.0, 4: 0.5}
"""By scale: the tele's noise over the slopes' energy, at which half the network's result is taken."""


class Evidence(NamedTuple):
    """What the fusion network takes, each (1, maps, H, W); then the weight of its result, and the luma it is for."""

    fine: Tensor
    """On the output's grid: the tele less the enlarged frame, and the tele's own detail."""
    coarse: Tensor
    """On the wide's: its difference from the tele as its lens would show that, and the detail of the latter."""
    guides: Tensor
    """Logarithms of local energies and of noise, and what the profile knows of the camera."""
    weight: Tensor
    own: Tensor


def fusion_graph(kind: FrameType, box: Region, tele: Size, window: Window, profile: Profile) -> StageGraph:
    """From 'enlarged', what `luma_graph` left and a `Track`, to 'fused'. `box` is the part of `kind` to change."""
    graph, scale = Builder(), profile.camera.scale
    frame = GraphFrame(graph, "enlarged", kind)
    found = _evidence(frame.luma(box), box, tele, window, profile)
    detail = graph.inlined(onnx.load(fusion_path(scale)), [found.fine, found.coarse, found.guides]) * found.weight
    right, bottom = kind.size.width - box.x - box.width, kind.size.height - box.y - box.height
    frame.write_changed([detail.op("Pad", [0, 0, box.y, box.x, 0, 0, bottom, right])], "fused", count=1)
    return StageGraph("fusion", kind.size, graph, _inputs(frame, box, tele, window, scale), {"fused": kind.tensor})


def evidence_graph(kind: FrameType, box: Region, tele: Size, window: Window, profile: Profile) -> StageGraph:
    """From the same inputs to the `Evidence`, for training the network."""
    graph, scale = Builder(), profile.camera.scale
    frame = GraphFrame(graph, "enlarged", kind)
    for name, maps in _evidence(frame.luma(box), box, tele, window, profile)._asdict().items():
        maps.named(name)
    outputs = dict.fromkeys(Evidence._fields, TensorType(np.dtype(np.float32), ()))  # of any shape
    return StageGraph("evidence", kind.size, graph, _inputs(frame, box, tele, window, scale), outputs)


def _inputs(frame: GraphFrame, box: Region, tele: Size, window: Window, scale: int) -> dict[str, TensorType]:
    size = Size(box.width // scale, box.height // scale)
    return {
        **frame.inputs,
        **luma_types(tele, window, scale),
        "luma": map_type(size),
        "fields": map_type(Size(size.width // window.step, size.height // window.step), 4),
        "affine": TensorType(np.dtype(np.float32), (2, 3)),
    }


def _evidence(own: Tensor, box: Region, tele: Size, window: Window, profile: Profile) -> Evidence:
    graph, camera, scale = own.graph, profile.camera, profile.camera.scale
    size = Size(box.width // scale, box.height // scale)
    wide, fields = Tensor(graph, "luma"), enlarged(Tensor(graph, "fields"), window.step)
    gain, weight = fields.part(0, 2, 3), fields.part(0, 3, 4)
    warp = Warp(Tensor(graph, "affine"), fields.part(0, 0, 2), gain, weight, size, 1 - window.soft_step / min(tele))
    _refine(warp, wide, own, Tensor(graph, "soft_tele"), camera)
    sharp = warp.read(Tensor(graph, "sharp_tele"), scale)
    seen = _through_lens(sharp, camera)
    residual = warp.without_shading(wide - seen)
    fine = [sharp - own + enlarged(wide - seen - residual, scale), (sharp - enlarged(seen, scale)) / 2]
    coarse = [residual * 2, (seen - blurred(seen, 1.2)) / 2]

    energies = graph.concat([_slope_energies(wide, seen), blurred(residual * residual, 0.6) + 0.1], 0)
    noise = Tensor(graph, "noise")
    noises = graph.concat([noise.part(0, 0, 1) + weight * 0, noise.part(0, 1, 2) * gain * gain], 0) + 0.3
    broad = blurred(energies, 3.0)
    logs = log(graph.concat([energies, broad, noises], 0)) / 2 - 0.75
    known = [
        2 * camera.blur / scale - 1,
        np.log1p(camera.noise),
        np.log(101 - (camera.jpeg_quality or 100)) / 3,
        bool(profile.record.get("real_pairs")),
        2 - 2 * min(window.magnification / scale, 1),  # past its own resolution the tele has nothing to say
    ]
    guides = graph.concat([logs, weight, weight * np.reshape(known, (-1, 1, 1, 1))], 0).transpose(1, 0, 2, 3)
    # Where the tele's noise drowns the scene's slopes, the flow follows that noise, and the network cannot tell.
    drowned = noises.part(0, 1, 2) / (broad.part(0, 0, 1) * _DROWNING[scale])
    weight = enlarged(weight / (drowned * drowned + 1), scale)
    return Evidence(graph.concat(fine, 1), graph.concat(coarse, 1), guides, weight, own)


def _refine(warp: Warp, wide: Tensor, own: Tensor, soft_tele: Tensor, camera: Camera) -> None:
    blur, scale = matching_blur(camera), camera.scale
    lacking = np.sqrt(max(blur**2 - (camera.blur / scale) ** 2, 0))
    soft_wide = blurred(wide, lacking) if lacking else wide
    warp.refine(soft_wide, soft_tele, zoom=1, spread=2.0, damping=2)
    warp.borrow(soft_wide, soft_tele)
    # The network has undone much of the wide's aliasing, so its output can be matched more finely still.
    warp.refine(blurred(own, blur * scale, scale // 2), soft_tele, zoom=2, spread=1.6, damping=10)


def _through_lens(sharp: Tensor, camera: Camera) -> Tensor:
    kernel, scale = camera.kernel, camera.scale
    while len(kernel) > scale and np.abs(kernel).sum() - np.abs(kernel[1:-1, 1:-1]).sum() < _FAINTEST_TAP * len(kernel):
        kernel = kernel[1:-1, 1:-1]
    return filtered(sharp, kernel / kernel.sum(), scale)


def _slope_energies(wide: Tensor, seen: Tensor) -> Tensor:
    both, slope = wide.graph.concat([wide, seen], 0), np.array([[-0.5, 0, 0.5]])
    across, down = filtered(both, slope), filtered(both, slope.T)
    return blurred(across * across + down * down, 1.0) + 1
