"""Training samples. Each is a function of the seed and its number alone, whichever rank or worker makes it."""

import hashlib
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from numpy.random import Generator, default_rng
from torch.utils.data import Dataset

from twinsr.datasets import Scene, find_scenes
from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.files import atomic_write
from twinsr.images import read_size
from twinsr.train.augmentations import flipped_and_shuffled, plain_crop, random_corner, varied_crop
from twinsr.train.degradations import BORDER, degrade
from twinsr.train.evaluation import read_degraded
from twinsr.train.recipe import Data
from twinsr.train.scenes import generate_scene

Sample = tuple[np.ndarray, np.ndarray]

_VALIDATION_CROP = Size(320, 180)
_GENERATED_VALIDATION_SCENES = 4
# Independent random streams.
_SAMPLE, _ORDER, _SCENE, _VALIDATION = range(4)


class Samples(Dataset[Sample]):
    """Pictures are decoded once into `cache` and then mapped from disk, so memory does not grow with the data set."""

    def __init__(self, data: Data, scale: int, views: int, seed: int, cache: Path) -> None:
        self.data, self.scale, self.views, self.seed, self.cache = data, scale, views, seed, cache
        self.patch = Size.parse(data.patch)
        self.crop = Size(*(side * scale + 2 * BORDER for side in self.patch))
        self.scenes, self.held_out = _split(data, scale)
        for scene in self.scenes:
            self._check(scene)

    def __getitem__(self, number: int) -> Sample:
        """(input, truth), each (views, H, W, 3) uint8."""
        random = default_rng((self.seed, _SAMPLE, number))
        if self.data.degradation == "given":
            low, truth = flipped_and_shuffled(self._given_crops(self._scene_for(number), random), random)
            return low[: self.views], truth[: self.views]
        if random.random() < self.data.generated:
            index = int(random.integers(self.data.generated_scenes))
            whole = self._cached(f"generated {index}", lambda: self._generate(default_rng((self.seed, _SCENE, index))))
        else:
            whole = self._padded(self._scene_for(number))
        if self.views == 1:
            whole = whole[random.integers(2)][None]
        crop = (varied_crop if self.data.varied else plain_crop)(whole, self.crop, random)
        low, truth = degrade(self.data.degradation, flipped_and_shuffled([crop], random)[0], self.scale, random)
        edge = BORDER // self.scale
        return low[:, edge:-edge, edge:-edge], truth[:, BORDER:-BORDER, BORDER:-BORDER]

    def validation(self, first: int, stride: int) -> Iterator[Sample]:
        """Every `stride`-th validation scene, cut to its middle, and degraded the same way in every run."""
        for index in range(first, len(self.held_out) or _GENERATED_VALIDATION_SCENES, stride):
            if self.held_out:
                low, truth = read_degraded(self.held_out[index], self.scale, self.data.degradation, index)
            else:
                random = default_rng((0, _VALIDATION, index))
                kind = "bicubic" if self.data.degradation == "given" else self.data.degradation
                low, truth = degrade(kind, self._generate(random), self.scale, random)
            size = Size(min(low.shape[2], _VALIDATION_CROP.width), min(low.shape[1], _VALIDATION_CROP.height))
            corner = (low.shape[1] - size.height) // 2, (low.shape[2] - size.width) // 2
            low, truth = self._aligned_crops(low, truth, corner, size)
            yield low[: self.views], truth[: self.views]

    def fingerprint(self) -> str:
        """Changes when the training scenes do, which a resumed run must not miss."""
        listing = [(scene.name, scene.high[0].stat().st_size) for scene in self.scenes]
        return f"{len(listing)} scenes ({_digest(repr(listing))})"

    def _scene_for(self, number: int) -> Scene:
        epoch, position = divmod(number, len(self.scenes))
        return self.scenes[default_rng((self.seed, _ORDER, epoch)).permutation(len(self.scenes))[position]]

    def _generate(self, random: Generator) -> np.ndarray:
        size = Size(max(480, self.crop.width + 4 * BORDER), max(240, self.crop.height + 4 * BORDER))
        return generate_scene(size, random)

    def _padded(self, scene: Scene) -> np.ndarray:
        edges = ((0, 0), (BORDER, BORDER), (BORDER, BORDER), (0, 0))  # mirrored, as MATLAB's resize sees them
        return self._cached(f"padded {scene.name}", lambda: np.pad(scene.read_truth(self.scale), edges, "symmetric"))

    def _given_crops(self, scene: Scene, random: Generator) -> list[np.ndarray]:
        low = self._cached(f"input {scene.name}", lambda: scene.read(self.scale)[0])
        truth = self._padded(scene)[:, BORDER:, BORDER:]
        return self._aligned_crops(low, truth, random_corner(low, self.patch, random), self.patch)

    def _aligned_crops(
        self, low: np.ndarray, truth: np.ndarray, corner: tuple[int, int], size: Size
    ) -> list[np.ndarray]:
        top, left = corner
        return [
            views[:, top * zoom : (top + size.height) * zoom, left * zoom : (left + size.width) * zoom]
            for views, zoom in ((low, 1), (truth, self.scale))
        ]

    def _cached(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        path = self.cache / f"{_digest(name)}.npy"
        if not path.exists():
            made = make()
            with atomic_write(path) as aside:
                np.save(aside, made)
        return np.asarray(np.load(path, mmap_mode="r"))

    def _check(self, scene: Scene) -> None:
        size, other = map(read_size, scene.high)
        if size != other:
            raise TwinsrError(f"{scene.high[0]} is {size} but {scene.high[1]} is {other}: views must be one size")
        if any(side < wanted * self.scale for side, wanted in zip(size, self.patch, strict=True)):
            raise TwinsrError(
                f"{scene.high[0]} is {size}, under {self.scale} times --patch {self.patch}: lower --patch"
            )
        if self.data.degradation == "given" and not scene.low:
            raise TwinsrError(
                f"{scene.high[0]} has no given input under lr_x{self.scale}/: add it, or use --degradation"
            )


def _split(data: Data, scale: int) -> tuple[list[Scene], list[Scene]]:
    """(training scenes, validation scenes)."""
    scenes = find_scenes(data.data, scale) if data.data else []
    held = [scene for scene in scenes if any(fnmatch(scene.name, pattern) for pattern in data.hold_out)]
    if not held and not data.validation:
        held = scenes[1::20][:16]
    training = [scene for scene in scenes if scene not in held]
    if scenes and not training:
        raise TwinsrError(f"--hold-out leaves nothing of {data.data} to train on: use narrower patterns")
    return training, find_scenes(data.validation, scale) if data.validation else held


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
