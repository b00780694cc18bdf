"""The scores of a model and of bicubic on each scene of a data set."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from twinsr.files import atomic_write

MODEL, BICUBIC = "model", "bicubic"

Metrics = dict[str, float]


@dataclass
class Scores:
    model: str
    scale: int | None
    """None where each scene has its own."""
    scenes: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    """By scene, then by method."""
    notes: list[str] = field(default_factory=list)
    """What a reader needs in order to compare these figures with others."""

    def means(self) -> dict[str, Metrics]:
        first = next(iter(self.scenes.values()))
        return {
            method: {metric: fmean(scene[method][metric] for scene in self.scenes.values()) for metric in metrics}
            for method, metrics in first.items()
        }

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.model, "scale": self.scale, **self.means(), "notes": self.notes, "scenes": self.scenes}

    def write_csv(self, path: Path) -> None:
        with atomic_write(path) as aside, aside.open("w", newline="", encoding="utf-8", errors="replace") as file:
            rows = csv.writer(file)
            rows.writerow(["scene", "method", *self.means()[BICUBIC]])
            for scene, methods in self.scenes.items():
                for method, metrics in methods.items():
                    names = (scene, self.model if method == MODEL else method)
                    rows.writerow([*map(_as_text, names), *(f"{value:.5f}" for value in metrics.values())])


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
