"""Timing a model through the interface that apps call."""

import time
from dataclasses import dataclass

import numpy as np

from twinsr.description import Size
from twinsr.host import peak_megabytes
from twinsr.runtime.agreement import sample_frames
from twinsr.runtime.upscaler import Upscaler


@dataclass(frozen=True)
class Latency:
    model: str
    backend: str
    precision: str
    size: str
    runs: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    pairs_per_second: float
    peak_host_mb: float
    """Of the whole process. A separate GPU's memory is not in it."""


def measure_latency(upscaler: Upscaler, size: Size, runs: int, warm_up: int) -> Latency:
    spec, sequence = upscaler.spec_for(size), upscaler.sequence()
    frames = sample_frames(spec, size)
    seconds = []
    for _ in range(warm_up + runs):
        start = time.perf_counter()
        if spec.layout:
            sequence.packed(frames[0], spec.layout)
        else:
            sequence(*frames)
        seconds.append(time.perf_counter() - start)
    timed, about = seconds[warm_up:], upscaler.description
    p50, p95, p99 = (1000 * np.percentile(timed, (50, 95, 99))).tolist()
    rate = runs / sum(timed)
    return Latency(
        about.name, upscaler.backend, about.precision, str(size), runs, p50, p95, p99, rate, peak_megabytes()
    )
