"""Scoring dual-lens cases by ZeDuSR's protocol: luma PSNR and SSIM over the whole frame."""

import logging
from collections.abc import Iterable
from pathlib import Path

import cv2

from twinsr.comparison import zoomed_comparison
from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images import Picture, write_pictures
from twinsr.metrics import luma_scores
from twinsr.runtime.dual_lens.adapted_pair import AdaptedPair
from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.train.evaluation.dual_lens_cases import Case
from twinsr.train.evaluation.scores import BICUBIC, MODEL, Scores

log = logging.getLogger(__name__)

NO_FUSION = "no fusion"


def evaluate_dual_lens(cases: Iterable[Case], options: Adaptation, device: str, crops: Path | None) -> Scores:
    """Each case is adapted to from its wide and tele alone."""
    scores = Scores(f"{options.recipe}, with fusion", None, notes=["Luma, on rounded output. Bicubic is OpenCV's."])
    for case in cases:
        outputs = {BICUBIC: cv2.resize(case.wide, size_of(case.truth), interpolation=cv2.INTER_CUBIC)}
        try:
            with AdaptedPair(case.wide, case.tele, case.scale, options, device) as pair:
                outputs |= {NO_FUSION: pair.enlarged(fusion=False), MODEL: pair.enlarged(fusion=True)}
        except TwinsrError as error:
            raise TwinsrError(f"{case.name}: {error}") from error
        scored = scores.scenes[case.name] = {
            name: luma_scores(picture, case.truth) for name, picture in outputs.items()
        }
        log.info("%r: %s", case.name, ", ".join(f"{name} {metrics['psnr']:.2f} dB" for name, metrics in scored.items()))
        if crops:
            write_pictures({crops / f"{case.name}.png": Picture(zoomed_comparison({**outputs, "truth": case.truth}))})
    return scores
