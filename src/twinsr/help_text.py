"""A command's --help, from the same annotations and docstrings that tyro parses its options by.

tyro's own help spells out Python's types and parameter names, and does not wrap a description.
"""

import ast
import inspect
import re
import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import tyro

_COLUMN, _WIDEST, _LONGEST_CHOICES = 26, 100, 30
_VALUE_NAMES = {int: "N", float: "X", Path: "PATH"}
_TIE = "\N{NO-BREAK SPACE}"
_MAIN_GROUP = "options"
_REQUIRED = inspect.Parameter.empty


class Option(NamedTuple):
    name: str
    annotation: Any
    default: Any
    text: str
    group: str = _MAIN_GROUP
    is_positional: bool = False


def options_of(command: Any, group: str = _MAIN_GROUP) -> Iterator[Option]:
    """Those of a function, or of a dataclass instance, whose values are then the defaults."""
    if is_dataclass(command):
        hints, texts = get_type_hints(type(command), include_extras=True), _field_texts(type(command))
        found = [(field.name, getattr(command, field.name), False) for field in fields(command)]
    else:
        hints, texts = get_type_hints(command, include_extras=True), _argument_texts(command)
        parameters = inspect.signature(command).parameters.values()
        found = [(each.name, each.default, each.kind is each.POSITIONAL_ONLY) for each in parameters]
    for name, default, is_positional in found:
        if is_dataclass(default):
            yield from options_of(default, _group_title(type(default)))
        elif not isinstance(hints[name], TypeVar):  # the network of a recipe that has none
            yield Option(name, hints[name], default, " ".join(texts.get(name, "").split()), group, is_positional)


def help_text(program: str, about: str, options: list[Option]) -> str:
    """Indented paragraphs of `about` keep their lines."""
    width = min(max(shutil.get_terminal_size().columns, 60), _WIDEST)
    usage = [f"usage: {program}"]
    groups: dict[str, list[str]] = {"arguments": [], _MAIN_GROUP: []}
    for option in options:
        spelling, text = _described(option)
        groups.setdefault("arguments" if option.is_positional else option.group, []).append(_row(spelling, text, width))
        if option.default is _REQUIRED:
            usage.append(spelling)
        elif option.is_positional:
            usage.append(f"[{spelling}]")
    groups[_MAIN_GROUP].append(_row("-h, --help", "Show this help.", width))
    paragraphs = [
        part if part.startswith(" ") else textwrap.fill(part, width, break_on_hyphens=False)
        for part in about.split("\n\n")
    ]
    sections = ["\n".join([f"{title}:", *rows]) for title, rows in groups.items() if rows]
    return "\n\n".join([" ".join([*usage, "[OPTIONS]"]), *paragraphs, *sections])


def summary_of(function: Any) -> str:
    """Its docstring, up to the arguments."""
    return (inspect.getdoc(function) or "").partition("Args:")[0].strip()


def _described(option: Option) -> tuple[str, str]:
    """How the option is written, and what it does."""
    kind, marks = _unwrapped(option.annotation)
    flag, notes = option.name.replace("_", "-"), [option.text]
    if option.annotation is bool:
        return (f"--no-{flag}", f"Turn this off: {option.text}") if option.default else (f"--{flag}", option.text)
    items = get_args(kind) if get_origin(kind) in (tuple, list) else (kind,)
    is_list = get_origin(kind) is list or Ellipsis in items
    values = [_value_name(item, option, notes) for item in items if item is not Ellipsis]
    if is_list and tyro.conf.UseAppendAction not in marks:
        values.append("...")
    value = next((mark.metavar for mark in marks if getattr(mark, "metavar", None)), " ".join(values))
    if not any(option.default is empty for empty in (None, _REQUIRED)) and option.default not in ((), ""):
        shown = " ".join(map(str, option.default)) if isinstance(option.default, tuple) else option.default
        notes.append(f"(default:{_TIE}{shown})")
    aliases = [alias for mark in marks for alias in getattr(mark, "aliases", None) or ()]
    spelling = value if option.is_positional else f"{', '.join([*aliases, f'--{flag}'])} {value}"
    return spelling, " ".join(filter(None, notes))


def _unwrapped(annotation: Any) -> tuple[Any, list[Any]]:
    """The type without None, and tyro's marks on it."""
    if get_origin(annotation) is Annotated:
        inner, *marks = get_args(annotation)
        return _unwrapped(inner)[0], marks
    if get_origin(annotation) in (Union, UnionType):
        return _unwrapped(next(member for member in get_args(annotation) if member is not NoneType))
    return annotation, []


def _value_name(kind: Any, option: Option, notes: list[str]) -> str:
    own_name = "SIZE" if "WIDTHxHEIGHT" in option.text else "NAME" if "_" in option.name else option.name.upper()
    if option.is_positional:
        return option.name.upper()
    if kind is bool:
        return "True|False"
    if get_origin(kind) is not Literal:
        return _VALUE_NAMES.get(kind, own_name)
    choices = list(map(str, get_args(kind)))
    if len("|".join(choices)) <= _LONGEST_CHOICES:
        return "|".join(choices)
    notes.append(f"Choose from {', '.join(choices)}.")
    return "NAME"


def _row(spelling: str, text: str, width: int) -> str:
    head, indent = f"  {spelling}", " " * _COLUMN
    wrapped = textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    lines = [line.replace(_TIE, " ") for line in wrapped]
    if lines and len(head) + 2 <= _COLUMN:
        return "\n".join([head + lines[0][len(head) :], *lines[1:]])
    return "\n".join([head, *lines])


def _group_title(kind: type) -> str:
    if kind.__name__.endswith("Config"):
        return "network options"
    return f"{kind.__name__.removesuffix('Options').lower()} options"


def _argument_texts(function: Any) -> dict[str, str]:
    listing = (inspect.getdoc(function) or "").partition("Args:")[2]
    return dict(re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", listing, re.MULTILINE))


def _field_texts(kind: type) -> dict[str, str]:
    """The string under each field, which Python itself does not keep."""
    texts = {}
    for ancestor in reversed(kind.__mro__):
        if "__dataclass_fields__" not in vars(ancestor):
            continue
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(ancestor))).body
        for field, after in pairwise(ast.iter_child_nodes(definition)):
            match field, after:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    texts[name] = text
    return texts
