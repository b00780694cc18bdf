"""The options that say which frames an exported graph or engine takes, and the graph that they ask for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from onnx import ModelProto

from twinsr.description import Description, Pixels, Size
from twinsr.errors import TwinsrError
from twinsr.export.exporter import description_for, graph_for
from twinsr.export.rules import check_rules
from twinsr.runtime.formats import Colour, PixelFormat, check_colour
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.graphs.frame_path import bare_network, with_defaults, with_frame_path
from twinsr.runtime.graphs.graph import at_size, check_graph_size
from twinsr.runtime.layouts import Layout
from twinsr.runtime.rigs.options import RigOptions
from twinsr.runtime.spec import Alignment, FrameSpec, Region, frame_type, rig_record

CAMERA_SIZE = Size(640, 360)


@dataclass(frozen=True)
class FrameOptions:
    size: str | None = None
    """WIDTHxHEIGHT of one view. By default the calibration's, or else the model's own."""
    colour: Colour = "rgb"
    """The frames' format, in and out."""
    pixels: Pixels = "uint8"
    """float32 is RGB from 0 to 1, unclipped; it also serves ensembles."""
    bits: int | None = None
    """How many low bits of uint16 frames are in use."""
    layout: Layout | None = None
    """Take one frame that holds both views."""
    pitch: int | None = None
    """The bytes from one input row to the next, where rows are padded."""
    calibration: RigOptions = field(default_factory=RigOptions)
    rectified: bool = False
    """The frames' rows match, so the graph needs no `offset` input."""
    region: tuple[int, int, int, int] | None = None
    """X Y WIDTH HEIGHT of the only part to enlarge."""
    disparity: int = 0
    """With --region, how many pixels to its left the right view's output lies."""

    def spec(self, description: Description, needs_size: bool) -> FrameSpec:
        check_colour(self.colour, self.bits)
        pixel_format = PixelFormat.usual(self.colour, "uint16" if self.bits else self.pixels)
        calibration = self.calibration.calibration()
        if description.views == 1 and (calibration or self.layout or self.disparity):
            raise TwinsrError(f"{description.name} takes one view: leave out --rig, --layout and --disparity")
        if (pixel_format.is_yuv and self.pixels == "float32") or (self.disparity and not self.region):
            raise TwinsrError("float32 is for RGB and grey frames, and --disparity for a --region: change the options")

        size = Size.parse(self.size) if self.size else calibration.size if calibration else None
        if size is None and (calibration or self.region or self.pitch):
            raise TwinsrError("--rig, --region and --pitch need the frames' size: add --size WIDTHxHEIGHT")
        if size is None and not description.dynamic_size:
            size = description.default_size
        if size is None and (needs_size or self.layout):
            size = description.size or description.padded(CAMERA_SIZE)
        alignment: Alignment = (
            "rig" if calibration else "none" if self.rectified or description.views == 1 else "offset"
        )
        spec = FrameSpec(
            formats=(pixel_format,) * description.views,
            size=size or description.size,
            bits=self.bits,
            layout=self.layout,
            rig=rig_record(calibration.rig_for(size, self.colour == "grey")) if calibration and size else None,
            region=Region.of(self.region) if self.region else None,
            disparity=self.disparity,
            alignment=alignment,
        )
        return replace(spec, pitch=self._pitch(spec))

    def _pitch(self, spec: FrameSpec) -> int | None:
        if self.pitch is None or spec.size is None:
            return None
        dtype, shape = frame_type(spec.formats[0], spec.buffer_size(spec.size))
        row = math.prod(shape[1:]) * dtype.itemsize
        if not row <= self.pitch <= 16 * row + 4096 or self.pitch % dtype.itemsize:
            raise TwinsrError(f"--pitch {self.pitch} does not suit rows of {row} bytes: give the buffer's row stride")
        return self.pitch if self.pitch > row else None


NO_OPTIONS = FrameOptions()


def frame_graph(
    model: str,
    options: FrameOptions,
    needs_size: bool = False,
    source: Callable[[str, Size | None], ModelProto] = graph_for,
) -> ModelProto:
    """The model's whole frame path. `source` gives a graph of the model whose network can run at a size."""
    description = description_for(model)
    spec = options.spec(description, needs_size)
    needed = spec.size and description.padded(Geometry(spec, description).window)
    if needed:
        check_graph_size(description, needed)
    graph = source(model, needed)
    if network := bare_network(graph):
        graph = with_defaults(with_frame_path(network, spec))
    elif replace(options, size=None) != NO_OPTIONS:
        raise TwinsrError(
            f"{model} is finished, for {FrameSpec.of(description).summary()}: give no frame options, or name the model "
            "that it was made from"
        )
    elif spec.size:
        graph = at_size(graph, spec.size)
    check_rules(graph)
    return graph
