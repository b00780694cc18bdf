"""Dual lens: quality on cases with a truth, and the time and memory of the whole command."""

from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from common import heading, report, twinsr

from twinsr.datasets import find_dual_lens_shots


def main(data: Path, paper: bool = False, keep: Path | None = None) -> None:
    """`data` holds synthetic/ and real/.

    Args:
        paper: Run the paper recipe in full on bedroom_ag_x2 instead: a quarter of an hour on one core.
        keep: A folder for the real pairs' results.
    """
    heading("Dual lens")
    bedroom = data / "synthetic/bedroom_ag_x2"
    run = twinsr("eval", *((bedroom, "--recipe", "paper") if paper else (bedroom.parent,)), "--json")
    for name, methods in run.json["scenes"].items():
        report(
            f"{name}: bicubic, no fusion, fusion", ", ".join(f"{own['psnr']:.2f}" for own in methods.values()) + " dB"
        )
    if paper:
        report("the paper recipe", f"{run.core_seconds:.0f} core-seconds")
        return
    with TemporaryDirectory() as scratch:
        for name, pair in (find_dual_lens_shots(bedroom) | find_dual_lens_shots(data / "real")).items():
            scale = 4 if "4x" in name else 2
            run = twinsr("dual-lens", *pair, "--scale", scale, "-o", (keep or Path(scratch)) / f"{name}.png")
            report(
                f"{name}, x{scale}", f"{run.seconds:.1f} s, {run.core_seconds:.1f} core-seconds, {run.peak_mb:.0f} MB"
            )


if __name__ == "__main__":
    tyro.cli(main)
