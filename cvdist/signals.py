"""Turning Ctrl-C and requests to stop into an orderly exit. None is lost, and none cuts the clean-up short."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

RESUMABLE = 75  # EX_TEMPFAIL

_DEFAULT_HANDLERS = {
    getattr(signal, name): signal.default_int_handler if name == "SIGINT" else signal.SIG_DFL
    for name in ("SIGINT", "SIGTERM", "SIGBREAK")  # the last is Ctrl-Break, on Windows
    if hasattr(signal, name)
}


class Terminated(SystemExit):
    """The process was asked to stop; finished work is saved."""

    def __init__(self) -> None:
        super().__init__(RESUMABLE)


@dataclass
class _Requests:
    pending: type[BaseException] | None = None
    deferred: bool = False


_requests = _Requests()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_stopping() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt | Terminated):
        error = error.__context__
    return error is not None


def raise_if_asked_to_stop() -> None:
    """Call it often: other people's code may have swallowed the exception that a signal raised."""
    if _requests.pending and _in_main_thread() and not (_requests.deferred or _is_stopping()):
        raise _requests.pending


def _note_request(number: int, _: object) -> None:
    _requests.pending = KeyboardInterrupt if number == signal.SIGINT else Terminated
    raise_if_asked_to_stop()


@contextmanager
def handling_signals(defer: bool = False) -> Iterator[None]:
    """Raise `KeyboardInterrupt` or `Terminated` for the signals that the program does not handle itself.

    With `defer`, the block runs to its end first.
    """
    if not _in_main_thread():
        yield
        return
    ours = [number for number, default in _DEFAULT_HANDLERS.items() if signal.getsignal(number) == default]
    was_deferred, _requests.deferred = _requests.deferred, _requests.deferred or defer
    try:
        for number in ours:
            signal.signal(number, _note_request)
        try:
            yield
        finally:
            _requests.deferred = was_deferred
            raise_if_asked_to_stop()  # also where a library has turned the request into an error of its own
    finally:
        for number in ours:
            signal.signal(number, _DEFAULT_HANDLERS[number])
        if ours:
            _requests.pending = None
