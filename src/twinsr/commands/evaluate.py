"""twinsr eval DATASET --model M"""

from json import dumps
from pathlib import Path

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.console import run_command, table
from twinsr.datasets import holds_dual_lens_shots
from twinsr.errors import TwinsrError
from twinsr.files import check_output
from twinsr.host import keep_freed_memory
from twinsr.runtime.dual_lens.options import DEFAULT_ADAPTATION, Adaptation
from twinsr.train.evaluation.dual_lens_cases import Blur, made_cases, stored_cases, write_cases
from twinsr.train.evaluation.scores import BICUBIC, MODEL, Scores
from twinsr.train.evaluation.stereo import Protocol, evaluate_stereo
from twinsr.train.recipe import Degradation


def evaluate(
    dataset: Path,
    /,
    options: ModelOptions = DEFAULTS,
    scale: int | None = None,
    degradation: Degradation = "given",
    one_view: bool = False,
    perceptual: bool = False,
    disparity: bool = False,
    json: bool = False,
    csv: Path | None = None,
    crops: Path | None = None,
    dual_lens: Blur | None = None,
    save_cases: Path | None = None,
    how: Adaptation = DEFAULT_ADAPTATION,
) -> None:
    """Score a model beside bicubic: RGB PSNR and SSIM on rounded output, the mean of both views, as in the papers.

    Args:
        dataset: A folder of full-size stereo pairs, or of dual-lens cases (wide, tele and truth), scored on luma.
        scale: For '--model bicubic', which scores the baseline alone (default 4), and for --dual-lens (default 2).
        degradation: How inputs are made. 'given' is the folder's own reduced pairs, or bicubic where it has none.
        one_view: Give the model each view twice, to see what the second view is worth.
        perceptual: Add LPIPS, disparity error and the perceptual score made from them. Needs PyTorch.
        disparity: Add the error of OpenCV's SGBM on the output, against SGBM on the true pair.
        json: Print JSON instead of a table.
        csv: Write each scene's scores to this file.
        crops: Write a zoomed comparison of each scene to this folder.
        dual_lens: Make ZeDuSR's kind of cases from the stereo pairs, with this degradation, and score those.
        save_cases: Write the cases that --dual-lens makes to this folder, instead of scoring them.
    """
    if csv:
        check_output(csv, ".csv")
    protocol = Protocol(scale, degradation, one_view, perceptual, disparity or perceptual, how.paper.vgg, crops)
    if save_cases and not dual_lens:
        raise TwinsrError("--save-cases writes what --dual-lens makes: add --dual-lens ig, ag or ig-jpeg")
    if dual_lens or holds_dual_lens_shots(dataset):
        from twinsr.train.evaluation.dual_lens import evaluate_dual_lens

        if protocol != Protocol(scale, vgg=how.paper.vgg, crops=crops) or options != ModelOptions(
            device=options.device
        ):
            raise TwinsrError("dual-lens cases are each adapted to, so stereo options do not apply: use --recipe")
        cases = made_cases(dataset, dual_lens, scale or 2) if dual_lens else stored_cases(dataset)
        if save_cases:
            print(*write_cases(cases, save_cases), sep="\n")
            return
        keep_freed_memory()
        scores = evaluate_dual_lens(cases, how, options.device, crops)
    elif options.model == BICUBIC:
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
    return "\n".join(
        [f"{len(scores.scenes)} scenes" + f" at x{scores.scale}" * bool(scores.scale), table(rows), *scores.notes]
    )


def main(arguments: list[str]) -> None:
    run_command(evaluate, arguments)
