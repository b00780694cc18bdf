"""Writing files so that a failure leaves the old ones, and never half of a new one."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from twinsr.errors import TwinsrError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and rename it to `path` if the block ends well.

    Nest several to publish files together: none appears until all are written.
    """
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises inside a locked folder
        raise TwinsrError(f"{path} is a folder: give a file name")
    aside = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield aside
        with aside.open("rb+") as written:
            os.fsync(written.fileno())  # boards lose power: the rename must not reach the disk before the bytes
        aside.replace(path)
    except OSError as error:
        raise TwinsrError(f"cannot write {path} ({error.strerror or error}): choose another place") from error
    finally:
        with suppress(OSError):
            aside.unlink()


def check_output(path: Path, *suffixes: str) -> None:
    """Refuse a file that could not be written, before the work that would fill it."""
    nearest = next(parent for parent in path.absolute().parents if os.access(parent, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise TwinsrError(f"cannot write {path}, as {nearest} is not a writable folder: choose another place")
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise TwinsrError(f"{path} is not a {' or '.join(suffixes)} file: give one with -o")


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Stop before an output would replace an input, under whatever name or link."""
    sources = {_identity(path) for path in inputs if os.access(path, os.F_OK)}
    for output in outputs:
        if os.access(output, os.F_OK) and _identity(output) in sources:
            raise TwinsrError(f"{output} is an input and would be overwritten: choose another output with -o")


@contextmanager
def file_errors() -> Iterator[None]:
    """The system's complaint about a user's path, such as one in a locked folder, as one line."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise TwinsrError(
            f"cannot use {error.filename} ({error.strerror}): check the path and its permissions"
        ) from error


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def cache_folder() -> Path:
    """Where this user's engines and timing caches live."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "twinsr"
    return Path(os.environ.get("TWINSR_CACHE") or default)
