"""Train a network: python train/run.py [PRESET] [--data DIR] [--out DIR], alone or under torchrun."""

import sys
import textwrap
from collections.abc import Callable
from typing import Any

import tyro

from twinsr.console import command_line, program, run_command, show_help_if_asked, split_network, subcommand
from twinsr.errors import TwinsrError, require
from twinsr.host import keep_freed_memory


def main(arguments: list[str]) -> None:
    require("torch", "train", "training")
    from twinsr.train.adapt_folder import adapt_folder
    from twinsr.train.fusion.fitting import train_fusion
    from twinsr.train.loop import train
    from twinsr.train.own_recipe import check_own_recipe, with_own_network
    from twinsr.train.presets import PRESETS
    from twinsr.train.recipe import Recipe
    from twinsr.train.shipping import retrain_shipped

    named = bool(arguments) and not arguments[0].startswith("-")
    name = arguments[0] if named else "quick"
    keep_freed_memory()
    tasks: dict[str, Callable[..., None]] = {
        "dual-lens": adapt_folder,
        "fusion": train_fusion,
        "shipped": retrain_shipped,
    }
    if name in tasks:
        with subcommand(name):
            run_command(tasks[name], arguments[1:])
        return
    if name not in PRESETS:
        raise TwinsrError(f"no preset '{name}': choose from {', '.join([*PRESETS, *tasks])}")
    own, arguments = split_network(arguments[named:])
    preset = with_own_network(PRESETS[name](), own, keep_scale=named) if own else PRESETS[name]()
    about = _summary(PRESETS[name]) if named else _overview({**PRESETS, **tasks})
    with subcommand(name if named else "[PRESET]"):
        show_help_if_asked(preset, arguments, about)
        recipe_type: Any = Recipe[type(preset.network)]  # type: ignore[misc]
        recipe = tyro.cli(
            recipe_type, default=preset, args=arguments, prog=program(), config=(tyro.conf.OmitArgPrefixes,)
        )
    train(recipe, check_own_recipe(recipe, own) if own else name)


def _summary(job: Callable[..., Any]) -> str:
    return str(job.__doc__).partition("\n")[0]


def _overview(jobs: dict[str, Callable[..., Any]]) -> str:
    rows = (f"  {name:<18}{_summary(job)}" for name, job in jobs.items())
    listing = "\n".join(textwrap.fill(row, 80, subsequent_indent=" " * 20, break_on_hyphens=False) for row in rows)
    return f"Train a network. The defaults below are those of 'quick'; name a preset to see its own.\n\n{listing}"


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
