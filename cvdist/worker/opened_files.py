"""Noting the files that the user's code opens during a fit, so that a resumed run can tell if they have changed."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cvdist.usercode import is_user_file

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")

_thread = threading.local()


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := getattr(_thread, "opened", None)) is None or isinstance(arguments[0], int):
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    is_code = path.endswith(".py") or "__pycache__" in path
    if is_user_file(path) and not (is_code or path.startswith(_SYSTEM_FOLDERS)):
        opened[path] = opened.get(path, False) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))


@cache
def _add_hook() -> None:
    sys.addaudithook(_on_audit_event)  # it cannot be removed, so it is added only when first needed


@contextmanager
def noting() -> Iterator[dict[str, bool]]:
    """Yields the paths that this thread opens, each with whether it was for writing."""
    _add_hook()
    outer, _thread.opened = getattr(_thread, "opened", None), {}
    try:
        yield _thread.opened
    finally:
        _thread.opened = outer
