"""The named numbers in a calibration file, whichever syntax it uses."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from twinsr.errors import TwinsrError, first_line

MAX_FILE_BYTES = 1_000_000
_MOST_NUMBERS = 16
_KITTI_OR_MIDDLEBURY = re.compile(r"^\s*(cam0\s*=|(P0|P_rect_0\d)\s*:)", re.MULTILINE | re.IGNORECASE)
_NAMED_LINE = re.compile(r"^[ \t]*(\w+)[ \t]*[:=](.*)$", re.MULTILINE)


class _OpenCvLoader(yaml.SafeLoader):
    """Safe YAML that also knows OpenCV's matrix tag."""


def _as_mapping(loader: Any, node: Any) -> dict:
    return loader.construct_mapping(node, deep=True)


_OpenCvLoader.add_constructor("tag:yaml.org,2002:opencv-matrix", _as_mapping)


class Fields:
    """Names are matched without regard to case."""

    def __init__(self, values: dict[Any, Any], source: str) -> None:
        self.values, self.source = {str(key).lower(): value for key, value in values.items()}, source

    def has(self, *names: str) -> bool:
        return any(name.lower() in self.values for name in names)

    def numbers(self, *names: str, counts: tuple[int, ...]) -> np.ndarray:
        """The first of `names` that is present, flat."""
        name = next((name for name in names if self.has(name)), None)
        if name is None:
            raise TwinsrError(f"{self.source} has no {names[0]}: give all of the calibration's files to --rig")
        value = self.values[name.lower()]
        value = value.get("data") if isinstance(value, dict) else value
        rows = value[: _MOST_NUMBERS + 1] if isinstance(value, list) else [value]
        cells = [cell for row in rows for cell in (row[: _MOST_NUMBERS + 1] if isinstance(row, list) else [row])]
        text = " ".join(str(cell) if isinstance(cell, (str, int, float)) else "?" for cell in cells)
        try:
            found = np.array(re.sub(r"[\[\];,]", " ", text.partition("#")[0]).split(), float)
        except ValueError:
            found = np.array([np.nan])
        if len(found) not in counts or not np.isfinite(found).all():
            wanted = " or ".join(map(str, counts))
            raise TwinsrError(
                f"{name} in {self.source} is '{text.strip()[:40]}': write {wanted} numbers, with decimal points"
            )
        return found

    def matrix(self, *names: str, columns: int = 3) -> np.ndarray:
        return self.numbers(*names, counts=(3 * columns,)).reshape(3, columns)


def read_fields(path: Path) -> Fields:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TwinsrError(
                f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a calibration: name the right file"
            )
        values = _parsed(path.read_text(encoding="utf-8-sig").replace("\xa0", " ").rstrip(), path)
    except UnicodeDecodeError as error:
        raise TwinsrError(f"{path} is not UTF-8 text: save it again as UTF-8") from error
    except OSError as error:
        raise TwinsrError(f"cannot read {path} ({error.strerror}): name a calibration file") from error
    except (ValueError, RecursionError, yaml.YAMLError, ElementTree.ParseError) as error:
        reason = first_line(Exception(" ".join(str(error).replace('in "<unicode string>",', "at").split())))
        raise TwinsrError(f"{path} does not parse ({reason}): mend it, or save it again from its tool") from error
    if not isinstance(values, dict):
        raise TwinsrError(f"{path} is not a calibration: give an OpenCV, ROS, KITTI, Middlebury or twinsr file")
    return Fields(values, str(path))


def _parsed(text: str, path: Path) -> Any:
    if text.lstrip().startswith("<"):
        return {node.tag: node.findtext("data", node.text) for node in ElementTree.fromstring(text.lstrip())}
    if text.lstrip().startswith("{"):
        return json.loads(text)
    if _KITTI_OR_MIDDLEBURY.search(text):
        values: dict[str, str] = {}
        for name, value in _NAMED_LINE.findall(text):
            if values.setdefault(name.lower(), value).split() != value.split():
                raise TwinsrError(f"{path} gives {name} twice, differently: remove one")
        return values
    # OpenCV's first line is not YAML, nor is its older "data:[". A topic echo holds many messages; the first will do.
    text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE).replace(":[", ": [")
    if "\t" in text:  # YAML forbids tabs. What we read is one level deep, so any indent means the same.
        text = re.sub(r"^[ \t]+", "  ", text, flags=re.MULTILINE).expandtabs(1)
    return next(filter(None, yaml.load_all(text, _OpenCvLoader)), None)
