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
from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.runtime.dual_lens.rig import DualLensUpscaler
from twinsr.runtime.dual_lens.shot import Shot
from twinsr.train.evaluation.dual_lens_cases import Case
from twinsr.train.evaluation.scores import BICUBIC, MODEL, Scores

log = logging.getLogger(__name__)

NO_FUSION = "no fusion"


def evaluate_dual_lens(cases: Iterable[Case], how: Adaptation, device: str, crops: Path | None) -> Scores:
    """Each case is adapted to from its wide and tele alone."""
    scores = Scores(f"{how.recipe}, with fusion", None, notes=["Luma, on rounded output. Bicubic is OpenCV's."])
    for case in cases:
        try:
            overlap = Shot.of(case.wide, case.tele).aligned(case.scale)
        except TwinsrError as error:
            raise TwinsrError(f"{case.name}: {error}") from error
        with DualLensUpscaler.from_overlaps([overlap], how, device) as rig:
            outputs = {
                BICUBIC: cv2.resize(case.wide, size_of(case.truth), interpolation=cv2.INTER_CUBIC),
                NO_FUSION: rig(case.wide),
                MODEL: rig.fused(case.wide, overlap),
            }
        scored = scores.scenes[case.name] = {
            name: luma_scores(picture, case.truth) for name, picture in outputs.items()
        }
        log.info("%r: %s", case.name, ", ".join(f"{name} {metrics['psnr']:.2f} dB" for name, metrics in scored.items()))
        if crops:
            write_pictures({crops / f"{case.name}.png": Picture(zoomed_comparison({**outputs, "truth": case.truth}))})
    return scores
