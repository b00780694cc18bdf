"""Dual-lens test cases: read from a folder, or made from stereo pairs as in ZeDuSR's slides."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from twinsr.datasets import find_dual_lens_shots, find_scenes
from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images import Picture, read_rgb, write_pictures
from twinsr.optics import blur_and_sample, centred_taps, gaussian_kernel, jpeg_compressed, quantised
from twinsr.resize import crop_to_multiple

Blur = Literal["ig", "ag", "ig-jpeg"]
_TELE_EDGE = 1 / 8
_JPEG_QUALITY = 75


class Case(NamedTuple):
    name: str
    wide: np.ndarray
    tele: np.ndarray
    truth: np.ndarray

    @property
    def scale(self) -> int:
        return len(self.truth) // len(self.wide)


def stored_cases(folder: Path) -> Iterator[Case]:
    for name, (wide_path, tele_path) in find_dual_lens_shots(folder).items():
        truth_stem = wide_path.stem.lower().replace("wide", "truth")
        truth_path = next(
            (path for path in wide_path.parent.iterdir() if path.stem.lower() == truth_stem != wide_path.stem.lower()),
            None,
        )
        if truth_path is None:
            raise TwinsrError(f"{wide_path} has no truth to score against: put {truth_stem}.png beside it")
        case = Case(name, *map(read_rgb, (wide_path, tele_path, truth_path)))
        if size_of(case.truth) != tuple(side * case.scale for side in size_of(case.wide)):
            raise TwinsrError(f"{truth_path} is {size_of(case.truth)}: it must be 2 or 4 times {size_of(case.wide)}")
        yield case


def made_cases(stereo_folder: Path, blur: Blur, scale: int) -> Iterator[Case]:
    if scale not in (2, 4):
        raise TwinsrError(f"dual-lens cases cannot be x{scale}: use --scale 2 or 4")
    for index, scene in enumerate(find_scenes(stereo_folder, scale)):
        name = f"{scene.name}_{blur.replace('-', '')}_x{scale}"
        yield make_case(name, scene.read_truth(scale), blur, scale, default_rng(index))


def write_cases(cases: Iterable[Case], folder: Path) -> Iterator[Path]:
    for case in cases:
        views = {"wide": case.wide, "tele": case.tele, "truth": case.truth}
        write_pictures({folder / case.name / f"{name}.png": Picture(view) for name, view in views.items()})
        yield folder / case.name


def make_case(name: str, pair: np.ndarray, blur: Blur, scale: int, random: Generator) -> Case:
    """The left view is the truth, and degraded it is the wide. The middle of the right view is the tele."""
    if blur == "ag":
        variances = random.uniform(0.6, 5), random.uniform(0.6, 5)
        kernel = gaussian_kernel(centred_taps(5, scale), variances, random.uniform(0, np.pi))
        kernel *= random.uniform(0.75, 1.25, kernel.shape).astype(np.float32)
    else:
        kernel = gaussian_kernel(centred_taps(10, scale), (random.uniform(0.2, 2),) * 2)
    truth = crop_to_multiple(pair[0], scale)
    wide = quantised(blur_and_sample(truth, kernel / kernel.sum(), scale))
    return Case(name, jpeg_compressed(wide, _JPEG_QUALITY) if blur == "ig-jpeg" else wide, middle_of(pair[1]), truth)


def middle_of(view: np.ndarray) -> np.ndarray:
    """What the tele sees."""
    top, left = (round(side * _TELE_EDGE) for side in view.shape[:2])
    return np.ascontiguousarray(view[top : -top or None, left : -left or None])
