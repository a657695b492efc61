"""Ctrl-C, `kill` and a closed terminal."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def handling_stops(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Send the signals that ask for a stop to ``handler`` for a while."""
    with ExitStack() as restore:
        for stop in _STOPS if _gets_signals() else ():
            if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
                restore.callback(signal.signal, stop, signal.signal(stop, handler))
        yield


@contextmanager
def interrupting(interrupt: Callable[[], None]) -> Iterator[None]:
    """Call ``interrupt`` as soon as such a signal arrives.

    Python runs a handler only between its own steps, and one step of DuckDB can take minutes.
    """
    if not _gets_signals():
        yield
        return
    receiver, sender = socket.socketpair()

    def watch() -> None:
        while arrived := receiver.recv(1):
            if arrived[0] in _STOPS:
                interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    with receiver, sender:
        sender.setblocking(False)
        previous = signal.set_wakeup_fd(sender.fileno())
        try:
            watcher.start()
            yield
        finally:
            signal.set_wakeup_fd(previous)
            sender.close()
            watcher.join()
