"""The named values in a calibration, whichever syntax it uses."""

import json
import re
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from twinsr.description import Size
from twinsr.errors import TwinsrError, first_line

MAX_FILE_BYTES = 1_000_000
_MOST_NUMBERS = 16
_LINE_FORMATS = re.compile(r"^[ \t]*(cam0[ \t]*=|(P0|P_rect_0\d)[ \t]*:|\[LEFT_CAM_)", re.MULTILINE | re.IGNORECASE)
"""Middlebury, KITTI and ZED."""
_NAMED_LINE = re.compile(r"^[ \t]*(\w+)[ \t]*[:=](.*)$", re.MULTILINE)
_SECTION = re.compile(r"^[ \t]*\[(\w+)\]", re.MULTILINE)


class Fields:
    """Names are matched without regard to case."""

    def __init__(self, record: Any, source: str) -> None:
        """`record` is a mapping, or an object with attributes, such as a ROS message."""
        if not isinstance(record, Mapping):
            record = {name: getattr(record, name, None) for name in dir(record) if not name.startswith("_")}
        self.values, self.source = {str(key).lower(): value for key, value in record.items()}, source

    def has(self, *names: str) -> bool:
        return any(name.lower() in self.values for name in names)

    def section(self, name: str) -> "Fields":
        """Empty if there is none."""
        return Fields(self.values.get(name.lower(), {}), f"{name} in {self.source}")

    def text(self, name: str) -> str:
        """Empty if there is none."""
        value = self.values.get(name.lower())
        return str(value).strip(" \n\"'")[:200] if isinstance(value, (str, int)) else ""

    def numbers(self, *names: str, counts: tuple[int, ...]) -> np.ndarray:
        """The first of `names` that is present, flat."""
        name = next((name for name in names if self.has(name)), None)
        if name is None:
            raise TwinsrError(f"{self.source} has no {names[0]}: add it, or give all of the calibration's files")
        value = self.values[name.lower()]
        value = value.get("data") if isinstance(value, Mapping) else value
        cells = [cell for row in _items(value) for cell in _items(row)]
        text = " ".join(str(cell) if isinstance(cell, (str, int, float, np.number)) else "?" for cell in cells)
        try:
            found = np.array(re.sub(r"[\[\];,\"']", " ", text.partition("#")[0]).split(), float)
        except ValueError:
            found = np.array([np.nan])
        if len(found) not in counts or not np.isfinite(found).all():
            wanted = "a number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
            raise TwinsrError(f"{name} in {self.source} is '{text.strip()[:40]}': write {wanted}, with decimal points")
        return found

    def number(self, *names: str, default: float | None = None) -> float:
        if default is not None and not self.has(*names):
            return default
        return float(self.numbers(*names, counts=(1,))[0])

    def matrix(self, *names: str, rows: int = 3, columns: int = 3) -> np.ndarray:
        return self.numbers(*names, counts=(rows * columns,)).reshape(rows, columns)

    def size(self, *names: str) -> Size | None:
        """From the first of `names`, or else from a width and a height."""
        if self.has(*names):
            return Size(*map(int, self.numbers(*names, counts=(2,))))
        if self.has("image_width", "width"):
            return Size(*(int(self.number(f"image_{side}", side)) for side in ("width", "height")))
        return None


def _items(value: Any) -> list:
    """No more than a matrix needs: YAML's aliases make huge lists of a few bytes."""
    if isinstance(value, np.ndarray):
        return value.ravel()[: _MOST_NUMBERS + 1].tolist()
    return list(value[: _MOST_NUMBERS + 1]) if isinstance(value, (list, tuple, array)) else [value]


def read_fields(path: Path) -> Fields:
    """Empty if the file holds no named values."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TwinsrError(
                f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a calibration: name the right file"
            )
        values = _parsed(path.read_text(encoding="utf-8-sig").replace("\xa0", " ").rstrip())
    except UnicodeDecodeError as error:
        raise TwinsrError(f"{path} is not UTF-8 text: save it again as UTF-8") from error
    except OSError as error:
        raise TwinsrError(f"cannot read {path} ({error.strerror}): name a calibration file") from error
    except (ValueError, RecursionError, yaml.YAMLError, ElementTree.ParseError) as error:
        reason = first_line(Exception(" ".join(str(error).replace('in "<unicode string>",', "at").split())))
        raise TwinsrError(f"{path} does not parse ({reason}): mend it, or save it again from its tool") from error
    return Fields(values if isinstance(values, dict) else {}, str(path))


def _parsed(text: str) -> Any:
    if text.lstrip().startswith("<"):
        return _once((node.tag, node.findtext("data", node.text)) for node in ElementTree.fromstring(text.lstrip()))
    if text.lstrip().startswith("{"):
        return json.loads(text, object_pairs_hook=_once)
    if _LINE_FORMATS.search(text):
        head, *sections = _SECTION.split(text)
        return _once(zip(sections[::2], map(_named_lines, sections[1::2]), strict=True)) | _named_lines(head)
    # OpenCV's first line is not YAML, nor is its older "data:[". A topic echo holds many messages; the first will do.
    text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE).replace(":[", ": [")
    if "\t" in text:  # YAML forbids tabs. What we read is one level deep, so any indent means the same.
        text = re.sub(r"^[ \t]+", "  ", text, flags=re.MULTILINE).expandtabs(1)
    return next(filter(None, yaml.load_all(text, _TextLoader)), None)


class _TextLoader(yaml.BaseLoader):
    """Builds nothing but text, lists and dictionaries, whatever their tags. OpenCV has its own, for matrices."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        return _once((self.construct_scalar(key), self.construct_object(value)) for key, value in node.value)


def _named_lines(text: str) -> dict[str, Any]:
    return _once((name.lower(), " ".join(value.split())) for name, value in _NAMED_LINE.findall(text))


def _once(pairs: Iterable[tuple[Any, Any]]) -> dict:
    """A name may come twice only with one value, such as a line that was pasted again."""
    values: dict = {}
    for name, value in pairs:
        # Lists are not compared: aliases can make that endless.
        if name in values and not (isinstance(value, str) and value == values[name]):
            raise ValueError(f"it gives {name} twice")
        values[name] = value
    return values
