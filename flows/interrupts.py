"""Ctrl-C while libraries load on several threads."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def outside_import_locks() -> Iterator[None]:
    """Put off an interrupt that comes inside Python's import machinery, by moments.

    There it can be lost and leave the import lock held, for which other threads then wait forever.
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        if frame and frame.f_globals.get("__name__") == "importlib._bootstrap":
            threading.Timer(0.02, signal.pthread_kill, [threading.get_ident(), number]).start()
        else:
            usual(number, frame)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
