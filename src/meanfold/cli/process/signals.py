"""Ctrl-C, `kill` and a closed terminal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def handling_stops(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Send the signals that ask for a stop to ``handler`` for a while."""
    gets_signals = threading.current_thread() is threading.main_thread()
    with ExitStack() as restore:
        for stop in _STOPS if gets_signals else ():
            if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
                restore.callback(signal.signal, stop, signal.signal(stop, handler))
        yield
