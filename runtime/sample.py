"""Real pictures that are always at hand: for the demo, for training, and to check one backend against another."""

from pathlib import Path

import numpy as np
from PIL import Image

from twinsr.errors import TwinsrError
from twinsr.metrics import psnr

_PICTURES = Path(__file__).with_name("pictures")
_PHOTOGRAPHS = ("astronaut", "coffee", "chelsea", "rocket", "camera", "brick", "grass", "gravel")
LEAST_AGREEMENT = {"fp32": 48.0, "fp16": 42.0, "int8": 38.0}
"""PSNR in dB between two runs of one model. Rounding flips a few LSH hashes, so they are never equal; a network
reduced to its bilinear skip scores about 30."""


def motorcycle() -> list[np.ndarray]:
    """Middlebury's motorcycle (Scharstein and others), 741x500."""
    return [_picture(f"motorcycle_{side}") for side in ("left", "right")]


def photographs() -> list[np.ndarray]:
    """Public-domain and CC0 photographs, as RGB. pictures/CREDITS.txt names their makers."""
    return list(map(_picture, _PHOTOGRAPHS))


def _picture(name: str) -> np.ndarray:
    with Image.open(_PICTURES / f"{name}.webp") as picture:
        return np.array(picture.convert("RGB"))


def check_agreement(outputs: list[np.ndarray], expected: list[np.ndarray], precision: str, what: str) -> float:
    """The worse view's PSNR against `expected`. Too low is an error."""
    peak = 255.0 if expected[0].dtype == np.uint8 else 1.0
    finite = all(np.isfinite(output).all() for output in (*outputs, *expected))
    agreement = min(psnr(a, b, peak) for a, b in zip(outputs, expected, strict=True)) if finite else 0.0
    if agreement < LEAST_AGREEMENT[precision]:
        fix = "report it, with the model" if precision == "fp32" else "use a higher precision"
        raise TwinsrError(
            f"{what} agree to only {agreement:.1f} dB, under the {LEAST_AGREEMENT[precision]:.0f} dB expected of "
            f"{precision}, so nothing was kept: {fix}"
        )
    return agreement
