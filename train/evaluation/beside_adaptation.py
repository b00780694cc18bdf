"""Other methods' scores on dual-lens cases, beside those of adapting to each case."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from twinsr.comparison import zoomed_comparison
from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.files import refuse_overwriting
from twinsr.images import Picture, write_pictures
from twinsr.metrics import luma_scores
from twinsr.train.evaluation.dual_lens_cases import Case
from twinsr.train.evaluation.given_outputs import read_output, single_outputs
from twinsr.train.evaluation.methods import Method
from twinsr.train.evaluation.scores import Metrics, Scores


def scored_beside(
    adapt: Callable[[Iterable[Case]], Scores], cases: Iterable[Case], methods: list[Method], crops: Path | None
) -> Scores:
    """Each case goes to the other methods first, since their faults show at once and adapting takes long."""
    if not methods:
        return adapt(cases)
    if stereo := [method.name for method in methods if method.is_stereo]:
        raise TwinsrError(f"{stereo[0]} needs a stereo pair: on dual-lens cases, give single-view models or folders")
    given: dict[str, dict[str, tuple[Path]]] = {}
    if any(method.folder for method in methods):
        cases = list(cases)  # outputs are matched against all the names
        names = [case.name for case in cases]
        given = {method.name: single_outputs(method.folder, names) for method in methods if method.folder}
        if crops:
            files = [path for outputs in given.values() for (path,) in outputs.values()]
            refuse_overwriting(files, [crops / f"{name}{end}.png" for name in names for end in ("", "_others")])
    others: dict[str, dict[str, Metrics]] = {}

    def in_passing() -> Iterator[Case]:
        for case in cases:
            outputs = {method.name: _output(method, case, given) for method in methods}
            others[case.name] = {name: luma_scores(picture, case.truth) for name, picture in outputs.items()}
            if crops:
                sheet = zoomed_comparison({**outputs, "truth": case.truth})
                write_pictures({crops / f"{case.name}_others.png": Picture(sheet)})
            yield case

    scores = adapt(in_passing())
    for name, scene in scores.scenes.items():
        scene.update(others[name])
    scores.notes += [f"{method.name}: {method.runs_on}." for method in methods if method.runs_on]
    return scores


def _output(method: Method, case: Case, given: dict[str, dict[str, tuple[Path]]]) -> np.ndarray:
    if method.enlarge is None:
        return read_output(*given[method.name][case.name], size_of(case.truth), case.scale)
    if method.scale != case.scale:
        raise TwinsrError(f"{method.name} is x{method.scale}, and {case.name} is x{case.scale}: score each by itself")
    return method.enlarge([case.wide])[0]
