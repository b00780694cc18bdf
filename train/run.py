"""Train a network: python train/run.py [PRESET] [--data DIR] [--out DIR], alone or under torchrun."""

import sys
from collections.abc import Callable
from typing import Any

import tyro

from twinsr.console import command_line, run_command, table
from twinsr.errors import TwinsrError, require
from twinsr.host import keep_freed_memory


def main(arguments: list[str]) -> None:
    require("torch", "train", "training")
    from twinsr.train.adapt_folder import adapt_folder
    from twinsr.train.loop import train
    from twinsr.train.presets import PRESETS
    from twinsr.train.recipe import Recipe
    from twinsr.train.shipping import retrain_shipped

    named = bool(arguments) and not arguments[0].startswith("-")
    name = arguments[0] if named else "quick"
    keep_freed_memory()
    tasks: dict[str, Callable[..., None]] = {"dual-lens": adapt_folder, "shipped": retrain_shipped}
    if name in tasks:
        run_command(tasks[name], arguments[1:])
        return
    if name not in PRESETS:
        raise TwinsrError(f"no preset '{name}': choose from {', '.join([*PRESETS, *tasks])}")
    preset = PRESETS[name]()
    jobs = {**PRESETS, **tasks}
    listing = table([(other, str(job.__doc__).partition("\n")[0]) for other, job in jobs.items()])
    recipe_type: Any = Recipe[type(preset.network)]  # type: ignore[misc]
    recipe = tyro.cli(
        recipe_type,
        default=preset,
        args=arguments[named:],
        description=f"Name a preset first; the defaults below are those of '{name}'.\n\n{listing}",
        config=(tyro.conf.OmitArgPrefixes,),
    )
    train(recipe, name)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
