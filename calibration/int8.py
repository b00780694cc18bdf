"""INT8 calibration: as much of the work in INT8 as a budget in PSNR allows."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from onnx import ModelProto
from tqdm import tqdm

from twinsr.calibration.frames import Frame, frame_of, mosaic, representative_scenes
from twinsr.calibration.layers import Layer, find_layers
from twinsr.calibration.quantise import quantised_graph
from twinsr.calibration.ranges import collect_ranges
from twinsr.console import table
from twinsr.errors import TwinsrError
from twinsr.export.exporter import for_rgb_frames
from twinsr.export.rules import check_rules
from twinsr.metrics import psnr
from twinsr.optics import quantised
from twinsr.progress import progress_hidden
from twinsr.runtime.backends.backend import State
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.graphs.frame_path import bare_network
from twinsr.runtime.graphs.graph import at_size, describe, description_of

log = logging.getLogger(__name__)

DEFAULT_BUDGET_DB, DEFAULT_PAIRS = 0.05, 8


@dataclass(frozen=True)
class Report:
    scenes: list[str]
    budget_db: float
    float_psnr: float
    int8_psnr: float
    layers: list[Layer]
    costs_db: dict[str, float]
    """What each layer costs when it alone is in INT8, by its name."""
    chosen: list[Layer]

    @property
    def int8_share(self) -> float:
        return sum(layer.macs for layer in self.chosen) / sum(layer.macs for layer in self.layers)

    def summary(self) -> str:
        return (
            f"{len(self.chosen)} of {len(self.layers)} layers, {self.int8_share:.0%} of the convolution work, in INT8\n"
            f"PSNR on {len(self.scenes)} calibration pairs: {self.float_psnr:.3f} dB in fp32, {self.int8_psnr:.3f} dB "
            f"in INT8 (budget {self.budget_db} dB)"
        )

    def __str__(self) -> str:
        rows = [("layer", "million MACs", "cost alone, dB", "runs in")]
        for layer in sorted(self.layers, key=lambda layer: -self.costs_db.get(layer.name, -1)):
            cost = "" if layer.kept else f"{self.costs_db[layer.name]:.4f}"
            outcome = "INT8" if layer in self.chosen else f"float ({layer.kept or 'sensitive'})"
            rows.append((layer.name, f"{layer.macs / 1e6:.0f}", cost, outcome))
        return f"{self.summary()}\n\n{table([['pairs:', *self.scenes]])}\n\n{table(rows)}\n"


def score_of(network: ModelProto, frames: list[Frame]) -> float:
    """A bare network's mean PSNR."""
    session, description = OnnxSession(network), description_of(network)
    scores: list[float] = []
    for frame in frames:
        state: State = {}
        outputs = [session.run(feed, state) for feed in frame.feeds(description)][-1]
        scores += map(psnr, (quantised(outputs[name] * 255) for name in description.outputs), frame.truth)
    return fmean(scores)


def calibrate(
    graph: ModelProto, data: Path, budget_db: float = DEFAULT_BUDGET_DB, pairs: int = DEFAULT_PAIRS
) -> tuple[ModelProto, Report]:
    """The graph with Q/DQ pairs, which loses at most `budget_db` on `pairs` pairs chosen from `data`."""
    description = description_of(graph)
    if description.precision != "fp32":
        raise TwinsrError(f"{description.name} is already {description.precision}: calibrate its fp32 graph or weights")
    if not (budget_db > 0 and pairs > 0):
        raise TwinsrError("--budget and --pairs must be positive")
    network = bare_network(graph)
    if network is None:
        raise TwinsrError(f"this graph of {description.name} is finished: calibrate the model that it was made from")
    size = description.default_size
    fixed = at_size(network, size)
    scenes = representative_scenes(data, description.scale, pairs, description.views)
    frames = [frame_of(scene, description, size) for scene in scenes]
    layers = find_layers(fixed)
    candidates = [layer for layer in layers if not layer.kept]
    log.info("collecting ranges on %d pairs, then trying %d layers one at a time", len(frames), len(candidates))
    ranges = collect_ranges(fixed, [name for layer in candidates for name in layer.inputs], frames)

    def score(chosen: list[Layer], on: list[Frame]) -> float:
        return score_of(quantised_graph(fixed, chosen, ranges), on)

    trial = [mosaic(frames, description.scale)]
    trial_psnr, float_psnr = score([], trial), score([], frames)
    tried = tqdm(candidates, "layers", leave=False, disable=progress_hidden())
    costs = {layer.name: trial_psnr - score([layer], trial) for layer in tried}
    candidates.sort(key=lambda layer: costs[layer.name] / layer.macs)

    # The longest run of the cheapest layers that keeps the budget. Each answer kept has been measured on every pair.
    fits, fails, count, int8_psnr = 0, len(candidates) + 1, len(candidates), float_psnr
    while fails - fits > 1:
        measured = score(candidates[:count], frames)
        if float_psnr - measured <= budget_db:
            fits, int8_psnr = count, measured
        else:
            fails = count
        count = (fits + fails) // 2
    if not fits:
        raise TwinsrError(f"no layer of {description.name} fits in {budget_db} dB: raise --budget, or use fp16")

    report = Report(
        [scene.name for scene in scenes], budget_db, float_psnr, int8_psnr, layers, costs, candidates[:fits]
    )
    result = for_rgb_frames(quantised_graph(network, report.chosen, ranges))
    record = {"pairs": len(scenes), "loss_db": round(float_psnr - int8_psnr, 4), "share": round(report.int8_share, 3)}
    describe(result, replace(description_of(result), provenance={**description.provenance, "int8": record}))
    check_rules(result)
    return result, report
