"""`options(checkpoint=...)` around one call of a drop-in."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cvdist import settings
from cvdist.signals import Terminated, handling_signals

if TYPE_CHECKING:
    from cvdist.engine.journal import Journal

_open: ContextVar[Journal | None] = ContextVar("cvdist_journal", default=None)


def open_journal() -> Journal | None:
    folder, journal = settings.current.get().checkpoint, _open.get()
    return journal if folder is not None and journal and journal.folder == Path(folder) else None


@contextmanager
def checkpointed() -> Iterator[None]:
    folder = settings.current.get().checkpoint
    if folder is None or open_journal():  # a search inside a refit joins the outer search's journal
        yield
        return
    from cvdist.engine.journal import Journal

    with handling_signals(), Journal(folder) as journal, _same_random_numbers_as_before(journal):
        token = _open.set(journal)
        try:
            yield
        except KeyboardInterrupt, Terminated:
            print(f"Stopped. Finished fits are saved in {folder}; make the same call to resume.", file=sys.stderr)
            raise
        finally:
            _open.reset(token)


@contextmanager
def _same_random_numbers_as_before(journal: Journal) -> Iterator[None]:
    """Unseeded splitters and samplers draw from NumPy's global generator. Replaying it keeps their draws."""
    now: Any = np.random.get_state()
    if_seeded: Any = np.random.RandomState(now[1][0]).get_state()  # a seed is the first word of its state
    first, just_seeded = journal.note("random state"), np.array_equal(now[1], if_seeded[1])
    if first is None:
        journal.add_note("random state", now)
    if first is None or just_seeded:  # the caller's own seed repeats by itself
        yield
        return
    np.random.set_state(tuple(first))
    try:
        yield
    finally:
        np.random.set_state(now)
