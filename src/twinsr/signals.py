"""Ending well when told to end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(react: Callable[[], None], *numbers: signal.Signals) -> Iterator[None]:
    """Only the main thread can have handlers. A signal that the parent process has us ignore stays ignored."""
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [number for number in numbers if is_main and signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: react()) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def unwind() -> None:
    """End as SIGTERM would, but through the code that removes unfinished files."""
    raise SystemExit(128 + signal.SIGTERM)
