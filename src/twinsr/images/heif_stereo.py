"""The boxes that make a HEIC a stereo photo (ISO/IEC 23008-12), which pillow-heif cannot write."""

from struct import pack, unpack_from

from twinsr.images.boxes import Box, append_inside, box, boxes_in, find_box, full_box

# Intrinsics, extrinsics and disparity adjustment. Apple files the first two under UUIDs, as it does the third.
_CAMERA_BOXES = (b"cmin", b"cmex", b"dadj")
_CAMERA_UUIDS = tuple(
    map(
        bytes.fromhex,
        ["22cc04c7d6d94e079d904eb6ecbaf3a3", "4363e9145b7d4aab97aebea69803b434", "de22508536cb436587432f8705e7c78a"],
    )
)
_FULL_BOX_BYTES = 4


def stored_cameras(data: bytes, item: int, group: int) -> tuple[bytes, ...]:
    """A view's camera boxes. They are in shares of the picture's size, so they hold at any scale, but not turned."""
    _, listing, links = _property_boxes(data)
    properties = dict(enumerate(boxes_in(data, listing.body, listing.end), 1))
    numbers = [number for owner, (_, each) in _links(data, links).items() if owner in (item, group) for number in each]
    own = [properties[number] for number in numbers if number]
    if any(each.name == b"imir" or (each.name == b"irot" and data[each.body] & 3) for each in own):
        return ()
    cameras = [each for each in own if each.name in _CAMERA_BOXES or data.startswith(_CAMERA_UUIDS, each.body)]
    return tuple(data[each.start : each.end] for each in cameras)


def as_stereo_pair(encoded: bytes, cameras: list[tuple[bytes, ...]]) -> bytes:
    """libheif's file of two pictures, with those grouped as left and right, and each given its camera boxes."""
    data = bytearray(encoded)
    views, unused = _views(data)
    for view, boxes in zip(views, cameras, strict=True):
        for camera in boxes:
            _add_property(data, view, camera)
    append_inside(data, [_meta(data)], box(b"grpl", full_box(b"ster", pack(">4I", unused, 2, *views))))
    _shift_locations(data, _part(data, b"iloc"), len(data) - len(encoded))
    return bytes(data)


def _meta(data: bytes | bytearray) -> Box:
    return find_box(data, b"meta", 0, len(data))


def _part(data: bytes | bytearray, name: bytes) -> Box:
    meta = _meta(data)
    return find_box(data, name, meta.body + _FULL_BOX_BYTES, meta.end)


def _property_boxes(data: bytes | bytearray) -> tuple[Box, Box, Box]:
    """The box that holds the other two, the list of properties, and the items' links to those."""
    outer = _part(data, b"iprp")
    return outer, find_box(data, b"ipco", outer.body, outer.end), find_box(data, b"ipma", outer.body, outer.end)


def _links(data: bytes | bytearray, links: Box) -> dict[int, tuple[int, list[int]]]:
    """For each item, where its count of properties is stored, and their numbers, from 1."""
    version, flags, count = unpack_from(">B2xBI", data, links.body)
    item_bytes, number_bytes = (4 if version else 2), 1 + (flags & 1)
    at, found = links.body + 8, {}
    for _ in range(count):
        item, count_at = int.from_bytes(data[at : at + item_bytes], "big"), at + item_bytes
        at = count_at + 1 + data[count_at] * number_bytes
        stored = unpack_from(f">{data[count_at]}{'H' if flags & 1 else 'B'}", data, count_at + 1)
        found[item] = count_at, [number % 2 ** (8 * number_bytes - 1) for number in stored]  # less "essential"
    return found


def _add_property(data: bytearray, item: int, added: bytes) -> None:
    """With so few properties, libheif numbers each in one byte."""
    outer, listing, _ = _property_boxes(data)
    number = 1 + len(list(boxes_in(data, listing.body, listing.end)))
    append_inside(data, [_meta(data), outer, listing], added)
    outer, _, links = _property_boxes(data)
    count_at, numbers = _links(data, links)[item]
    data[count_at] += 1
    append_inside(data, [_meta(data), outer, links], bytes([number]), at=count_at + 1 + len(numbers))


def _views(data: bytearray) -> tuple[list[int], int]:
    """The items that are neither tiles nor alpha planes, and a number that no item has."""
    information, references = _part(data, b"iinf"), _part(data, b"iref")
    entries = boxes_in(data, information.body + _FULL_BOX_BYTES + 2, information.end)
    items = [unpack_from(">IH2x4s", data, entry.body) for entry in entries]
    links = boxes_in(data, references.body + _FULL_BOX_BYTES, references.end)
    alphas = {unpack_from(">H", data, link.body)[0] for link in links if link.name == b"auxl"}
    shown = [number for flags, number, kind in items if kind in (b"hvc1", b"grid") and not flags & 1]
    return [number for number in shown if number not in alphas], 1 + max(number for _, number, _ in items)


def _shift_locations(data: bytearray, locations: Box, shift: int) -> None:
    """libheif gives each item in the file's body a base offset."""
    version, sizes, base_sizes, count = unpack_from(">B3xBBH", data, locations.body)
    at, base_bytes = locations.body + 8, base_sizes >> 4
    for _ in range(count):
        in_body = not version or not data[at + 3] & 15
        at += 6 if version else 4
        if in_body:
            base = int.from_bytes(data[at : at + base_bytes], "big")
            data[at : at + base_bytes] = (base + shift).to_bytes(base_bytes, "big")
        at += base_bytes
        at += 2 + unpack_from(">H", data, at)[0] * ((sizes >> 4) + (sizes & 15))
