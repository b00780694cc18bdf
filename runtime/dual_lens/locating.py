"""Where the tele picture lies in the wide one, and how much larger it shows it, from the pictures alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.resize import rescaling

LEAST_MAGNIFICATION, MOST_MAGNIFICATION = 1.4, 5.0
_SLACK = 1.1
_SMALLEST_SIDE = 48
_SMALLEST_OVERLAP = 20
_FEATURE_SIDE, _TEMPLATE_SIDE = 1200, 256
_FEWEST_MATCHES = 12
_LEAST_CONTRAST = 1.0
_LEAST_CORRELATION = 0.85
_PARALLAX_ROOM = 0.04


@dataclass(frozen=True)
class Placement:
    to_tele: np.ndarray
    """The homography from wide pixels to tele pixels."""
    magnification: float
    """Tele pixels for each wide pixel. Under 1, the pictures were given the wrong way round."""

    def swapped(self) -> "Placement":
        return Placement(np.linalg.inv(self.to_tele), 1 / self.magnification)

    def bounds(self, wide: Size, tele: Size) -> tuple[np.ndarray, np.ndarray]:
        """The (left, top) and (right, bottom) of the wide pixels that the tele may show, with room for parallax."""
        corners = np.array([[(0, 0), (tele.width, 0), (0, tele.height), tele]], float)
        corners = cv2.perspectiveTransform(corners, np.linalg.inv(self.to_tele))[0]
        room = _PARALLAX_ROOM * np.ptp(corners, axis=0)
        return (corners.min(0) - room).clip(0, wide).astype(int), (corners.max(0) + room).clip(0, wide).astype(int)


def locate(wide: np.ndarray, tele: np.ndarray) -> Placement:
    """Both are RGB uint8, in either order."""
    greys = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (wide, tele)]
    for name, grey in zip(("wide", "tele"), greys, strict=True):
        if min(grey.shape) < _SMALLEST_SIDE:
            raise TwinsrError(f"the {name} picture is {size_of(grey)}: each side needs {_SMALLEST_SIDE} pixels or more")
        small = cv2.GaussianBlur(_reduced(grey, _TEMPLATE_SIDE / max(grey.shape))[0].astype(np.float32), (0, 0), 2)
        if (small - cv2.GaussianBlur(small, (0, 0), 12)).std() < _LEAST_CONTRAST:
            raise TwinsrError(
                f"the {name} picture is featureless, so it cannot be matched: photograph a detailed scene"
            )
    found = _by_features(*greys) or _by_template(*greys)
    if found is None and (reverse := _by_template(*greys[::-1])):
        found = reverse.swapped()
    if found is None:
        raise TwinsrError("the pictures show nothing in common: give a wide and a tele photo of one scene")
    ratio = max(found.magnification, 1 / found.magnification)
    if not LEAST_MAGNIFICATION / _SLACK <= ratio <= MOST_MAGNIFICATION * _SLACK:
        raise TwinsrError(
            f"one picture shows the scene {ratio:.2f} times as large as the other, and dual lens needs "
            f"{LEAST_MAGNIFICATION} to {MOST_MAGNIFICATION:.0f}: use the originals, or twinsr stereo for equal views"
        )
    if min(greys[found.magnification > 1].shape) / ratio < _SMALLEST_OVERLAP:
        raise TwinsrError(f"the overlap is under {_SMALLEST_OVERLAP} wide pixels across: use larger pictures")
    return found


def _reduced(picture: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """The picture, no larger than it was, and the homography to it."""
    width, height = (max(1, round(side * min(factor, 1))) for side in size_of(picture))
    reduced = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return reduced, rescaling(width / picture.shape[1], height / picture.shape[0])


def _by_features(wide: np.ndarray, tele: np.ndarray) -> Placement | None:
    sift = cv2.SIFT.create(4000, contrastThreshold=0.015, enable_precise_upscale=True)
    (small_wide, to_small_wide), (small_tele, to_small_tele) = (
        _reduced(grey, _FEATURE_SIDE / max(grey.shape)) for grey in (wide, tele)
    )
    (wide_points, wide_codes), (tele_points, tele_codes) = (
        sift.detectAndCompute(cv2.normalize(small, small.copy(), 0, 255, cv2.NORM_MINMAX), None)
        for small in (small_wide, small_tele)
    )
    if min(len(wide_points), len(tele_points)) < _FEWEST_MATCHES:
        return None
    candidates = cv2.BFMatcher().knnMatch(wide_codes, tele_codes, 2)
    # One match for each tele point: many matches on one point would agree on a transform that shrinks to nothing.
    matches = {
        tele_points[best.trainIdx].pt: best for best, second in candidates if best.distance < 0.8 * second.distance
    }
    if len(matches) < _FEWEST_MATCHES:
        return None
    target = np.array(list(matches), np.float32)
    source = np.array([wide_points[match.queryIdx].pt for match in matches.values()], np.float32)
    # The tolerance is loose, since parallax moves near things by many pixels.
    tolerance = 0.02 * max(small_tele.shape)
    similarity, inliers = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=tolerance)
    if similarity is None or inliers.sum() < max(_FEWEST_MATCHES, 0.15 * len(matches)):
        return None
    rigid = np.vstack([similarity, (0, 0, 1)])
    transform = rigid
    # A homography is taken only where it fits most of the scene closely; otherwise it would bend to one plane.
    homography, close = cv2.findHomography(source, target, cv2.RANSAC, 2.0)
    if homography is not None and close.sum() >= max(4 * _FEWEST_MATCHES, 0.7 * inliers.sum()):
        seen = cv2.boxPoints(cv2.minAreaRect(source[inliers.ravel() > 0]))[None]
        if (
            np.abs(cv2.perspectiveTransform(seen, homography) - cv2.perspectiveTransform(seen, rigid)).max()
            < 2 * tolerance
        ):
            transform = homography
    full_rigid, full = (np.linalg.inv(to_small_tele) @ each @ to_small_wide for each in (rigid, transform))
    return Placement(full, _magnification(full_rigid))


def _by_template(wide: np.ndarray, tele: np.ndarray) -> Placement | None:
    """For scenes with edges but few corners: try the whole tele picture at each size and place."""
    small_wide, to_small_wide = _reduced(wide, _TEMPLATE_SIDE / max(wide.shape))
    tele, to_tele = _reduced(tele, 2 * _TEMPLATE_SIDE / max(tele.shape))
    searched = _band_passed(small_wide)
    best, transform = _LEAST_CORRELATION - 0.25, None
    for magnification in np.geomspace(LEAST_MAGNIFICATION / _SLACK, MOST_MAGNIFICATION * _SLACK, 60):
        piece, to_piece = _reduced(tele, to_small_wide[0, 0] / magnification / to_tele[0, 0])
        if min(piece.shape) < _SMALLEST_OVERLAP or np.any(np.greater(piece.shape, searched.shape)):
            continue
        _, correlation, _, corner = cv2.minMaxLoc(
            cv2.matchTemplate(searched, _band_passed(piece), cv2.TM_CCOEFF_NORMED)
        )
        if correlation > best:
            placed = np.array([[1, 0, corner[0]], [0, 1, corner[1]], [0, 0, 1]]) @ to_piece
            best, transform = correlation, np.linalg.inv(to_small_wide) @ placed
    if transform is None:
        return None
    # Refine at twice the size, where a true match also stands out further from a chance one.
    larger_wide, to_larger = _reduced(wide, 2 * to_small_wide[0, 0])
    piece, to_piece = _reduced(tele, (to_larger @ transform)[0, 0])
    start = (to_larger @ transform @ np.linalg.inv(to_piece))[:2].astype(np.float32)
    try:
        correlation, affine = cv2.findTransformECC(
            _band_passed(piece), _band_passed(larger_wide), start, cv2.MOTION_AFFINE
        )
    except cv2.error:  # it did not converge
        return None
    full = np.linalg.inv(to_piece @ to_tele) @ np.linalg.inv(np.vstack([affine, (0, 0, 1)])) @ to_larger
    return Placement(full, _magnification(full)) if correlation > _LEAST_CORRELATION else None


def _band_passed(grey: np.ndarray) -> np.ndarray:
    levels = grey.astype(np.float32)
    return cv2.GaussianBlur(levels, (0, 0), 1) - cv2.GaussianBlur(levels, (0, 0), 4)


def _magnification(affine: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(affine[:2, :2]))))
