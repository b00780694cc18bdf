"""twinsr eval DATASET --model M"""

from json import dumps
from pathlib import Path

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.console import run_command, table
from twinsr.files import check_output
from twinsr.train.degradations import Degradation
from twinsr.train.evaluation import Protocol, evaluate_stereo
from twinsr.train.scores import BICUBIC, MODEL, Scores


def evaluate(
    dataset: Path,
    /,
    options: ModelOptions = DEFAULTS,
    scale: int | None = None,
    degradation: Degradation = "given",
    one_view: bool = False,
    perceptual: bool = False,
    disparity: bool = False,
    vgg: Path | None = None,
    json: bool = False,
    csv: Path | None = None,
    crops: Path | None = None,
) -> None:
    """Score a model beside bicubic: RGB PSNR and SSIM on rounded output, the mean of both views, as in the papers.

    Args:
        dataset: A folder of full-size stereo pairs.
        scale: Only for '--model bicubic', which scores the baseline alone. The default is 4.
        degradation: How inputs are made. 'given' is the folder's own reduced pairs, or bicubic where it has none.
        one_view: Give the model each view twice, to see what the second view is worth.
        perceptual: Add LPIPS, disparity error and the perceptual score made from them. Needs PyTorch.
        disparity: Add the error of OpenCV's SGBM on the output, against SGBM on the true pair.
        vgg: VGG-16 weights for LPIPS. Without it they come from Hugging Face.
        json: Print JSON instead of a table.
        csv: Write each scene's scores to this file.
        crops: Write a zoomed comparison of each scene to this folder.
    """
    if csv:
        check_output(csv, ".csv")
    protocol = Protocol(scale, degradation, one_view, perceptual, disparity or perceptual, vgg, crops)
    if options.model == BICUBIC:
        scores = evaluate_stereo(dataset, None, protocol)
    else:
        with options.open_stereo() as upscale:
            scores = evaluate_stereo(dataset, upscale, protocol)
    if csv:
        scores.write_csv(csv)
    print(dumps(scores.to_dict(), indent=1) if json else _summary(scores))


def _summary(scores: Scores) -> str:
    means = scores.means()
    rows = [("", *means[BICUBIC])]
    for method, metrics in means.items():
        cells = (f"{value:.{2 if 'psnr' in metric else 4}f}" for metric, value in metrics.items())
        rows.append((scores.model if method == MODEL else method, *cells))
    return "\n".join([f"{len(scores.scenes)} scenes at x{scores.scale}", table(rows), *scores.notes])


def main(arguments: list[str]) -> None:
    run_command(evaluate, arguments)
