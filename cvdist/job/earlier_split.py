"""A resumed run keeps its split, whatever would be chosen for a new one."""

from collections.abc import Callable
from typing import Any

from cvdist.engine.evaluator import key_of_data
from cvdist.engine.journal import Journal
from cvdist.engine.saved_pairs import SavedPairs
from cvdist.fingerprint import Fingerprinter
from cvdist.job.dataset import Labelled
from cvdist.job.leaks.choice import SplitChoice
from cvdist.job.spec import JobSpec
from cvdist.pairs import SearchData
from cvdist.settings import Options

PREFIX = "split:"


def note_key(spec: JobSpec, files: list[Labelled]) -> str:
    """The same for the same targets in the same order, under the same `group` and `time`."""
    table = files[0].table
    targets = table.cells[table.find(spec.data.target or "target")].to_pandas()
    return PREFIX + Fingerprinter()(
        targets.array, spec.split.group, spec.split.time, spec.split.repeats, spec.split.folds == "loo"
    )


def noted_choice(journal: Journal | None, key: str) -> SplitChoice | None:
    noted: Any = journal and journal.note(key)
    return SplitChoice(**noted) if noted else None


def began_before_splits_were_chosen(journal: Journal | None, with_random_split: Callable[[], SearchData]) -> bool:
    """Format 1 began without a note of the split, which was then always the job's own."""
    if journal is None or journal.notes(PREFIX):
        return False
    data = with_random_split()
    return journal.has_search(SavedPairs(journal, data, key_of_data(data), Options()).search_key)
