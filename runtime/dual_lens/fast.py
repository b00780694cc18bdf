"""The default recipe: measure the camera, then fine-tune a pretrained network on pictures put through it."""

import copy
import logging
import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator

from twinsr.models.lens import Lens
from twinsr.models.muon import muon_optimisers
from twinsr.models.network import Network
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.fitting import as_batch, counted, mixed_precision
from twinsr.runtime.dual_lens.overlap import Overlap
from twinsr.runtime.dual_lens.pairs import Pair, photograph_pairs, real_pairs, tele_pairs

log = logging.getLogger(__name__)

STEPS, RATE = 500, 2e-3
_PATCH, _BATCH = 32, 6
_TELE_SHARE = 0.75
_POOR_LIGHT_SHARE = 0.1
_UNEXPLAINED = 2.0
_CHECK_SIDE, _CHECK_PIECES = 192, 6
_LEAST_REAL_GAIN_DB = 0.1
_LEAST_SAFE_STRENGTH = 0.6

Source = tuple[list[Pair], float]
"""Pairs, and the share of patches to take from them."""


@dataclass(frozen=True)
class Check:
    """A network on the held-out part of the overlap, against the aligned tele."""

    error: float
    bicubic_error: float
    best_strength: float
    """The multiple of its change from bicubic that would fit best. Under a half, it is worse than bicubic."""

    @property
    def gain_db(self) -> float:
        return 10 * math.log10(self.bicubic_error / self.error)


def adapt_fast(
    network: Lens,
    overlaps: list[Overlap],
    camera: Camera,
    steps: int,
    rate: float,
    device: torch.device,
    random: Generator,
) -> tuple[Lens, dict[str, float | bool]]:
    """The adapted network, and what the check found."""
    own = [pair for overlap in overlaps for pair in tele_pairs(overlap, camera, random)]
    simulated = [(own, _TELE_SHARE), (list(photograph_pairs(camera, random)), 1 - _TELE_SHARE)]
    _fit(network, simulated, steps, rate, device, random)

    real, held = zip(*map(real_pairs, overlaps), strict=True)
    checked = check(network, list(held), device)
    imitated = [pair._replace(low=camera.developed(o.blurred, random)) for pair, o in zip(held, overlaps, strict=True)]
    # A network that does much better on the imitation than on the real frame has met a camera that no kernel explains.
    unexplained = checked.error / check(network, imitated, device).error
    used_real = False
    if unexplained > _UNEXPLAINED:
        rival = copy.deepcopy(network)
        sources = [(list(real), 0.5), *((pairs, share / 2) for pairs, share in simulated)]
        _fit(rival, sources, steps // 2, RATE / 2, device, random)
        rival_checked = check(rival, list(held), device)
        if rival_checked.gain_db > checked.gain_db + _LEAST_REAL_GAIN_DB:
            network, checked, used_real = rival, rival_checked, True

    strength = 1.0 if checked.best_strength >= _LEAST_SAFE_STRENGTH else max(checked.best_strength, 0.0)
    if strength < 1:
        log.warning("the adapted network did not hold up on the held-out overlap: kept %.0f%% of it", 100 * strength)
        for weight in network.head.parameters():
            weight.data *= strength
        checked = check(network, list(held), device)
    return network, {
        "held_out_gain_db": round(checked.gain_db, 3),
        "real_pairs": used_real,
        "strength": strength,
        "unexplained": round(unexplained, 2),
    }


@torch.no_grad()
def check(network: Network, pairs: list[Pair], device: torch.device) -> Check:
    sums = np.full(3, 1e-9)
    for piece in (piece for pair in pairs for piece in _most_telling(pair)):
        low, high, weight = as_batch([piece], device)
        bicubic = cv2.resize(piece.low / np.float32(255), piece.high.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        plain = torch.from_numpy(bicubic).to(device).clamp(0, 1)
        change, wanted = network(low).clamp(0, 1) - plain, high.clamp(0, 1) - plain
        sums += [float((weight * a * b).sum()) for a, b in ((wanted, wanted), (wanted, change), (change, change))]
    wanted_energy, agreement, change_energy = sums.tolist()
    error = max(wanted_energy - 2 * agreement + change_energy, 1e-9)
    return Check(error, wanted_energy, agreement / change_energy)


def _most_telling(pair: Pair) -> list[Pair]:
    """The pieces with the most trusted detail; all of a large overlap would take longer than training."""
    tops, lefts = (range(0, side, _CHECK_SIDE) for side in pair.weight.shape)
    pieces = [pair.patch(top, left, _CHECK_SIDE) for top in tops for left in lefts]
    return sorted(pieces, key=lambda piece: -_detail(piece.high, piece.weight))[:_CHECK_PIECES]


def _detail(high: np.ndarray, weight: np.ndarray) -> float:
    step = len(high) // len(weight)
    return float(np.sum(np.abs(np.diff(high[::step, ::step, 1].astype(np.float32))) * weight[:, 1:]))


def _fit(
    network: Network, sources: list[Source], steps: int, rate: float, device: torch.device, random: Generator
) -> None:
    side = _PATCH
    pools, shares = [[pair.at_least(side) for pair in pairs] for pairs, _ in sources], [share for _, share in sources]

    def patch(pool: list[Pair]) -> Pair:
        pair = pool[random.integers(len(pool))]
        corners = random.integers(np.subtract(pair.weight.shape, side - 1), size=(2, 2))
        tried = (pair.patch(top, left, side) for top, left in corners.tolist())
        chosen = max(tried, key=lambda piece: _detail(piece.high, piece.weight))
        return chosen.in_poor_light(random) if random.random() < _POOR_LIGHT_SHARE else chosen

    optimisers = muon_optimisers(network, rate, (0.9, 0.99), 0.0)
    for step in counted(steps, "adapting"):
        low, high, weight = as_batch([patch(pools[n]) for n in random.choice(len(pools), _BATCH, p=shares)], device)
        with mixed_precision(device):
            output = network(low)
        errors = (weight * (output - high).square()).flatten(1).mean(1)
        (errors + 1e-4).log().mean().backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 10, 1 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
