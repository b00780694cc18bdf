"""What `twinsr eval` compares: our models, other projects' graphs, and folders of outputs."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.export.exporter import description_for
from twinsr.resize import enlarge_bicubic
from twinsr.runtime.catalogue import shipped_names
from twinsr.runtime.stereo import StereoUpscaler
from twinsr.runtime.upscaler import Upscaler
from twinsr.train.evaluation.foreign_graph import ForeignGraph, is_foreign_graph
from twinsr.train.evaluation.scores import BICUBIC, MODEL

_MOST_TIMED_CALLS, _TIMED_SECONDS = 9, 0.5
_RESERVED_NAMES = (BICUBIC, MODEL, "truth")

Views = Sequence[np.ndarray]


@dataclass(frozen=True)
class Method:
    name: str
    scale: int | None = None
    """None for a folder, whose pictures do not say."""
    enlarge: Callable[[Views], Views] | None = None
    is_stereo: bool = False
    """Whether a view's result depends on the other view."""
    folder: Path | None = None
    runs_on: str = ""
    is_ours: bool = False

    def milliseconds(self, views: Views) -> float:
        """The median of a few calls. It must have seen this size before, or its setting up would count."""
        assert self.enlarge
        seconds: list[float] = []
        while len(seconds) < _MOST_TIMED_CALLS and sum(seconds) < _TIMED_SECONDS:
            start = time.perf_counter()
            self.enlarge(views)
            seconds.append(time.perf_counter() - start)
        return 1000 * median(seconds)


def bicubic(scale: int) -> Method:
    return Method(BICUBIC, scale, lambda views: [enlarge_bicubic(view, scale) for view in views])


@contextmanager
def opened(models: Sequence[str], average_with: Sequence[str], options: dict[str, Any]) -> Iterator[list[Method]]:
    """Each with a name of its own. `options` are an `Upscaler`'s; other projects' graphs take only the device."""
    models = [model for model in dict.fromkeys(models) if model != BICUBIC]
    if average_with and len(models) != 1:
        raise TwinsrError("--average-with belongs to one model: give one --model")
    with ExitStack() as stack:
        methods = [_open(model, average_with, options, stack) for model in models]
        counts = Counter([*_RESERVED_NAMES, *(method.name for method in methods)])
        yield [
            method if counts[method.name] == 1 else replace(method, name=model)
            for method, model in zip(methods, models, strict=True)
        ]


def _open(model: str, average_with: Sequence[str], options: dict[str, Any], stack: ExitStack) -> Method:
    path = Path(model).expanduser()
    if model not in shipped_names():
        if path.is_dir():
            return Method(f"{path.absolute().name}/", folder=path)
        if path.suffix.lower() == ".onnx" and is_foreign_graph(path):
            graph = ForeignGraph(path, options["device"])
            runs_on = f"{graph.backend}, {graph.reading()}"
            return Method(path.name, graph.description.scale, lambda views: list(map(graph, views)), runs_on=runs_on)
    is_stereo = description_for(model).views == 2
    upscaler = stack.enter_context((StereoUpscaler if is_stereo else Upscaler)([model, *average_with], **options))

    def enlarge(views: Views) -> Views:
        return upscaler.upscale(views) if is_stereo else [upscaler.upscale([view])[0] for view in views]

    return Method(upscaler.description.name, upscaler.scale, enlarge, is_stereo, runs_on=upscaler.backend, is_ours=True)
