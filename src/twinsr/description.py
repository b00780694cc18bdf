"""What a model says about itself. The same record travels in weights, in graphs and beside engines."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from twinsr.errors import TwinsrError, first_line

FORMAT_VERSION = 1
METADATA_KEY = "twinsr"

Precision = Literal["fp32", "fp16", "int8"]
Pixels = Literal["uint8", "float32"]


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "Size":
        found = re.fullmatch(r"\s*([0-9]{1,6})\s*[xX\u00d7]\s*([0-9]{1,6})\s*", text)
        if not found or not int(found[1]) or not int(found[2]):
            raise TwinsrError(f"'{text}' is not a size: write WIDTHxHEIGHT, such as 320x180")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def size_of(pixels: np.ndarray) -> Size:
    return Size(pixels.shape[1], pixels.shape[0])


DEFAULT_SIZE = Size(320, 180)


@dataclass(frozen=True)
class Description:
    name: str
    family: str
    config: dict[str, Any]
    """The family's own settings, enough to rebuild the network."""
    scale: int
    views: int
    """2 for a stereo pair, 1 for a single picture."""
    margin: Size
    """Input pixels of context that a tile needs on each side, across and down."""
    local: bool = False
    """Whether nothing beyond the margin affects a pixel, so that tiles are exact."""
    size_multiple: int = 1
    """Frame sides and tile corners must be multiples of this."""
    size: Size | None = None
    """The one size that a graph or engine takes. None where any size runs."""
    pixels: Pixels = "float32"
    """uint8 is 0 to 255, rounded and clipped. float32 is 0 to 1 and not clipped."""
    precision: Precision = "fp32"
    provenance: dict[str, Any] = field(default_factory=dict)
    """Data, credit, recipe and compute."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("left", "right") if self.views == 2 else ("image",)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{name}_sr" for name in self.inputs)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1)

    @classmethod
    def from_json(cls, text: str | bytes | None, source: Path) -> "Description":
        if not text:
            raise TwinsrError(f"{source} has no twinsr description: use a model that twinsr trained or exported")
        try:
            fields = dict(json.loads(text))
            check_format(fields.pop("format_version"), FORMAT_VERSION, source)
            sizes = {key: Size(*map(int, fields[key])) for key in ("margin", "size") if fields[key]}
            described = cls(**{**fields, **sizes})
            if not (1 <= described.scale <= 8 and described.views in (1, 2) and described.size_multiple in (1, 2, 4)):
                raise ValueError("scale, views or size multiple out of range")
        except (ValueError, TypeError, KeyError) as error:
            raise TwinsrError(f"{source} has a damaged description ({first_line(error)}): make it again") from error
        return described


def check_format(found: int, newest_known: int, source: Path) -> None:
    if found > newest_known:
        raise TwinsrError(f"{source} is in format {found}, and this twinsr reads up to {newest_known}: upgrade twinsr")
