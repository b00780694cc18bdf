"""A run's pictures, decoded once into one file and then mapped, so that no memory grows with the data set."""

import fcntl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from twinsr.description import Size, size_of
from twinsr.files import atomic_write
from twinsr.host import usable_cores
from twinsr.train.data.sources import Source, Sources

CELLS = 16
"""Each picture has a CELLS x CELLS map of its detail and of its disparity."""
_ZOOMS = (1.0, 0.75, 0.5)
_THUMBNAIL = Size(192, 128)
_DISPARITIES = np.arange(-8, 72)
"""In the thumbnail's pixels."""


class Entry(NamedTuple):
    """One source at one zoom."""

    views: np.ndarray
    weight: float
    """Its chance among those of its kind."""
    detail: np.ndarray
    disparity: np.ndarray
    """In pixels."""


class Store:
    def __init__(self, sources: Sources, folder: Path) -> None:
        pixels, index = folder / "pictures.bin", folder / "pictures.npz"
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "pictures.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # one rank of a node decodes, and the others find it done
            if not (index.exists() and pixels.exists()):
                _pack(sources, pixels, index)
        mapped, start = np.asarray(np.memmap(pixels, np.uint8, "r")), 0
        self.entries: dict[str, list[Entry]] = {}
        with np.load(index) as table:
            columns = [table[name] for name in ("kind", "shape", "weight", "detail", "disparity")]
        for kind, shape, *rest in zip(*columns, strict=True):
            views = mapped[start : start + shape.prod()].reshape(shape)
            self.entries.setdefault(str(kind), []).append(Entry(views, *rest))
            start += views.size


def _pack(sources: Sources, pixels: Path, index: Path) -> None:
    listed, cores, rows = sources.for_training(), usable_cores(), []
    with atomic_write(index) as index_aside, atomic_write(pixels) as aside, aside.open("wb") as file:
        with ThreadPoolExecutor(cores) as pool:
            for start in range(0, len(listed), cores):  # no more decoded at once than there are cores
                part = listed[start : start + cores]
                for source, entries in zip(part, pool.map(lambda one: _entries(one, sources), part), strict=True):
                    for views, *rest in entries:
                        file.write(np.ascontiguousarray(views).data)
                        rows.append((source.kind, views.shape, *rest))
        kind, shape, weight, detail, disparity = zip(*rows, strict=True)
        np.savez(index_aside, kind=kind, shape=shape, weight=weight, detail=detail, disparity=disparity)


def _entries(source: Source, sources: Sources) -> list[Entry]:
    views = source.read()
    if not sources.data.varied or sources.data.degradation == "given":  # the paper's: any scene, and anywhere in it
        return [Entry(views, 1.0, np.ones(CELLS**2), np.zeros(CELLS**2))]
    size = size_of(views[0])
    disparity = _disparity_map(views) if len(views) == 2 else np.zeros(CELLS**2)
    most = max(sources.crop.width / size.width, sources.crop.height / size.height)
    zooms = [zoom for zoom in _ZOOMS if zoom == 1 or (zoom >= most and source.kind in ("pair", "photo"))]
    entries = []
    for zoom in zooms:
        small = Size(round(size.width * zoom), round(size.height * zoom))
        zoomed = np.stack([cv2.resize(view, small, interpolation=cv2.INTER_AREA) for view in views])
        weight = (size.width * size.height) ** 0.5 * zoom**2 / sum(each**2 for each in zooms)
        entries.append(Entry(zoomed, weight, _detail_map(zoomed[0]), disparity * small.width))
    return entries


def _detail_map(view: np.ndarray) -> np.ndarray:
    """Flat places are still drawn, for they are where noise shows."""
    green = np.ascontiguousarray(view[::2, ::2, 1]).astype(np.float32)
    return _cells(np.abs(green - cv2.blur(green, (3, 3)))).ravel().clip(max=6) + 0.6


def _disparity_map(views: np.ndarray) -> np.ndarray:
    """As a share of the width."""
    small = (cv2.resize(view, _THUMBNAIL, interpolation=cv2.INTER_AREA).mean(2, np.float32) for view in views)
    left, right = ((grey - cv2.blur(grey, (5, 5))).clip(-8, 8) for grey in small)
    costs = [cv2.blur(_cells(np.abs(left - np.roll(right, shift, 1))), (5, 3)) for shift in _DISPARITIES]
    return _DISPARITIES[np.argmin(costs, 0)].ravel() / _THUMBNAIL.width


def _cells(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
