"""ZeDuSR's ablations: each flow network and each backbone on one case, at one schedule."""

import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from common import heading, report, run_script

from twinsr.host import keep_freed_memory
from twinsr.runtime.dual_lens.options import Adaptation, PaperOptions
from twinsr.runtime.dual_lens.paper import recipe
from twinsr.train.evaluation.dual_lens import evaluate_dual_lens
from twinsr.train.evaluation.dual_lens_cases import stored_cases


def main(
    case: Path,
    flows: tuple[str, ...] = ("flownet", "spynet", "pwcnet"),
    backbones: tuple[str, ...] = ("rcan", "csnln", "swinir"),
    for_flows: str = "swinir",
    alignment_steps: int = 200,
    steps: int = 600,
) -> None:
    """Score the paper recipe with each backbone on the first flow network, and then with each other flow network.

    Args:
        case: A folder of one case: wide.png, tele.png and truth.png.
        flows: The flow networks.
        backbones: The backbones.
        for_flows: The backbone that the flow networks are compared on.
        alignment_steps: Steps of each flow network. The authors take 1000.
        steps: Steps of each backbone. The authors take 3000.
    """
    heading(f"ZeDuSR's ablations, {alignment_steps} + {steps} steps")
    keep_freed_memory()
    cases, align, aligned = [next(stored_cases(case))], recipe.aligned_pair, {}
    start = time.process_time()

    def aligned_once(overlap: Any, options: PaperOptions, *rest: Any) -> Any:
        """An alignment is seeded and does not depend on the backbone, so rows share it."""
        nonlocal start
        if options.flow not in aligned:
            aligned[options.flow] = align(overlap, options, *rest)
            report(f"aligning by {options.flow}", f"{time.process_time() - start:.0f} core-seconds")
            start = time.process_time()
        return aligned[options.flow]

    rows = [(flows[0], backbone) for backbone in backbones] + [(flow, for_flows) for flow in flows[1:]]
    for flow, backbone in rows:
        options = Adaptation("paper", backbone, steps, paper=PaperOptions(flow=flow, alignment_steps=alignment_steps))
        start = time.process_time()
        with patch.object(recipe, "aligned_pair", aligned_once):
            means = evaluate_dual_lens(cases, options, "auto", None).means()
        figures = ", ".join(f"{own['psnr']:.2f} dB / {own['ssim']:.4f}" for own in means.values())
        report(
            f"{flow}, {backbone}: bicubic, no fusion, fusion",
            f"{figures}; {time.process_time() - start:.0f} core-seconds",
        )


if __name__ == "__main__":
    run_script(main)
