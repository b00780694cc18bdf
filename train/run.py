"""Train a network: python train/run.py [PRESET] [--data DIR] [--out DIR], alone or under torchrun."""

import sys
from typing import Any

import tyro

from twinsr.console import command_line, table
from twinsr.errors import TwinsrError, require
from twinsr.host import keep_freed_memory


def main(arguments: list[str]) -> None:
    require("torch", "train", "training")
    from twinsr.train.loop import train
    from twinsr.train.presets import PRESETS
    from twinsr.train.recipe import Recipe

    named = bool(arguments) and not arguments[0].startswith("-")
    name = arguments[0] if named else "quick"
    if name not in PRESETS:
        raise TwinsrError(f"no preset '{name}': choose from {', '.join(PRESETS)}")
    preset = PRESETS[name]()
    listing = table([(other, function.__doc__) for other, function in PRESETS.items()])
    recipe_type: Any = Recipe[type(preset.network)]  # type: ignore[misc]
    recipe = tyro.cli(
        recipe_type,
        default=preset,
        args=arguments[named:],
        description=f"Name a preset first; the defaults below are those of '{name}'.\n\n{listing}",
        config=(tyro.conf.OmitArgPrefixes,),
    )
    keep_freed_memory()
    train(recipe, name)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
