"""The errors, and the wording that they have in common."""

import difflib
import json
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input, found before any fit. The command exits with status 2."""


class RunError(RuntimeError):
    """The run gave no result. The command exits with status 1."""


class Decline(BaseException):
    """Sharing would not be exact here, or would not pay. The message says why, and the fit is done the plain way.

    It is no `Exception`, so that it passes through scorers that turn errors into scores.
    """


def nearest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the known name closest to a mistyped one."""
    names = {str(each).casefold(): str(each) for each in known}
    if close := difflib.get_close_matches(name.casefold(), names, n=1, cutoff=0.5):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {listing(list(names.values()), 12)}."


def listing(items: list[str], most: int = 5, separator: str = ", ") -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def toml_list(words: Iterable[str]) -> str:
    """Words as they are to be copied into a job file."""
    return json.dumps(list(dict.fromkeys(words)), ensure_ascii=False)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module}, which is not installed. "
            f'In a clone of cvdist, run: pip install ".[{extra}]"'
        ) from error


def printable(text: str) -> str:
    """Without the control characters by which a table's text could command a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def cause_of(error: str, most_lines: int = 1) -> str:
    """The message at the end of a traceback."""
    lines = error.strip().splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith("  ")]
    start = next((number + 1 for number in reversed(frames) if _is_frame(lines, number)), 0)
    return "\n".join(lines[start:][:most_lines])


def _is_frame(lines: list[str], number: int) -> bool:
    while number and lines[number].startswith("    "):
        number -= 1
    return lines[number].startswith('  File "')
