"""The scores of some methods and of bicubic on each scene of a data set."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from twinsr.console import printable, table
from twinsr.files import atomic_write

MODEL, BICUBIC = "model", "bicubic"

Metrics = dict[str, float]


@dataclass
class Scores:
    model: str
    """The name of the method that is kept under `MODEL`. Several methods are each kept under their own."""
    scale: int | None
    """None where each scene has its own."""
    scenes: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    """By scene, then by method."""
    notes: list[str] = field(default_factory=list)
    """What a reader needs in order to compare these figures with others."""
    milliseconds: dict[str, float] = field(default_factory=dict)
    """By method, for those that were timed."""
    blank: list[str] = field(default_factory=list)
    """Scenes that the means leave out."""

    def means(self) -> dict[str, Metrics]:
        counted = [scene for name, scene in self.scenes.items() if name not in self.blank]
        return {
            method: {metric: fmean(scene[method][metric] for scene in counted) for metric in metrics}
            for method, metrics in counted[0].items()
        }

    def rows(self) -> dict[str, Metrics]:
        """Each method's means and time, by its name."""
        rows = self.means()
        for method, milliseconds in self.milliseconds.items():
            rows[method]["ms"] = milliseconds
        return {self._name(method): metrics for method, metrics in rows.items()}

    def summary(self) -> str:
        rows = self.rows()
        columns = list(rows[BICUBIC])
        lines = [("", *columns)]
        for name, metrics in rows.items():
            lines.append((name, *(_cell(metrics, column) for column in columns)))
        title = f"{len(self.scenes) - len(self.blank)} scenes" + (f" at x{self.scale}" if self.scale else "")
        return "\n".join([title, table(lines), *map(printable, self.notes)])

    def to_dict(self) -> dict[str, Any]:
        details = {"methods": self.rows(), "left_out": self.blank, "notes": self.notes, "scenes": self.scenes}
        return self.means() | {"name": self.model, "scale": self.scale} | details

    def write_csv(self, path: Path) -> None:
        with atomic_write(path) as aside, aside.open("w", newline="", encoding="utf-8", errors="replace") as file:
            rows = csv.writer(file)
            rows.writerow(["scene", "method", *self.means()[BICUBIC]])
            for scene, methods in self.scenes.items():
                for method, metrics in methods.items():
                    names = (scene, self._name(method))
                    rows.writerow([*map(_as_text, names), *(f"{value:.5f}" for value in metrics.values())])

    def _name(self, method: str) -> str:
        return self.model if method == MODEL else method


def _cell(metrics: Metrics, column: str) -> str:
    decimals = 1 if column == "ms" else 2 if "psnr" in column else 4
    return f"{metrics[column]:.{decimals}f}" if column in metrics else "-"


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
