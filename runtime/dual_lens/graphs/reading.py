"""The graphs that read frames: for fusion, and for a search."""

import math

import numpy as np

from twinsr.description import Size
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.graphs.frames import LEVELS_TYPE, FrameType, GraphFrame
from twinsr.runtime.dual_lens.graphs.maps import blurred, filtered, interpolated, map_type
from twinsr.runtime.dual_lens.graphs.noise import flat_energies, noise_variances, worst_variance
from twinsr.runtime.dual_lens.graphs.stage import StageGraph
from twinsr.runtime.dual_lens.tracking import Window
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.spec import Region, TensorType

_OVERSAMPLED = 1.6  # tele pixels for each output pixel, from which a bilinear read is fine as it is
_LEAST_MATCHING_BLUR = 0.4  # in wide pixels


def rgb_graph(kind: FrameType) -> StageGraph:
    """From 'frame' to 'rgb'."""
    graph = Builder()
    frame = GraphFrame(graph, "frame", kind)
    frame.write_rgb("rgb")
    return StageGraph(
        "to RGB", kind.size, graph, frame.inputs, {"rgb": FrameType(PixelFormat.usual(), kind.size).tensor}
    )


def matching_blur(camera: Camera) -> float:
    """The sigma, in wide pixels, that both pictures have when they are matched."""
    return max(camera.blur / camera.scale, _LEAST_MATCHING_BLUR)


def luma_types(tele: Size, window: Window, scale: int) -> dict[str, TensorType]:
    """What `luma_graph` leaves for fusion, but for the wide's luma."""
    zoom = _zoom(window.magnification / scale)
    return {
        "sharp_tele": map_type(Size(tele.width * zoom, tele.height * zoom)),
        "soft_tele": map_type(Size(*(side // window.soft_step for side in tele))),
        "noise": map_type(Size(1, 1), 2),
    }


def luma_graph(wide: FrameType, box: Region, tele: FrameType, window: Window, camera: Camera) -> StageGraph:
    """From 'wide' and 'tele' to the small pictures that are tracked, and to all that fusion needs of the frames."""
    graph, magnification, step = Builder(), window.magnification, window.step
    frames = GraphFrame(graph, "wide", wide), GraphFrame(graph, "tele", tele)
    tele_size = window.used(tele.size)
    wide_luma, tele_luma = frames[0].luma(box).named("luma"), frames[1].luma(Region(0, 0, *tele_size))
    frames[0].levels.named("enlarged_levels")

    _for_bilinear_reading(tele_luma, magnification / camera.scale).named("sharp_tele")
    soft = blurred(tele_luma, matching_blur(camera) * magnification, window.soft_step).named("soft_tele")
    spread = math.sqrt((step**2 - 1) / 12) * magnification / window.soft_step  # of the mean of `step` wide pixels
    (blurred(soft, spread, step) if step > 1 else soft).named("small_tele")
    filtered(wide_luma, np.full((step, step), 1 / step**2), step).named("small_wide")

    wide_noise = noise_variances(flat_energies(wide_luma, window.size), camera.kernel, camera.scale)
    tele_noise = worst_variance(tele_luma, tele_size) * (camera.scale / magnification) ** 2  # on the output's grid
    graph.concat([wide_noise.op("ReduceMax", [1]), tele_noise], 0).named("noise")

    outputs = luma_types(tele_size, window, camera.scale) | {
        "luma": map_type(window.size),
        "enlarged_levels": LEVELS_TYPE,
        "small_wide": map_type(Size(*(side // step for side in window.size))),
        "small_tele": map_type(Size(*(side // (window.soft_step * step) for side in tele_size))),
    }
    return StageGraph("luma", wide.size, graph, frames[0].inputs | frames[1].inputs, outputs)


def _zoom(density: float) -> int:
    return 1 if density >= _OVERSAMPLED else 2


def _for_bilinear_reading(luma: Tensor, density: float) -> Tensor:
    """Oversampled, with nothing that the output's grid cannot hold. A bilinear read of that beats a bicubic one.

    `density` is the tele's pixels for each output pixel.
    """
    zoom, reach = _zoom(density), math.ceil(4 * max(density, 1))
    frequencies, highest = np.linspace(-0.5, 0.5, 101), 0.5 / max(density, 1)
    wanted = np.clip((highest - np.abs(frequencies)) / (0.3 * highest) + 0.5, 0, 1) / np.sinc(frequencies / zoom) ** 2
    importance = 1 / (np.abs(frequencies) + 0.02)
    phases = []
    for shift in (np.arange(zoom) + 0.5) / zoom - 0.5:
        waves = np.exp(2j * np.pi * frequencies[:, None] * (np.arange(-reach, reach + 1) - shift))
        taps = np.linalg.lstsq(waves * importance[:, None], wanted * importance, rcond=None)[0].real
        phases.append(taps / taps.sum())
    return interpolated(luma, np.array(phases))
