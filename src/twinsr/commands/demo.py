"""twinsr demo -o OUT"""

from pathlib import Path

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.comparison import zoomed_comparison
from twinsr.console import Output, run_command
from twinsr.files import check_output
from twinsr.images import Picture, write_pictures
from twinsr.media.tasks import refuse_replacing
from twinsr.metrics import psnr
from twinsr.resize import crop_to_multiple, enlarge_bicubic, reduce_bicubic
from twinsr.runtime.sample import motorcycle


def demo(output: Output = Path("out"), overwrite: bool = False, options: ModelOptions = DEFAULTS) -> None:
    """Reduce a real pair (Middlebury's motorcycle), upscale it, and compare the result with bicubic.

    Args:
        output: A folder for demo_left.png, demo_right.png and comparison.png.
        overwrite: Replace files of those names that twinsr did not write.
    """
    targets = [output / f"{name}.png" for name in ("demo_left", "demo_right", "comparison")]
    check_output(targets[0], ".png")
    if not overwrite:
        refuse_replacing(targets)
    with options.open_stereo() as upscale:
        truths = [crop_to_multiple(view, upscale.scale) for view in motorcycle()]
        reduced = [reduce_bicubic(view, upscale.scale) for view in truths]
        left, right = upscale(*reduced)
    methods = {"bicubic": enlarge_bicubic(reduced[0], upscale.scale), upscale.description.name: left}
    scored = {f"{name}: {psnr(picture, truths[0]):.2f} dB": picture for name, picture in methods.items()}
    pictures = left, right, zoomed_comparison({**scored, "original": truths[0]})
    write_pictures(dict(zip(targets, map(Picture, pictures), strict=True)))
    print(*scored, *targets, sep="\n")


def main(arguments: list[str]) -> None:
    run_command(demo, arguments)
