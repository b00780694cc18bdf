"""Bringing the tele's detail into the enlarged frame, as far as it can be believed.

Only luma changes, and no block's mean, so neither colour nor shading can show at the tele's edge. The two gates are
logistic in the logarithms of local energies. Their coefficients were fitted, by PSNR, to clean and noisy cases made
from the training pairs.
"""

import numpy as np

from twinsr.description import Size
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.graphs import cosines
from twinsr.runtime.dual_lens.graphs.frames import FrameType, GraphFrame
from twinsr.runtime.dual_lens.graphs.maps import at_least, blurred, enlarged, filtered, log, map_type
from twinsr.runtime.dual_lens.graphs.reading import luma_types, matching_blur
from twinsr.runtime.dual_lens.graphs.stage import StageGraph
from twinsr.runtime.dual_lens.graphs.warping import Warp
from twinsr.runtime.dual_lens.profile import Profile
from twinsr.runtime.dual_lens.tracking import Window
from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.spec import Region, TensorType

MARGIN = 24  # wide pixels of context that a tile needs

_TELE_NOISE_MARGIN, _TELE_NOISE_AGAINST_SLOPE = 1.5, 0.3
_MOST_MISMATCH = 0.3  # as a share of the slope's energy
_LEAST_SHARPNESS = 0.75  # the tele's detail, as a share of the enlarged frame's
_EDGE, _USUAL_MISMATCH, _MOST_FORGIVEN = 20.0, 0.03, 0.2
_FAINTEST_TAP = 2e-4

# Terms share a gate with their neighbours in frequency. A block's mean is in no band.
_RANGES = np.array([0, 1, 2, 2, 3, 3, 4, 4])
_MEMBERS = np.eye(25)[_RANGES[cosines.DOWN] * 5 + _RANGES[cosines.ACROSS], 1:]
_BAND_MEANS = (_MEMBERS / _MEMBERS.sum(0)).T


def fusion_graph(kind: FrameType, box: Region, tele: Size, window: Window, profile: Profile) -> StageGraph:
    """From 'enlarged', what `luma_graph` left and a `Track`, to 'fused'. `box` is the part of `kind` to change."""
    graph, camera, scale, step = Builder(), profile.camera, profile.camera.scale, window.step
    size = Size(box.width // scale, box.height // scale)
    frame = GraphFrame(graph, "enlarged", kind)
    own, wide, fields = frame.luma(box), Tensor(graph, "luma"), enlarged(Tensor(graph, "fields"), step)
    gain, weight = fields.part(0, 2, 3), fields.part(0, 3, 4)
    warp = Warp(Tensor(graph, "affine"), fields.part(0, 0, 2), gain, weight, size, 1 - window.soft_step / min(tele))
    _refine(warp, wide, own, Tensor(graph, "soft_tele"), camera)
    sharp = warp.read(Tensor(graph, "sharp_tele"), scale)

    wide_noise = Tensor(graph, "noise").part(0, 0, 1)
    tele_noise = Tensor(graph, "noise").part(0, 1, 2) * gain * gain
    seen = _through_lens(sharp, camera)
    noise = wide_noise + tele_noise * np.square(camera.kernel).sum() + 0.05
    residual = warp.without_shading(wide - seen)
    slopes, unexplained = _slope_energies(wide, seen), at_least(blurred(residual * residual, 0.6) - noise, 0)
    if profile.record.get("real_pairs"):
        unexplained = unexplained * _counted_share(unexplained, slopes.part(0, 0, 1), weight)
    mismatch = unexplained + noise * 0.3 + 0.05

    output_size, block_noise = Size(box.width, box.height), _by_block(tele_noise, size, scale)
    tele_terms, own_terms = (cosines.to_terms(each, output_size) for each in (sharp, own))
    terms = tele_terms - own_terms
    gates = _band_gates(terms, _by_block(mismatch, size, scale), wide_noise, block_noise, camera)
    gates = gates * _in_focus(tele_terms, own_terms, wide_noise, scale)
    # Past its own resolution the tele has nothing to say.
    resolved = np.clip((8 * window.magnification / scale - np.maximum(cosines.DOWN, cosines.ACROSS)) / 2 + 0.5, 0, 1)
    detail = cosines.from_terms(terms * cosines.mixed(gates, _MEMBERS * resolved[:, None]), output_size)
    detail = detail * enlarged(weight * _pixel_gate(slopes, mismatch, noise, wide_noise, tele_noise), scale)

    inputs = frame.inputs | luma_types(tele, window, scale)
    inputs |= {
        "luma": map_type(size),
        "fields": map_type(Size(size.width // step, size.height // step), 4),
        "affine": TensorType(np.dtype(np.float32), (2, 3)),
    }
    right, bottom = kind.size.width - box.x - box.width, kind.size.height - box.y - box.height
    frame.write_changed([detail.op("Pad", [0, 0, box.y, box.x, 0, 0, bottom, right])], "fused", count=1)
    return StageGraph("fusion", kind.size, graph, inputs, {"fused": kind.tensor})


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


def _by_block(maps: Tensor, size: Size, scale: int) -> Tensor:
    """From the wide's grid to that of `cosines.to_terms`."""
    step = cosines.STEP // scale
    mean = np.full((1, 1, 2 * step, 2 * step), 1 / (2 * step) ** 2, np.float32)
    padded = maps.op(
        "Pad", [0, 0, step, step, 0, 0, step + -size.height % step, step + -size.width % step], mode="edge"
    )
    return padded.op("Conv", mean, strides=[step] * 2)


def _band_gates(terms: Tensor, mismatch: Tensor, wide_noise: Tensor, tele_noise: Tensor, camera: Camera) -> Tensor:
    """How much of the tele to take, for each band of each block. `terms` are of the tele less the enlarged frame."""
    energy = terms * terms
    own, around = (cosines.mixed(energy, _BAND_MEANS @ each) for each in (np.eye(64), cosines.neighbours(1.2)))
    lost = (_BAND_MEANS @ _lost_by(camera))[:, None, None]
    of_block = log(wide_noise + 0.3) * 0.5 - log(mismatch) * 0.8 - 0.8
    standing_out = (own + 0.3) / (around + 0.3)
    odds = log(standing_out * standing_out * (own + 0.3)) * 0.26 + of_block + 3.86 * lost
    return odds.op("Sigmoid") * at_least(1 - tele_noise * _TELE_NOISE_MARGIN / (around + 1e-3), 0)


def _lost_by(camera: Camera) -> np.ndarray:
    """For each term, the share of a usual scene that no linear filter could recover from the wide frame."""
    scale = camera.scale
    power = cosines.scene_power(camera.kernel, 32, 2) / scale**2
    return cosines.by_term(1 - power / (np.tile(cosines.aliased(power, scale), (scale, scale)) + 0.1))


def _slope_energies(wide: Tensor, seen: Tensor) -> Tensor:
    both, slope = wide.graph.concat([wide, seen], 0), np.array([[-0.5, 0, 0.5]])
    across, down = filtered(both, slope), filtered(both, slope.T)
    return blurred(across * across + down * down, 1.0) + 1


def _counted_share(mismatch: Tensor, slope: Tensor, weight: Tensor) -> Tensor:
    """A phone's cameras differ in their processing everywhere. What even the best-aligned edges show is forgiven."""
    edges = weight * (slope / _EDGE - 1).clip(0, 1)
    agreement = (edges / (mismatch / slope + _USUAL_MISMATCH / 4)).op("ReduceSum") / (edges.op("ReduceSum") + 1)
    share = (agreement * _USUAL_MISMATCH).clip(_MOST_FORGIVEN, 1)
    return share * share


def _pixel_gate(slopes: Tensor, mismatch: Tensor, noise: Tensor, wide_noise: Tensor, tele_noise: Tensor) -> Tensor:
    """Low where the scene moved or was hidden, since the mismatch is then large for the slope."""
    wide_slope, seen_slope = slopes.part(0, 0, 1), slopes.part(0, 1, 2)
    aligned = (log(wide_slope + wide_noise) * 0.93 - log(mismatch) * 1.41 - 0.08).op("Sigmoid")
    # Over a wider window: is it the same thing at all, and could its detail stand out from the tele's noise?
    means = blurred(slopes.graph.concat([wide_slope.op("Min", seen_slope), mismatch - noise * 0.3], 0), 2.5)
    slope_energy, mismatch = means.part(0, 0, 1), means.part(0, 1, 2)
    same = (2 - mismatch / (slope_energy + noise) / _MOST_MISMATCH).clip(0, 1)
    return aligned * same * slope_energy / (slope_energy + tele_noise * _TELE_NOISE_AGAINST_SLOPE)


def _in_focus(tele_terms: Tensor, own_terms: Tensor, wide_noise: Tensor, scale: int) -> Tensor:
    """For each block: 0 where the tele is softer than what the network made of the wide frame."""
    fine = (cosines.RADIUS * scale >= 5)[None].astype(float)
    energies = [cosines.mixed(each * each, fine) for each in (tele_terms, own_terms)]
    around = blurred(tele_terms.graph.concat(energies, 0), scale) + 1
    return (((around.part(0, 0, 1) + wide_noise * 20) / around.part(0, 1, 2) - _LEAST_SHARPNESS) * 5).clip(0, 1)
