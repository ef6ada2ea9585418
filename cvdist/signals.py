"""Turning a request to stop into an orderly exit."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

RESUMABLE = 75  # EX_TEMPFAIL


class Terminated(SystemExit):
    """The process was asked to stop; finished work is saved."""

    def __init__(self) -> None:
        super().__init__(RESUMABLE)


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second request must not cut the clean-up short
    raise Terminated


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, unless the program has a handler of its own."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
