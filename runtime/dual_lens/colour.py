"""Giving the tele the wide camera's colour and exposure. Only pixels that both cameras saw have a say."""

from dataclasses import dataclass

import cv2
import numpy as np

from twinsr.description import size_of

_CELL = 4
_LOCAL_SPREAD = 3.0  # in cells


@dataclass(frozen=True)
class ColourMatch:
    matrix: np.ndarray
    """3x4, for the whole overlap."""
    gain: np.ndarray
    offset: np.ndarray
    """Both vary slowly over the overlap: phones tone-map each camera locally, and lenses vignette."""

    def apply(self, tele: np.ndarray) -> np.ndarray:
        """To RGB floats that cover the overlap, at any resolution."""
        matched: np.ndarray = cv2.transform(tele, self.matrix)
        matched *= cv2.resize(self.gain, size_of(tele))[..., None]
        matched += cv2.resize(self.offset, size_of(tele))
        return matched


def match_colour(seen: np.ndarray, wide: np.ndarray, weight: np.ndarray) -> ColourMatch:
    """`seen` is the aligned tele at the wide's size. Cells of pixels are compared, so blur matters little."""
    cells = tuple(max(side // _CELL, 1) for side in size_of(wide))
    share = cv2.resize(weight, cells, interpolation=cv2.INTER_AREA)[..., None] + 1e-6
    source, target = (
        cv2.resize(x * weight[..., None], cells, interpolation=cv2.INTER_AREA) / share for x in (seen, wide)
    )
    matrix = np.eye(3, 4)
    for _ in range(3):  # reweighted, so that what only one camera saw drops out
        error = np.square(cv2.transform(source, matrix) - target).mean(2, keepdims=True)
        trusted = share / (1 + error / (4 * np.median(error[share >= share.mean()]) + 1))
        matrix = _affine(source.reshape(-1, 3), target.reshape(-1, 3), trusted.ravel())
    source = cv2.transform(source, matrix)

    def local_mean(values: np.ndarray, spread: float = _LOCAL_SPREAD) -> np.ndarray:
        total, mass = (np.atleast_3d(cv2.GaussianBlur(x, (0, 0), spread)) for x in (values * trusted, trusted))
        return total / (mass + 1e-3)

    source_detail, target_detail = ((x - local_mean(x)).mean(2, keepdims=True) for x in (source, target))
    # The ratio of contrasts, not their regression, which any mismatch would pull towards zero.
    contrasts = [local_mean(detail**2, 2 * _LOCAL_SPREAD) + 50 for detail in (source_detail, target_detail)]
    gain = np.sqrt(contrasts[1] / contrasts[0]).clip(0.6, 1.6)
    return ColourMatch(matrix, gain[..., 0].astype(np.float32), local_mean(target - gain * source).astype(np.float32))


def _affine(source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Least squares, pulled towards one shared gain so that grey scenes have an answer too."""
    means = [np.average(x, 0, weight) for x in (source, target)]
    moments = np.cov(source, target, rowvar=False, aweights=weight, ddof=0)
    gain = np.sqrt((np.trace(moments[3:, 3:]) + 1) / (np.trace(moments[:3, :3]) + 1))
    pull = (10 + 0.005 * np.trace(moments[:3, :3])) * np.eye(3)
    linear = np.linalg.solve(moments[:3, :3] + pull, moments[:3, 3:] + gain * pull).T
    return np.column_stack([linear, means[1] - linear @ means[0]])
