"""What every command shares: logging, one-line errors and tables."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from twinsr.errors import TwinsrError


@contextmanager
def command_line() -> Iterator[None]:
    """Show the library's log on stderr, and turn its errors into one line and an exit status."""
    log = logging.getLogger("twinsr")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    except TwinsrError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        log.removeHandler(handler)


def progress_hidden() -> bool | None:
    """tqdm's `disable`: bars show on a terminal, and only where our log is shown too."""
    return None if logging.getLogger("twinsr").isEnabledFor(logging.INFO) else True


def printable(text: str) -> str:
    """File names and model metadata may hold line breaks and terminal codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned plain-text columns."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
