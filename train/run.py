"""Train a network: python train/run.py [PRESET] [--data DIR] [--out DIR], alone or under torchrun."""

import sys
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

    named = bool(arguments) and not arguments[0].startswith("-")
    name = arguments[0] if named else "quick"
    keep_freed_memory()
    if name == "dual-lens":
        run_command(adapt_folder, arguments[1:])
        return
    if name not in PRESETS:
        raise TwinsrError(f"no preset '{name}': choose from {', '.join(PRESETS)} or dual-lens")
    preset = PRESETS[name]()
    jobs = {**PRESETS, "dual-lens": adapt_folder}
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
