"""The front end that both recipes share: the tele, placed on the output's grid to match the wide."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.optics import quantised
from twinsr.resize import rescaling
from twinsr.runtime.dual_lens.camera import Camera, find_jpeg_quality, fit_kernel, fit_noise
from twinsr.runtime.dual_lens.colour import match_colour
from twinsr.runtime.dual_lens.flow import dense_flow, residual_flow
from twinsr.runtime.dual_lens.locating import Placement
from twinsr.runtime.dual_lens.trust import grey_of, local_energy, trust

_BLOCK = 16  # the box begins on JPEG's grid, so that compression can be imitated block for block
_EDGE = 2
_ROUNDS = 3
_SAME_SIZE = 0.06
_LUMA_SHARE_OF_NOISE = 0.45
_LEAST_TRUSTED_PIXELS = 60


class TeleSampler:
    """Reads the tele on the output's grid, over a box of the wide frame."""

    def __init__(self, frame: Size, tele: np.ndarray, placement: Placement, scale: int) -> None:
        self.scale, self.picture, to_tele = scale, tele, placement.to_tele
        factor = scale / placement.magnification
        if abs(factor - 1) > _SAME_SIZE:
            size = [round(side * factor) for side in size_of(tele)]
            self.picture = cv2.resize(tele, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LANCZOS4)
            to_tele = rescaling(size[0] / tele.shape[1], size[1] / tele.shape[0]) @ to_tele
        first, (right, bottom) = placement.bounds(frame, size_of(tele))
        left, top = first // _BLOCK * _BLOCK
        if min(right - left, bottom - top) < _BLOCK:
            raise TwinsrError("the pictures barely overlap: point both cameras at one scene")
        self.box, self.size = np.s_[top:bottom, left:right], Size(int(right - left), int(bottom - top))
        self._from_box = to_tele @ np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])

    def positions(self, flow: np.ndarray | None, zoom: int) -> np.ndarray:
        """Where in `picture` each pixel of the box lies, at `zoom` times the wide's resolution."""
        size = [side * zoom for side in self.size]
        across, down = ((np.arange(side, dtype=np.float32) + 0.5) / zoom - 0.5 for side in size)
        grid = np.dstack(np.meshgrid(across, down, copy=False))
        if flow is not None:
            grid += cv2.resize(flow, size)
        return cv2.perspectiveTransform(grid, self._from_box)

    def read(self, flow: np.ndarray | None) -> np.ndarray:
        """The tele over the box, as floats."""
        picture, positions = self.picture.astype(np.float32), self.positions(flow, self.scale)
        return cv2.remap(picture, positions, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)

    def inside(self, flow: np.ndarray | None) -> np.ndarray:
        """1 for the wide pixels that the tele covers, clear of its edge and of any black border; else 0."""
        positions = self.positions(flow, 1)
        covered = cv2.remap(self._content(), positions, None, cv2.INTER_NEAREST)
        return cv2.erode(covered, np.ones((2 * _EDGE + 1,) * 2)).astype(np.float32)

    def _content(self) -> np.ndarray:
        """Rectifying or stabilising leaves pure black that reaches the picture's edge."""
        black = np.pad(cv2.inRange(self.picture, (0, 0, 0), (0, 0, 0)), 1, constant_values=255)
        cv2.floodFill(black, None, (0, 0), 1)
        return (black[1:-1, 1:-1] != 1).astype(np.uint8)


@dataclass(frozen=True)
class Overlap:
    sampler: TeleSampler
    camera: Camera
    flow: np.ndarray
    wide: np.ndarray
    """The wide frame's box, RGB uint8."""
    tele: np.ndarray
    """The tele over that box on the output's grid, aligned and in the wide's colours, as floats from 0 to 255."""
    blurred: np.ndarray
    """That, through the wide camera's optics."""
    inside: np.ndarray
    trust: np.ndarray
    """0 to 1 for each wide pixel; 0 outside the tele."""

    def picture(self) -> np.ndarray:
        """Side by side: the wide's box, the aligned tele, their difference (x4 about grey), and the trust."""
        shown = self.blurred * self.inside[..., None]
        difference = 128 + 4 * (self.wide - self.blurred) * self.inside[..., None]
        return np.hstack([self.wide, *map(quantised, (shown, difference, np.dstack([255 * self.trust] * 3)))])


def align(wide: np.ndarray, tele: np.ndarray, placement: Placement, scale: int, known: Camera | None = None) -> Overlap:
    """The flow, then the colours, then the camera, unless that is `known`."""
    sampler = TeleSampler(size_of(wide), tele, placement, scale)
    camera = known or replace(Camera.typical(scale), jpeg_quality=find_jpeg_quality(wide))
    target, inside = wide[sampler.box].astype(np.float32), sampler.inside(None)
    _require_agreement(inside)
    blurred = camera.blurred(sampler.read(None))
    seen = grey_of(cv2.transform(blurred, match_colour(blurred, target, inside).matrix))
    flow = dense_flow(grey_of(target), np.where(inside > 0, seen, grey_of(target)))
    for rounds_left in reversed(range(_ROUNDS)):  # each of the three is measured best once the others are known
        inside, sharp, blurred = _matched(sampler, target, flow, camera)
        if not known:
            weight = inside * _fit_weight(grey_of(target - blurred), inside)
            camera = replace(camera, kernel=fit_kernel(grey_of(sharp), grey_of(target), weight, camera))
        if rounds_left:
            flow = flow + residual_flow(grey_of(target), camera.blurred(grey_of(sharp)), inside)
    if not known:
        blurred = camera.blurred(sharp)
        camera = replace(camera, noise=fit_noise(blurred, target, inside > 0, camera))
    trusted = trust(target, blurred, noise_energy(camera, blurred), inside)
    _require_agreement(trusted)
    return Overlap(sampler, camera, flow, wide[sampler.box], sharp, blurred, inside, trusted)


def _matched(
    sampler: TeleSampler, wide: np.ndarray, flow: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An overlap's `inside`, `tele` and `blurred`."""
    inside, sharp = sampler.inside(flow), sampler.read(flow)
    _require_agreement(inside)
    blurred = camera.blurred(sharp)
    colours = match_colour(blurred, wide, inside)
    return inside, colours.apply(sharp), colours.apply(blurred)


def noise_energy(camera: Camera, blurred: np.ndarray) -> np.ndarray:
    """The mismatch in grey that perfect alignment would leave."""
    return local_energy(camera.developed(blurred) - blurred) + _LUMA_SHARE_OF_NOISE * camera.noise**2


def _fit_weight(residual: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Inverse local variance, so that occlusions and misalignments have little say in a fit."""
    energy = cv2.GaussianBlur(residual * residual, (0, 0), 2.5)
    usual = float(np.median(energy[inside > 0])) + 0.05
    return np.square(usual / (usual + energy))


def _require_agreement(weight: np.ndarray) -> None:
    if weight.sum() < _LEAST_TRUSTED_PIXELS:
        raise TwinsrError("the pictures agree in too few places: take both at once, of a still scene, in focus")
