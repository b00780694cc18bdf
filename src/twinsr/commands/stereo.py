"""twinsr stereo LEFT RIGHT -o OUT"""

from dataclasses import replace
from pathlib import Path

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.console import Output, run_command
from twinsr.errors import TwinsrError
from twinsr.files import check_output, refuse_overwriting
from twinsr.images import read_picture, size_of, write_pictures


def stereo(left: Path, right: Path, /, output: Output = Path("out"), options: ModelOptions = DEFAULTS) -> None:
    """Upscale a stereo pair.

    Args:
        left: The left view.
        right: The right view.
        output: A folder for one PNG of each view, named as its input; in left/ and right/ if the names clash.
    """
    if left.stem.casefold() == right.stem.casefold():
        targets = [output / side / f"{view.stem}.png" for side, view in (("left", left), ("right", right))]
    else:
        targets = [output / f"{view.stem}.png" for view in (left, right)]
    for target in targets:
        check_output(target, ".png")
    refuse_overwriting([left, right], targets)
    pictures = [read_picture(left), read_picture(right)]
    sizes = [size_of(picture.pixels) for picture in pictures]
    if sizes[0] != sizes[1]:
        raise TwinsrError(f"{left} is {sizes[0]} but {right} is {sizes[1]}: give two views of one size")
    with options.open_stereo() as upscale:
        enlarged = upscale(*(picture.pixels for picture in pictures))
    write_pictures({path: replace(old, pixels=new) for path, old, new in zip(targets, pictures, enlarged, strict=True)})
    print(*targets, sep="\n")


def main(arguments: list[str]) -> None:
    run_command(stereo, arguments)
