"""Fitting a run's schedule to a time: its first steps are timed, at the full rate, and the rest follows from them."""

_WARM_UP_STEPS = 10  # which compile, and fill caches
_TIMED_SHARE = 0.15
UNFITTED_STEPS = 10**9
"""A schedule so long that its rate has not begun to fall."""


class Budget:
    def __init__(self, minutes: float, first_step: int) -> None:
        self._seconds, self._first_step = 60 * minutes, first_step
        self._mark: tuple[int, float] | None = None

    def steps(self, step: int, seconds: float) -> int | None:
        """How many steps the whole run has time for, once that can be told. Call it after each step."""
        if seconds >= self._seconds:
            return step
        if self._mark is None:
            if step >= self._first_step + _WARM_UP_STEPS:
                self._mark = step, seconds
            return None
        steps_timed, seconds_timed = step - self._mark[0], seconds - self._mark[1]
        if seconds_timed < _TIMED_SHARE * (self._seconds - self._mark[1]):
            return None
        return step + int((self._seconds - seconds) * steps_timed / seconds_timed)
