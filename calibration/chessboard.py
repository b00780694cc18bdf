"""Calibrating a stereo camera from pictures of a chessboard."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from twinsr.console import printable
from twinsr.datasets import Scene, find_scenes, read_pair
from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.progress import progress_hidden
from twinsr.runtime.rigs.stated import Lens
from twinsr.runtime.rigs.stereo_rig import Optics, StereoRig, camera_matrix

log = logging.getLogger(__name__)

_FEWEST_PAIRS, _MOST_PAIRS = 4, 60
_SEARCH_SIDE = 1280
_PAIRS_COUNTED, _USUAL_BOARD = 8, Size(9, 6)
_LARGEST_VERTICAL_ERROR = 0.002  # of the frame's height, and at least a pixel
_FISHEYE_ADVANTAGE = 0.85
"""Both models fit an ordinary lens, and more programs read the pinhole's. So a fisheye must leave this much error."""
_FISHEYE_FOCALS = (0.32, 0.5, 0.8)
"""First guesses, as parts of the frame's longer side. The fit diverges from one that is far out."""


@dataclass(frozen=True)
class Errors:
    pairs: int
    board: str
    lens: Lens
    reprojection_rms_px: float
    mean_vertical_px: float
    """Between the rows of one corner in the two rectified views."""


class _Fit(NamedTuple):
    rms: float
    rig: StereoRig


def calibrate_rig(
    folder: Path, board: Size | None, square: float, lens: Lens | None = None
) -> tuple[StereoRig, Errors]:
    """`board` counts inner corners. It and `lens` are found from the pictures if they are None."""
    size, board, corners = _find_corners(folder, board)
    rms, rig = _solve(corners, board, square, size, lens)
    errors = _vertical_errors(rig, corners)
    # A board that moved between the two exposures spoils every matrix, so such pairs go and the rest are solved again.
    limit = max(3 * float(np.median(list(errors.values()))), 0.5)
    spoilt = [name for name, error in errors.items() if error > limit]
    if spoilt and len(corners) - len(spoilt) >= _FEWEST_PAIRS:
        log.warning("left out, since their views disagree: %s", printable(", ".join(spoilt)))
        corners = {name: pair for name, pair in corners.items() if name not in spoilt}
        rms, rig = _solve(corners, board, square, size, lens)
    vertical = float(np.mean(list(_vertical_errors(rig, corners).values())))
    if not vertical < max(_LARGEST_VERTICAL_ERROR * size.height, 1):
        raise TwinsrError(
            f"rows still differ by {vertical:.1f} px: take both views at once, with the board at varied tilts"
        )
    if rig.baseline <= 0:
        raise TwinsrError("the camera named left is not to the left of the other: swap the names")
    lens = "fisheye" if rig.left.fisheye else "pinhole"
    return rig, Errors(len(corners), str(board), lens, round(rms, 4), round(vertical, 4))


def _find_corners(folder: Path, board: Size | None) -> tuple[Size, Size, dict[str, np.ndarray]]:
    scenes = find_scenes(folder, 1)
    scenes = scenes[:: -(-len(scenes) // _MOST_PAIRS)]
    board = board or _count_corners(scenes[:: -(-len(scenes) // _PAIRS_COUNTED)])
    corners, sizes = {}, set()
    for scene in tqdm(scenes, "chessboards", leave=False, disable=progress_hidden()):
        views = read_pair(scene.high)
        sizes.add(size_of(views[0]))
        left, right = (_grid(view, board) for view in views)
        if left is not None and right is not None:
            corners[scene.name] = np.stack([left, _turned_like(right, left)]).reshape(2, -1, 2)
    if len(sizes) > 1:
        raise TwinsrError(f"{folder} holds pictures of {' and '.join(map(str, sizes))}: calibrate at one size")
    if missed := [scene.name for scene in scenes if scene.name not in corners]:
        log.warning("no whole board in both views of: %s", printable(", ".join(missed)))
    if len(corners) < _FEWEST_PAIRS:
        raise TwinsrError(
            f"a whole chessboard shows in {len(corners)} pairs, and {_FEWEST_PAIRS} are needed: take more, and check "
            "that --board counts inner corners"
        )
    return sizes.pop(), board, corners


def _count_corners(scenes: list[Scene]) -> Size:
    """In any one picture the search may lose a row or add one, so the pictures vote."""
    votes: Counter[Size] = Counter()
    for view in (view for scene in scenes for view in read_pair(scene.high)):
        found, _, cells = cv2.findChessboardCornersSBWithMeta(_searched(view)[0], (3, 3), cv2.CALIB_CB_LARGER)
        if found:
            votes[Size(max(cells.shape), min(cells.shape))] += 1
    return max(votes, key=votes.__getitem__, default=_USUAL_BOARD)


def _grid(picture: np.ndarray, board: Size) -> np.ndarray | None:
    """(rows, columns, 2)."""
    small, step = _searched(picture)
    found, points = cv2.findChessboardCorners(small, board)
    if not found:
        found, points = cv2.findChessboardCornersSB(small, board, flags=cv2.CALIB_CB_EXHAUSTIVE)
    if not found:
        return None
    grid = ((points + 0.5) * step - 0.5).reshape(board.height, board.width, 2)
    # The refining window must not reach the next corner.
    reach = max(round(0.3 * min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))), 2)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return cv2.cornerSubPix(grey, grid.reshape(-1, 1, 2), (reach, reach), (-1, -1), criteria).reshape(grid.shape)


def _searched(picture: np.ndarray) -> tuple[np.ndarray, int]:
    """A grey copy small enough to search quickly, and how many times smaller it is."""
    grey, step = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), -(-max(picture.shape) // _SEARCH_SIDE)
    return cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), step


def _turned_like(grid: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A board looks the same half a turn round, so each view may number its corners from a different end."""
    turns = [turned for n in range(4) if (turned := np.rot90(grid, n)).shape == other.shape]
    return max(turns, key=lambda turned: (turned[-1, -1] - turned[0, 0]) @ (other[-1, -1] - other[0, 0]))


def _solve(corners: dict[str, np.ndarray], board: Size, square: float, size: Size, lens: Lens | None) -> _Fit:
    down, across = np.indices(board[::-1]).reshape(2, -1)
    places = [np.column_stack([across * square, down * square, 0 * down]).astype(np.float32)] * len(corners)
    seen = [[np.ascontiguousarray(pair[side]) for pair in corners.values()] for side in (0, 1)]
    fits = []
    for name, fit in (("pinhole", _fit_pinhole), ("fisheye", _fit_fisheye)):
        if lens in (name, None):
            with suppress(cv2.error):
                fits.append(fit(places, seen, size))
    fits = [fit for fit in fits if np.isfinite(fit.rms)]
    if not fits:
        raise TwinsrError("the boards' poses do not fix the cameras: photograph it at more varied tilts")
    return min(fits, key=lambda fit: fit.rms / _FISHEYE_ADVANTAGE if fit.rig.left.fisheye else fit.rms)


def _fit_pinhole(places: list[np.ndarray], seen: list[list[np.ndarray]], size: Size) -> _Fit:
    left, right = (cv2.calibrateCamera(places, side, size, None, None)[1:3] for side in seen)
    found = cv2.stereoCalibrate(places, seen[0], seen[1], *left, *right, size, flags=cv2.CALIB_USE_INTRINSIC_GUESS)
    return _Fit(found[0], StereoRig.from_pose([found[1:3], found[3:5]], found[5], found[6], size))


def _fit_fisheye(places: list[np.ndarray], seen: list[list[np.ndarray]], size: Size) -> _Fit:
    places, *seen = ([points[None].astype(float) for points in boards] for boards in (places, *seen))
    flags = cv2.fisheye.CALIB_USE_INTRINSIC_GUESS | cv2.fisheye.CALIB_RECOMPUTE_EXTRINSIC | cv2.fisheye.CALIB_FIX_SKEW
    left, right = (_fit_one_fisheye(places, side, size, flags) for side in seen)
    found = cv2.fisheye.stereoCalibrate(places, seen[0], seen[1], *left, *right, size, flags=flags)
    optics = [Optics(matrix, distortion.ravel(), fisheye=True) for matrix, distortion in (found[1:3], found[3:5])]
    return _Fit(found[0], StereoRig.from_pose(optics, found[5], found[6], size))


def _fit_one_fisheye(
    places: list[np.ndarray], seen: list[np.ndarray], size: Size, flags: int
) -> tuple[np.ndarray, np.ndarray]:
    """Its matrix and distortion."""
    fits = []
    for focal in np.multiply(_FISHEYE_FOCALS, max(size)):
        guess = camera_matrix(focal, focal, size.width / 2, size.height / 2)
        with suppress(cv2.error):
            fits.append(cv2.fisheye.calibrate(places, seen, size, guess, np.zeros(4), flags=flags))
    if not fits:
        raise cv2.error("no first guess converged")
    return min(fits, key=lambda fit: np.nan_to_num(fit[0], nan=np.inf))[1:3]


def _vertical_errors(rig: StereoRig, corners: dict[str, np.ndarray]) -> dict[str, float]:
    return {
        name: float(np.abs(rig.left.rectify_points(left) - rig.right.rectify_points(right))[:, 1].mean())
        for name, (left, right) in corners.items()
    }
