"""twinsr eval DATASET --model M [--model OTHER ...]"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import Annotated

import tyro

from twinsr.commands.options import ModelOptions
from twinsr.console import run_command
from twinsr.datasets import holds_dual_lens_shots
from twinsr.errors import TwinsrError
from twinsr.files import check_output
from twinsr.host import keep_freed_memory
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.dual_lens.options import DEFAULT_ADAPTATION, Adaptation, PaperOptions
from twinsr.train.evaluation.beside_adaptation import scored_beside
from twinsr.train.evaluation.dual_lens_cases import Blur, made_cases, stored_cases, write_cases
from twinsr.train.evaluation.methods import Method, opened
from twinsr.train.evaluation.stereo import Protocol, evaluate_stereo
from twinsr.train.recipe import Degradation


@dataclass(frozen=True)
class MethodOptions(ModelOptions):
    model: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = ()  # type: ignore[assignment]
    """Give it once for each method: a shipped name, a model file, any ONNX upscaler of one picture, or a folder of
    another method's outputs. 'bicubic' scores the baseline alone. Without it, the default model."""

    @contextmanager
    def open_methods(self, *by_default: str) -> Iterator[list[Method]]:
        with opened(self.model or by_default, self.average_with, self.keywords()) as methods:
            if self != MethodOptions(self.model, device=self.device) and not any(each.is_ours for each in methods):
                raise TwinsrError("none of twinsr's models is being scored, so of their options give only --device")
            yield methods


_DEFAULTS = MethodOptions()


def evaluate(
    dataset: Path,
    /,
    options: MethodOptions = _DEFAULTS,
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
    adaptation: Adaptation = DEFAULT_ADAPTATION,
) -> None:
    """Compare methods with bicubic and with each other, by quality and time.

    PSNR and SSIM are on RGB and rounded output, the mean of both views, as in the papers.

    Args:
        dataset: A folder of full-size stereo pairs, or of dual-lens cases (wide, tele and truth), scored on luma.
        scale: Where no model says: for bicubic or folders alone (default 4), and for --dual-lens (default 2).
        degradation: How inputs are made. 'given' is the folder's own reduced pairs, or bicubic where it has none.
        one_view: Give each stereo model each view twice, to see what the second view is worth.
        perceptual: Add LPIPS (VGG-16), disparity error and the perceptual score made from them. Needs PyTorch.
        disparity: Add the error of OpenCV's SGBM on the output, against SGBM on the true pair.
        json: Print JSON instead of a table.
        csv: Write each scene's scores to this file.
        crops: Write to this folder one detail of each scene, from every method side by side.
        dual_lens: Make ZeDuSR's kind of cases from the stereo pairs, with this degradation, and score those.
        save_cases: Write the cases that --dual-lens makes to this folder, instead of scoring them.
    """
    if csv:
        check_output(csv, ".csv")
    protocol = Protocol(scale, degradation, one_view, perceptual, disparity or perceptual, adaptation.paper.vgg, crops)
    if save_cases and not dual_lens:
        raise TwinsrError("--save-cases writes what --dual-lens makes: add --dual-lens ig, ag or ig-jpeg")
    keep_freed_memory()
    if dual_lens or holds_dual_lens_shots(dataset):
        from twinsr.train.evaluation.dual_lens import evaluate_dual_lens

        if protocol != Protocol(scale, vgg=protocol.vgg, crops=crops):
            raise TwinsrError("dual-lens cases are each adapted to, so stereo options do not apply: use --recipe")
        cases = made_cases(dataset, dual_lens, scale or 2) if dual_lens else stored_cases(dataset)
        if save_cases:
            print(*write_cases(cases, save_cases), sep="\n")
            return
        with options.open_methods() as methods:
            scores = scored_beside(
                lambda each: evaluate_dual_lens(each, adaptation, options.device, crops), cases, methods, crops
            )
    else:
        if adaptation != Adaptation(paper=PaperOptions(vgg=protocol.vgg)):
            raise TwinsrError(f"{dataset} holds no dual-lens cases to adapt to: add --dual-lens ig, ag or ig-jpeg")
        with options.open_methods(DEFAULT_MODEL) as methods:
            scores = evaluate_stereo(dataset, methods, protocol)
    if csv:
        scores.write_csv(csv)
    print(dumps(scores.to_dict(), indent=1) if json else scores.summary())


def main(arguments: list[str]) -> None:
    run_command(evaluate, arguments)
