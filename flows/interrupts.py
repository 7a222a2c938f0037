"""Ctrl-C while libraries load on several threads, and Java's objects are finalised."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def sure_interrupts() -> Iterator[None]:
    """Send an interrupt again, moments later, if it comes where Python cannot take it.

    A finaliser swallows it. In the import machinery it can also leave the import lock held, for
    which other threads then wait forever.
    """
    usual, report = signal.getsignal(signal.SIGINT), sys.unraisablehook
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        if frame and frame.f_globals.get("__name__") == "importlib._bootstrap":
            _again()
        else:
            usual(number, frame)

    def swallowed(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:
            _again()
        else:
            report(lost)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = swallowed
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        sys.unraisablehook = report


def _again() -> None:
    main = threading.main_thread().ident
    threading.Timer(0.02, signal.pthread_kill, [main, signal.SIGINT]).start()
