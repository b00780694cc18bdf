"""Importing a class that the user names. Nothing that was read from a model file may be passed here."""

import importlib
import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from twinsr.errors import TwinsrError, first_line

_REFERENCE = re.compile(r"(.+):([^\W\d]\w*)")


def names_a_class(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def import_class(reference: str) -> type:
    """`package.module:Class`, which may be under the current folder, or `path/to/file.py:Class`."""
    found = _REFERENCE.fullmatch(reference)
    if not found:
        raise TwinsrError(f"'{reference}' names no class: write module:Class or file.py:Class")
    source, name = found.groups()
    try:
        module = _import_file(Path(source).expanduser()) if source.endswith(".py") else _import_module(source)
    except TwinsrError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise TwinsrError(
            f"cannot import {source} ({_described(error)}): give module:Class or file.py:Class, of code that runs"
        ) from error
    if not isinstance(getattr(module, name, None), type):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise TwinsrError(f"{source} has no class {name}: it defines {', '.join(own) or 'nothing'}")
    return getattr(module, name)


def _import_module(name: str) -> ModuleType:
    # An installed command, unlike `python -m`, does not search the current folder.
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)


def _import_file(path: Path) -> ModuleType:
    """Under a name made from its whole path, so that a user's `models.py` hides nobody else's."""
    path = path.resolve(strict=True)
    name = re.sub(r"\W", "_", str(path))
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.path.append(str(path.parent))  # for the files beside it
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _described(error: Exception) -> str:
    """With the line of the user's module that raised it, where there is one."""
    lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f", at {Path(lines[0].filename).name} line {lines[0].lineno}" if lines else ""
    return f"{type(error).__name__}: {first_line(error)}{place}"
