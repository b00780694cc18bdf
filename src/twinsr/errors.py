"""The one exception that users are meant to see."""

import importlib
from types import ModuleType


class TwinsrError(Exception):
    """A problem the user can fix. The message is one line, naming the cause and the fix."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TwinsrError(
            f"{purpose} needs {module} ({first_line(error)}): in the twinsr checkout, run pip install '.[{extra}]'"
        ) from error
