"""What one graph takes and gives. Every graph and engine that the runtime makes is a network and one `FrameSpec`."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from twinsr.description import Description, Pixels, Size
from twinsr.errors import TwinsrError, first_line
from twinsr.runtime.formats import PixelFormat, check_colour
from twinsr.runtime.layouts import Layout
from twinsr.runtime.rigs.stereo_rig import StereoRig, View

PACKED, OFFSET, LEVELS = "frame", "offset", "levels"
TABLES = ("left_reads", "right_reads")
"""For each pixel of a view, the number of the other view's pixel that its matching finds there."""

Alignment = Literal["none", "offset", "rig", "tables"]
_MATRICES = ("matrix", "distortion", "rotation", "projection")


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def of(cls, values: Any) -> "Region":
        try:
            region = cls(*map(int, values))
            if min(region[:2]) < 0 or min(region[2:]) < 1 or tuple(values) != region:
                raise ValueError
        except (TypeError, ValueError):
            raise TwinsrError(f"{values} is not a region: give (x, y, width, height) in whole pixels") from None
        return region


class TensorType(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]


@dataclass(frozen=True)
class FrameSpec:
    formats: tuple[PixelFormat, ...]
    """One for each view. An output has its input's."""
    size: Size | None = None
    """Of one view. None for a graph of any size."""
    bits: int | None = None
    layout: Layout | None = None
    """Set where one buffer holds both views."""
    pitch: int | None = None
    """The bytes from one row to the next, where rows are padded."""
    rig: str | None = None
    """As `rig_record` writes it."""
    region: Region | None = None
    disparity: int = 0
    """How far to the left of `region` the right view's output lies."""
    cropped: bool = False
    """Whether the inputs are already cut down to the windows that `region` needs."""
    alignment: Alignment = "none"
    """How the other view is brought to a view's rows: by an input of two numbers, by the rig, or by input tables."""

    @classmethod
    def plain(cls, description: Description, pixels: Pixels, size: Size | None) -> "FrameSpec":
        """RGB views and nothing else."""
        return cls((PixelFormat.usual("rgb", pixels),) * description.views, size)

    @classmethod
    def of(cls, description: Description) -> "FrameSpec":
        """What a described graph or engine takes."""
        if description.frames is None:
            return cls.plain(description, description.pixels, description.size)
        try:
            fields = dict(description.frames)
            fields["formats"] = tuple(PixelFormat(*each) for each in fields["formats"])
            fields["region"] = fields["region"] and Region(*fields["region"])
            spec = cls(**{**fields, "size": description.size})
            for each in spec.formats:
                check_colour(each.colour, spec.bits)
            if len(spec.formats) != description.views or spec.alignment not in get_args(Alignment):
                raise ValueError("views or alignment out of range")
            spec.stereo_rig()
        except (KeyError, TypeError, ValueError) as error:
            raise TwinsrError(
                f"{description.name} has a damaged description ({first_line(error)}): export it again"
            ) from error
        return spec

    def record(self) -> dict[str, Any]:
        """For a description, which holds the size itself."""
        return json.loads(json.dumps({key: value for key, value in asdict(self).items() if key != "size"}))

    @property
    def is_plain(self) -> bool:
        rgb = PixelFormat.usual("rgb", self.formats[0].pixels)
        return self == FrameSpec((rgb,) * len(self.formats), self.size, alignment=self.alignment)

    def same_pictures_as(self, other: "FrameSpec") -> bool:
        """Whether the two differ only in how the frames lie in memory, and in how the views are lined up."""
        taken = {name: getattr(other, name) for name in ("layout", "pitch", "cropped", "alignment")}
        return replace(self, **taken) == other

    def stereo_rig(self) -> StereoRig | None:
        if self.rig is None:
            return None
        record = json.loads(self.rig)
        left, right = (
            View(**{name: np.array(view[name], float) for name in _MATRICES}, fisheye=view["fisheye"])
            for view in record["views"]
        )
        return StereoRig(left, right, self.size, rectified_size=Size(*record["rectified_size"]))

    def buffer_size(self, view: Size) -> Size:
        """Of the picture in one input buffer."""
        if self.layout is None:
            return view
        return Size(view.width, 2 * view.height) if self.layout == "top-bottom" else Size(2 * view.width, view.height)

    def frame_names(self, description: Description) -> tuple[str, ...]:
        return (PACKED,) if self.layout else description.inputs

    def default_inputs(self) -> dict[str, np.ndarray]:
        """The small inputs, as they are where the host measures nothing: no offset, and levels left to the graph."""
        inputs: dict[str, np.ndarray] = {}
        if self.alignment == "offset":
            inputs[OFFSET] = np.zeros(2, np.int32)
        if any(each.pixels == "uint16" for each in self.formats):
            inputs[LEVELS] = np.zeros(2, np.float32)
        return inputs

    def summary(self) -> str:
        first = self.formats[0]
        parts = [
            f"{self.size or 'any size'} {first.colour}{'a' if first.channels == 4 else ''} {first.pixels}",
            self.bits and f"{self.bits} bits",
            self.layout,
            self.pitch and f"pitch {self.pitch}",
            self.rig and "a rig",
            self.region and f"region {tuple(self.region)}",
        ]
        return ", ".join(str(part) for part in parts if part)


def rig_record(rig: StereoRig) -> str:
    """As text, so that a spec can be compared, hashed and stored."""
    views = [
        {**{name: np.asarray(getattr(view, name), float).tolist() for name in _MATRICES}, "fisheye": bool(view.fisheye)}
        for view in (rig.left, rig.right)
    ]
    return json.dumps({"views": views, "rectified_size": list(map(int, rig.rectified_size or rig.size or ()))})


def frame_type(pixel_format: PixelFormat, size: Size, pitch: int | None = None) -> TensorType:
    """Padded rows are one flat tensor, which ends with the last pixel: a buffer need not pad its last row."""
    shape, dtype = pixel_format.shape(size), np.dtype(pixel_format.pixels)
    if pixel_format.pixels == "uint16":
        shape, dtype = (*shape, 2), np.dtype(np.uint8)
    if pitch:
        shape = ((shape[0] - 1) * pitch // dtype.itemsize + math.prod(shape[1:]),)
    return TensorType(dtype, shape)
