"""Tags that PyAV cannot set, added to a finished file: 3D layout, projection, and Matroska's display size."""

from mmap import ACCESS_READ, mmap
from pathlib import Path
from struct import pack

from twinsr.description import Size
from twinsr.images.boxes import append_inside, find_box, full_box
from twinsr.media.ebml import NAME, SEGMENT, TRACK, TRACKS, VIDEO, VOID, element, elements_in, find_element
from twinsr.media.spheres import Sphere, sample_entry
from twinsr.runtime.layouts import Layout

_ST3D_MODES = {"top-bottom": 1, "side-by-side": 2}
_DISPLAY = (b"\x54\xb0", b"\x54\xba", b"\x54\xb2")  # width, height and unit


def tag_mp4(path: Path, layout: Layout | None, sphere: Sphere | None) -> None:
    """The index is the file's last box, so it can grow."""
    tags = full_box(b"st3d", bytes([_ST3D_MODES[layout]])) if layout in _ST3D_MODES else b""
    if sphere:
        tags += sphere.as_box()
    with path.open("rb+") as file:
        with mmap(file.fileno(), 0, access=ACCESS_READ) as whole:
            start = find_box(whole, b"moov", 0, len(whole)).start
            data = bytearray(whole[start:])
        index = find_box(data, b"moov", 0, len(data))
        append_inside(data, [index, *sample_entry(data, find_box(data, b"trak", index.body, index.end))], tags)
        file.seek(start)
        file.write(data)


def room_in_title(sphere: Sphere | None) -> str:
    """Ends the title of a Matroska track that is to get tags, which take its place, so that nothing moves."""
    return " " * (128 + (len(sphere.mapping) if sphere else 0))


def tag_matroska(path: Path, shown: Size, sphere: Sphere | None) -> None:
    """`shown` is one view's size on the screen, by which Matroska gives the pixels' shape."""
    tags = element(_DISPLAY[0], pack(">I", shown.width)) + element(_DISPLAY[1], pack(">I", shown.height))
    if sphere:
        tags += sphere.as_element()
    with path.open("rb+") as file, mmap(file.fileno(), 0) as data:
        old, new = find_element(data, SEGMENT, TRACKS, TRACK), b""
        for name, start, body, end in elements_in(data, old.body, old.end):
            if name == VIDEO:
                kept = (
                    data[part.start : part.end] for part in elements_in(data, body, end) if part.name not in _DISPLAY
                )
                new += element(name, b"".join(kept) + tags)
            elif name == NAME:
                title = data[body:end].removesuffix(room_in_title(sphere).encode())
                new += element(name, title) if title else b""
            else:
                new += data[start:end]
        spare = old.end - old.body - len(new) - len(element(VOID, b""))
        data[old.body : old.end] = new + element(VOID, bytes(spare))
