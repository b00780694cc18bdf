"""What a model says about itself. The same record travels in weights, in graphs and beside engines."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from twinsr.errors import TwinsrError, first_line

FORMAT_VERSION = 2
METADATA_KEY = "twinsr"

Precision = Literal["fp32", "fp16", "int8"]
Pixels = Literal["uint8", "uint16", "float32"]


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


class StateShape(NamedTuple):
    """What a video model carries between frames: (batch, channels, H / stride, W / stride) floats for each view."""

    channels: int
    stride: int


def size_of(pixels: np.ndarray) -> Size:
    return Size(pixels.shape[1], pixels.shape[0])


DEFAULT_SIZE = Size(320, 180)
MAX_PIXELS = 64_000_000


def check_size(size: Size, what: object) -> None:
    if not 0 < size.width * size.height <= MAX_PIXELS:
        raise TwinsrError(f"{what} is {size}, and a view must have 1 to {MAX_PIXELS:,} pixels: crop or reduce it")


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
    dynamic_size: bool = False
    """Whether the network can be exported as one graph for every size."""
    row_attention: bool = False
    """Whether a pixel attends to the other view's whole row. It then takes something even from an unrelated view."""
    keeps_brightness: bool = False
    """Whether the network holds local brightness by itself, so that the frame path adds no correction."""
    size_multiple: int = 1
    """Frame sides and tile corners must be multiples of this."""
    size: Size | None = None
    """The one size that a graph or engine takes. None where any size runs."""
    pixels: Pixels = "float32"
    """Integers are rounded and clipped. float32 is 0 to 1 and not clipped."""
    precision: Precision = "fp32"
    state: StateShape | None = None
    """None where each frame stands alone."""
    frames: dict[str, Any] | None = None
    """The `FrameSpec` of a graph or engine that takes a camera's frames. None for a bare network."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """Data, credit, recipe and compute."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("left", "right") if self.views == 2 else ("image",)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{name}_sr" for name in self.inputs)

    @property
    def state_inputs(self) -> tuple[str, ...]:
        return tuple(f"{name}_state" for name in self.inputs) if self.state else ()

    @property
    def state_outputs(self) -> tuple[str, ...]:
        return tuple(f"{name}_next_state" for name in self.inputs) if self.state else ()

    @property
    def default_size(self) -> Size:
        """The model's own size, or else about 320x180."""
        return self.size or self.padded(DEFAULT_SIZE)

    def padded(self, size: Size) -> Size:
        """The least size that the network takes and that holds `size`."""
        return Size(*(-(-side // self.size_multiple) * self.size_multiple for side in size))

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1)

    @classmethod
    def from_json(cls, text: str | bytes | None, source: Path) -> "Description":
        if not text:
            raise TwinsrError(f"{source} has no twinsr description: use a model that twinsr trained or exported")
        try:
            fields = dict(json.loads(text))
            version = fields.pop("format_version")
            check_format(version, FORMAT_VERSION, source)
            if version == 1:  # `local` stood for all three
                fields["dynamic_size"] = fields["local"]
                fields["row_attention"] = fields["views"] == 2 and not fields["local"]
                fields["keeps_brightness"] = "rig" in fields.get("provenance", {})  # a lens profile undoes a blur
            if fields.get("state"):
                fields["state"] = StateShape(*map(int, fields["state"]))
            sizes = {key: Size(*map(int, fields[key])) for key in ("margin", "size") if fields[key]}
            described = cls(**{**fields, **sizes})
            if not (1 <= described.scale <= 8 and described.views in (1, 2) and 1 <= described.size_multiple <= 8):
                raise ValueError("scale, views or size multiple out of range")
            if described.state and (min(described.state) < 1 or described.size_multiple % described.state.stride):
                raise ValueError("the state's stride must divide the size multiple")
        except (ValueError, TypeError, KeyError) as error:
            raise TwinsrError(f"{source} has a damaged description ({first_line(error)}): make it again") from error
        return described


def check_format(found: int, newest_known: int, source: Path) -> None:
    if found > newest_known:
        raise TwinsrError(f"{source} is in format {found}, and this twinsr reads up to {newest_known}: upgrade twinsr")
