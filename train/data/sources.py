"""Which pictures a run trains on, and which it holds out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import default_rng

from twinsr.datasets import Scene, find_scenes
from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.images import read_rgb, read_size
from twinsr.pairing import pictures_in
from twinsr.resize import crop_to_multiple
from twinsr.train.data.charts import generate_chart, generate_stripes
from twinsr.train.data.filters import REACH
from twinsr.train.data.recordings import Frame, split_in_time, video_scenes
from twinsr.train.data.scenes import generate_scene
from twinsr.train.recipe import Data

Kind = Literal["pair", "scene", "photo", "chart", "stripes"]
"""Real and generated pairs, then real and generated single pictures."""

_CHARTS = 150
_CHART_SHARES: dict[Kind, float] = {"chart": 0.03, "stripes": 0.01}
_CAMERA_CHART_SHARES: dict[Kind, float] = {"chart": 0.03, "stripes": 0.08}
"""A network that undoes blur is slow to learn that a smooth pattern has none."""
_GENERATED_VALIDATION_SCENES = 4
# Independent random streams.
_SCENE, _VALIDATION, _CHART, _STRIPES = 2, 3, 4, 7


@dataclass(frozen=True)
class Source:
    kind: Kind
    read: Callable[[], np.ndarray]
    """(views, H, W, 3) uint8. Given inputs follow as two more views, each pixel repeated to full size."""


class Sources:
    def __init__(self, data: Data, scale: int, seed: int) -> None:
        self.data, self.scale, self.seed = data, scale, seed
        self.patch = Size.parse(data.patch)
        self.crop = Size(*((side + 2 * REACH) * scale for side in self.patch))
        """In full-size pixels, with a border for filters to spoil."""
        self.scenes, self.held_out = _split(data, scale)
        self.photos = _photos_in(data.photos) if data.photos else []
        calibration = data.camera.calibration()
        self._rig_for = cache(calibration.rig_for) if calibration else None
        for scene in self.scenes:
            self._check(scene)

    def shares(self) -> dict[Kind, float]:
        """How the samples are shared among the kinds that are in use."""
        data = self.data
        photos = (data.photo_share if self.scenes else 1.0) if self.photos else 0.0
        real, charts = 1 - data.generated, _CHART_SHARES if data.is_broad else {}
        if data.degradation == "camera":
            charts = _CAMERA_CHART_SHARES
        shares: dict[Kind, float] = {"pair": real * (1 - photos), "scene": data.generated, "photo": real * photos}
        shares = {kind: share * (1 - sum(charts.values())) for kind, share in shares.items()} | charts
        return {kind: share for kind, share in shares.items() if share}

    def for_training(self) -> list[Source]:
        readers: dict[Kind, list[Callable[[], np.ndarray]]] = {
            "pair": [partial(self._read_scene, scene) for scene in self.scenes],
            "scene": [partial(self._generate, (self.seed, _SCENE, n)) for n in range(self.data.generated_scenes)],
            "photo": [partial(_read_photo, path) for path in self.photos],
            "chart": [partial(generate_chart, self.crop, default_rng((self.seed, _CHART, n))) for n in range(_CHARTS)],
            "stripes": [
                partial(generate_stripes, self.crop, default_rng((self.seed, _STRIPES, n))) for n in range(_CHARTS)
            ],
        }
        return [Source(kind, read) for kind in self.shares() for read in readers[kind]]

    @property
    def validation_count(self) -> int:
        return len(self.held_out) or _GENERATED_VALIDATION_SCENES

    def validation_truth(self, index: int) -> np.ndarray:
        """A held-out scene, or with none, a generated pair that no run trains on."""
        if self.held_out:
            return self._read_truth(self.held_out[index])
        return self._generate((0, _VALIDATION, index))

    def check_held_out(self, share: slice) -> None:
        """Decode them now, as the training pictures are, or a bad one would end the run at its first validation."""
        for scene in self.held_out[share]:
            self._read_scene(scene)

    def summary(self) -> str:
        generated = self.data.generated_scenes if self.data.generated else 0
        counts = {"pairs": len(self.scenes), "photographs": len(self.photos), "generated scenes": generated}
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)

    def fingerprint(self) -> str:
        """Changes when the training pictures do, which a resumed run must not miss."""
        scenes = [(scene.name, scene.high[0].stat().st_size) for scene in self.scenes]
        photos = [(path.name, path.stat().st_size) for path in self.photos]
        text = f"{len(scenes)} scenes ({_digest(scenes)})"
        if rig := [(path.name, path.stat().st_size) for path in self.data.camera.rig]:
            text += f", rectified ({_digest(rig)})"
        return f"{text} and {len(photos)} photographs ({_digest(photos)})" if photos else text

    def _read_scene(self, scene: Scene) -> np.ndarray:
        if self.data.degradation != "given":
            return self._read_truth(scene)
        low, truth = scene.read(self.scale)
        return np.concatenate([truth, low.repeat(self.scale, 1).repeat(self.scale, 2)])

    def _read_truth(self, scene: Scene) -> np.ndarray:
        if not self._rig_for:
            return scene.read_truth(self.scale)
        views = scene.read_truth(1)
        rectified = self._rig_for(size_of(views[0])).rectify(list(views))
        return np.stack([crop_to_multiple(view, self.scale) for view in rectified])

    def _generate(self, seed: tuple[int, ...]) -> np.ndarray:
        size = Size(max(480, self.crop.width + 48), max(240, self.crop.height + 48))
        return generate_scene(size, default_rng(seed))

    def _check(self, scene: Scene) -> None:
        size, other = map(size_of, scene.views) if isinstance(scene, Frame) else map(read_size, scene.high)
        if size != other:
            raise TwinsrError(f"{scene.high[0]} is {size} but {scene.high[1]} is {other}: views must be one size")
        if self._rig_for:
            self._rig_for(size)  # refuses a size that was not calibrated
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
    scenes = video_scenes(data) if data.is_video else find_scenes(data.data, scale) if data.data else []
    held = [scene for scene in scenes if any(fnmatch(scene.name, pattern) for pattern in data.hold_out)]
    if not held and not data.validation:
        if data.is_video:
            return split_in_time(scenes)
        held = scenes[1::20][:16]
    training = [scene for scene in scenes if scene not in held]
    if scenes and not training:
        raise TwinsrError(f"--hold-out leaves nothing of {data.data} to train on: use narrower patterns")
    return training, find_scenes(data.validation, scale) if data.validation else held


def _photos_in(folder: Path) -> list[Path]:
    photos = sorted(pictures_in(folder)) if folder.is_dir() else []
    if not photos:
        raise TwinsrError(f"{folder} is not a folder of pictures: give --photos one that is")
    return photos


def _read_photo(path: Path) -> np.ndarray:
    return read_rgb(path)[None]


def _digest(listing: list[tuple[str, int]]) -> str:
    return hashlib.sha256(repr(listing).encode(errors="surrogateescape")).hexdigest()[:16]
