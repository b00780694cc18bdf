"""Two short, real fine-tunes of the shipped SCGLANet: SCGLAGAN for LPIPS, and track 3 for degraded pairs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from common import heading, psnr_on, report, run_script, twinsr

LITE = "scglanet-lite-x4"
SMALL = ("--init", LITE, "--varied", "--block-drop", 0, "--precision", "auto")
TRACK2: tuple = ("--patch", "24x16", "--batch", 2, "--steps", 1500, "--discriminator-width", 8, "--adversarial", 0.01)
TRACK2 += ("--optimiser", "muon", "--learning-rate", 3e-3, "--schedule", "trapezoid")
TRACK3 = ("--patch", "48x20", "--batch", 4, "--steps", 300, "--learning-rate", 5e-4)


def main(data: Path, kitti: Path) -> None:
    """Run both fine-tunes, and score each beside the shipped model.

    Args:
        data: The training pairs.
        kitti: The test pairs.
    """
    heading("Fine-tunes")
    with TemporaryDirectory() as scratch:
        tuned = {}
        for preset, options in (("track2", TRACK2), ("track3", TRACK3)):
            run = twinsr("train", preset, *SMALL, *options, "--data", data, "--out", Path(scratch, preset))
            tuned[preset] = Path(scratch, preset, "model.safetensors")
            report(f"{preset}: training", f"{run.core_seconds:.0f} core-seconds")
        for what, model in (("shipped", LITE), ("track3", tuned["track3"])):
            degraded = psnr_on(kitti, model, "--backend", "torch", "--degradation", "track3")
            report(f"{what}, on track-3-like inputs", f"{degraded:.3f} dB")
        for what, model in (("shipped", LITE), ("track2", tuned["track2"])):
            scores = twinsr("eval", kitti, "--model", model, "--backend", "torch", "--perceptual", "--json").json
            report(
                f"{what}, on clean inputs", ", ".join(f"{key} {value:.4f}" for key, value in scores["model"].items())
            )


if __name__ == "__main__":
    run_script(main)
