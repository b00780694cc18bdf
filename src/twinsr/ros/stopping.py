"""Ending the node at SIGINT or SIGTERM. Under ros2 launch, one Ctrl-C arrives twice."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class Stop:
    """Not an Event, whose lock a second signal could find held by the first."""

    requested: bool = False

    def request(self, *_: object) -> None:
        self.requested = True


@contextmanager
def stop_requests() -> Iterator[Stop]:
    """Once a signal has come, later ones are ignored for good: the process is already ending."""
    stop = Stop()
    before = {number: signal.signal(number, stop.request) for number in _SIGNALS}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if stop.requested else handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """For work too long to wait for. Either signal acts as Python's own Ctrl-C, which an engine's build heeds."""
    on_interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    on_terminate = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
        signal.signal(signal.SIGTERM, on_terminate)
