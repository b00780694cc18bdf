"""Still pictures, from their files to an upscaler's views and back."""

from dataclasses import replace
from pathlib import Path

from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images import Picture, read_picture, read_views, write_pictures, write_views
from twinsr.media.packing import CROSS_EYED_SUFFIXES, Packing, left_first, packed
from twinsr.media.saving import Saving
from twinsr.runtime.layouts import Layout, find_layout, split_views

_HEIF_SUFFIXES = (".heic", ".heif", ".hif")


def read_stereo(
    sources: list[Path], layout: Layout | None = None, stretch: bool = True
) -> tuple[list[Picture], Layout | None]:
    """The left and right pictures of one file or two, and their layout if they shared a frame."""
    path = sources[0]
    pictures = [read_picture(each, stretch) for each in sources] if sources[1:] else read_views(path, stretch=stretch)
    if len(pictures) == 1:
        (both,) = pictures
        by_name: Layout | None = "cross-eyed" if path.suffix.lower() in CROSS_EYED_SUFFIXES else None
        layout = layout or both.layout or by_name or find_layout(both.pixels, path)
        return [replace(both, pixels=view, layout=None) for view in split_views(both.pixels, layout)], layout
    sizes = [size_of(picture.pixels) for picture in pictures]
    if sizes[0] != sizes[1]:
        other = sources[1] if sources[1:] else "its second view"
        raise TwinsrError(f"{path} is {sizes[0]} but {other} is {sizes[1]}: give two views of one size")
    return pictures, None


def write_stereo(
    targets: list[Path], pictures: list[Picture], layout: Layout | None, packing: Packing | None, saving: Saving
) -> None:
    """A file for each view, or one for both. `layout` is the source's, and `packing` what the user asked for."""
    if len(targets) == 2:
        return write_pictures(dict(zip(targets, pictures, strict=True)), saving.quality)
    suffix = targets[0].suffix.lower()
    if suffix in CROSS_EYED_SUFFIXES:
        packing = "cross-eyed"
    elif saving.keeps_format and suffix != ".mpo":
        packing = packing or layout
    if suffix == ".mpo" or (suffix in _HEIF_SUFFIXES and not packing):
        return write_views(targets[0], pictures, saving.quality)
    packing = packing or left_first(layout)
    pixels = packed([picture.pixels for picture in pictures], packing)
    both = replace(pictures[0], pixels=pixels, layout=None if packing == "anaglyph" else packing)
    return write_pictures({targets[0]: both}, saving.quality)
