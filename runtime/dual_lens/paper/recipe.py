"""ZeDuSR from the shared front end on: learned alignment, then training on the aligned pair."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator

from twinsr.errors import TwinsrError
from twinsr.models.network import Network
from twinsr.runtime.dual_lens.colour import match_colour
from twinsr.runtime.dual_lens.fitting import as_batch, counted, mixed_precision
from twinsr.runtime.dual_lens.options import Adaptation, PaperOptions
from twinsr.runtime.dual_lens.overlap import Overlap, noise_energy
from twinsr.runtime.dual_lens.pairs import Pair
from twinsr.runtime.dual_lens.paper.alignment import Alignment, charbonnier
from twinsr.runtime.dual_lens.paper.flow_network import SIDE_MULTIPLE
from twinsr.runtime.dual_lens.paper.sampling import PatchSampler
from twinsr.runtime.dual_lens.trust import trust


class Schedule(NamedTuple):
    patch: int
    steps: int
    halvings: tuple[int, ...]
    frequency_from: float


SCHEDULES = {
    "synthetic": Schedule(32, 3000, (5, 500, 1000, 2000), 0.6),
    "real": Schedule(128, 2000, (5, 500, 1000, 1500), 0.7),
}
_BATCH, _RATE, _UNIFORM_STEPS = 8, 2e-4, 100
_TRIM, _FURTHER_TRIM = 3, 4  # the front end has already taken 2 of the authors' first 5
_REAL_ABOVE = 512
_LARGEST_SIDE = 1024  # every alignment step takes the whole crop
_MASKED_BELOW = 0.1


def adapt_paper(
    network: Network, overlaps: list[Overlap], adaptation: Adaptation, device: torch.device, random: Generator
) -> Network:
    options = adaptation.paper
    large = max(overlaps[0].sampler.size) > _REAL_ABOVE
    schedule = SCHEDULES[options.schedule if options.schedule != "auto" else "real" if large else "synthetic"]
    samplers = [PatchSampler(*aligned_pair(overlap, options, schedule, device), schedule.patch) for overlap in overlaps]

    optimiser = torch.optim.Adam(network.parameters(), _RATE, fused=True)
    steps = adaptation.steps or schedule.steps
    for step in counted(steps, "training"):
        scheduled = step * schedule.steps / steps
        optimiser.param_groups[0]["lr"] = _RATE / 2 ** sum(scheduled >= at for at in schedule.halvings)
        guided = "sampling" not in options.without and scheduled >= _UNIFORM_STEPS and random.random() < 0.5
        patches = [samplers[random.integers(len(samplers))].patch(guided, random) for _ in range(_BATCH)]
        low, high, weight = as_batch(patches, device)
        with mixed_precision(device):
            output = network(low)
        optimiser.zero_grad()
        charbonnier(output - high, weight).backward()
        optimiser.step()
    return network


def aligned_pair(
    overlap: Overlap, options: PaperOptions, schedule: Schedule, device: torch.device
) -> tuple[Pair, np.ndarray | None]:
    """The warped wide against the tele as the homography alone placed it, and the discriminator's map."""
    sampler, camera, scale = overlap.sampler, overlap.camera, overlap.camera.scale
    inside, wide = sampler.inside(None), overlap.wide.astype(np.float32)
    tele = sampler.read(None)
    matching = inside * overlap.trust
    tele = (
        match_colour(cv2.resize(tele, sampler.size, interpolation=cv2.INTER_AREA), wide, matching)
        .apply(tele)
        .clip(0, 255)
    )
    # What the front end could not match at all is hidden, moving or out of focus.
    whole = Pair(wide, tele, inside * (overlap.trust > _MASKED_BELOW))

    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    sides = [min(side - 2 * _TRIM, _LARGEST_SIDE) // SIDE_MULTIPLE * SIDE_MULTIPLE for side in (height, width)]
    if min(sides) < 2 * SIDE_MULTIPLE:
        raise TwinsrError(f"the overlap is {width}x{height}, and the paper recipe needs 38x38: use the fast recipe")
    pair = whole.cut(top + (height - sides[0]) // 2, left + (width - sides[1]) // 2, *sides)

    realness = None
    if "alignment" not in options.without:
        reduced = cv2.resize(pair.high, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_LINEAR)
        tensors = (
            torch.tensor(x[None], device=device).permute(0, 3, 1, 2)
            for x in (pair.low, reduced, pair.weight[..., None])
        )
        wide_crop, tele_crop, weight = tensors
        warped, judged = Alignment(wide_crop / 255, tele_crop / 255, weight, options).run(schedule.frequency_from)
        pair = pair._replace(low=255 * warped[0].permute(1, 2, 0).contiguous().cpu().numpy())
        realness = None if judged is None else judged[0, 0].cpu().numpy()
    blurred = camera.blurred(pair.high)
    pair = pair._replace(
        weight=pair.weight * (trust(pair.low, blurred, noise_energy(camera, blurred), pair.weight) > _MASKED_BELOW)
    )
    return pair.cut(_FURTHER_TRIM, _FURTHER_TRIM, *(side - 2 * _FURTHER_TRIM for side in sides)), realness
