"""Still pictures on disk, as upright arrays with their depth, channels, colour tags and metadata.

Each format's module, and the library behind it, is imported when a file first needs it.
"""

from twinsr.images.formats import SUFFIXES, WRITTEN_SUFFIXES, looks_like_picture
from twinsr.images.picture import MARK, Picture, colour_of, swap_red_and_blue
from twinsr.images.reading import is_marked_picture, read_picture, read_rgb, read_size, read_views
from twinsr.images.writing import write_pictures, write_views

__all__ = [
    "MARK",
    "SUFFIXES",
    "WRITTEN_SUFFIXES",
    "Picture",
    "colour_of",
    "is_marked_picture",
    "looks_like_picture",
    "read_picture",
    "read_rgb",
    "read_size",
    "read_views",
    "swap_red_and_blue",
    "write_pictures",
    "write_views",
]
