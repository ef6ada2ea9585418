"""A resumed run keeps its split, whatever would be chosen for a new one."""

from typing import Any

from cvdist.engine.evaluator import key_of_data
from cvdist.engine.journal import Journal
from cvdist.engine.saved_pairs import SavedPairs
from cvdist.fingerprint import Fingerprinter
from cvdist.job.dataset import Labelled
from cvdist.job.spec import JobSpec
from cvdist.pairs import SearchData
from cvdist.settings import Options

PREFIX = "split:"
_BEGINNING = "began without a note of the split"
ANY_TABLE = "any"  # in the place of a key


def note_key(spec: JobSpec, files: list[Labelled]) -> str:
    """The same for the same targets in the same order, under the same `group` and `time`."""
    table = files[0].table
    targets = table.cells[table.find(spec.data.target or "target")].to_pandas()
    return PREFIX + Fingerprinter()(
        targets.array, spec.split.group, spec.split.time, spec.split.repeats, spec.split.folds == "loo"
    )


def noted_choices(journal: Journal | None) -> dict[str, Any]:
    return journal.notes_by_key(PREFIX) if journal else {}


def is_of_format_1(journal: Journal | None) -> bool:
    """Format 1 began without a note of the split, which was then always the job's own."""
    return journal is not None and journal.has_search("") and not journal.notes(PREFIX)


def began_in_format_1(journal: Journal | None) -> bool:
    return journal is not None and bool(is_of_format_1(journal) or journal.note(_BEGINNING))


def note_choice(journal: Journal, key: str, choice: dict[str, Any]) -> None:
    if is_of_format_1(journal):  # which can no longer be told once there is a note of the split
        journal.add_note(_BEGINNING, True)
    if journal.note(key) is None:
        journal.add_note(key, choice)


def has_scores_for(journal: Journal, data: SearchData) -> bool:
    return journal.has_search(SavedPairs(journal, data, key_of_data(data), Options()).search_key)
