"""What every command shares: logging, one-line errors and tables."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import tyro

from twinsr.errors import TwinsrError

Output = Annotated[Path, tyro.conf.arg(aliases=("-o",))]
_STYLE = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)


def run_command(function: Callable[..., None], arguments: list[str]) -> None:
    """Call `function` with its parameters read from the command line."""
    tyro.cli(function, args=arguments, config=_STYLE)


def run_subcommand(functions: dict[str, Callable[..., None]], arguments: list[str]) -> None:
    tyro.extras.subcommand_cli_from_dict(functions, args=arguments or ["--help"], config=_STYLE)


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


def printable(text: str) -> str:
    """File names and model metadata may hold line breaks and terminal codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned plain-text columns."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
