"""What every command shares: its options and help, logging, one-line errors and tables."""

import argparse
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import tyro

from twinsr.errors import TwinsrError
from twinsr.help_text import Option, help_text, options_of, summary_of
from twinsr.imports import import_class

Output = Annotated[Path, tyro.conf.arg(aliases=("-o",))]
_STYLE = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
_HELP = {"-h", "--help"}
_NETWORK = Option(
    "network",
    str,
    None,
    "Your own network's class, as module:Class or file.py:Class: to train it, or to open its weights.",
)
_MODEL_OPTIONS = {"model", "models", "init", "backbone"}
_program: ContextVar[str] = ContextVar("program", default="")


def run_command(function: Callable[..., None], arguments: list[str]) -> None:
    """Call `function` with its parameters read from the command line."""
    network, others = split_network(arguments)
    if network and _takes_a_model(function):
        import_class(network)
        arguments = others
    show_help_if_asked(function, arguments, summary_of(function))
    tyro.cli(function, args=arguments, prog=program(), config=_STYLE)


def run_subcommand(functions: dict[str, Callable[..., None]], arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in _HELP:
        print(command_list({name: summary_of(function).partition("\n")[0] for name, function in functions.items()}))
        raise SystemExit(0)
    if name not in functions:
        raise TwinsrError(f"no command '{name}': choose from {', '.join(functions)}")
    with subcommand(name):
        run_command(functions[name], rest)


def program() -> str:
    """The words that were typed before the options."""
    return _program.get() or f"python {sys.argv[0]}"


@contextmanager
def named(words: str) -> Iterator[None]:
    token = _program.set(words)
    try:
        yield
    finally:
        _program.reset(token)


def subcommand(name: str) -> AbstractContextManager[None]:
    return named(f"{program()} {name}")


def command_list(summaries: dict[str, str]) -> str:
    rows = (f"  {name:<11}{summary}" for name, summary in summaries.items())
    listing = "\n".join(textwrap.fill(row, 80, subsequent_indent=" " * 13) for row in rows)
    return f"usage: {program()} COMMAND [--help]\n\n{listing}"


def show_help_if_asked(command: Any, arguments: list[str], about: str) -> None:
    """`command` is a function, or a dataclass that holds the defaults."""
    if _HELP & set(arguments):
        options = [*options_of(command), *([_NETWORK] if _takes_a_model(command) else [])]
        with suppress(BrokenPipeError):  # as in --help | head
            print(help_text(program(), about, options))
        raise SystemExit(0)


def split_network(arguments: list[str]) -> tuple[str | None, list[str]]:
    """--network, and the other arguments. It comes out first, since the class that it names may add options."""
    parser = argparse.ArgumentParser(program(), add_help=False, allow_abbrev=False)
    parser.add_argument("--network")
    found, others = parser.parse_known_args(arguments)
    return found.network, others


def _takes_a_model(command: Any) -> bool:
    return any(option.name in _MODEL_OPTIONS for option in options_of(command))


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
    except BrokenPipeError:  # as in twinsr models | head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        raise SystemExit(141) from None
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
