"""Finding pairs in the journal, and saving them there, under keys that say what was computed."""

import hashlib
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sklearn import clone, get_config
from sklearn.pipeline import Pipeline
from xxhash import xxh3_128

from cvdist.compat import fitting
from cvdist.engine.journal import Journal
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import UNSCORED, Candidate, Fold, Outcome, Pair, SearchData
from cvdist.settings import Options
from cvdist.shortcuts.defaults import with_plain_defaults

SMALL_RESPONSES_BYTES, BYTES_WORTH_A_SECOND = 4000, 1_000_000
LEAST_ALLOWANCE_BYTES = 1_000_000
BYTES_PER_CELL = 16  # of the table, for the predictions that may be saved
_CONFIG_THAT_CHANGES_SCORES = ("transform_output", "enable_metadata_routing", "assume_finite", "array_api_dispatch")


class SavedPairs:
    """Owns one search's keys into the journal, and its allowance for saving predictions there."""

    def __init__(self, journal: Journal, data: SearchData, data_key: str, options: Options) -> None:
        self.journal, self._data, self._data_key = journal, data, data_key
        self.fingerprint = Fingerprinter()
        self._keys: dict[Any, list[str]] = {}
        self._clones: dict[int, tuple[Pipeline, Pipeline]] = {}
        errors = [entry[1:3] for entry in warnings.filters if entry[0] == "error" and entry[3] is None]
        self._conditions = repr((options.fit_timeout, options.memory_limit, errors))
        self._retry_failed = options.retry_failed
        rows = fitting.count_rows(data.X)
        cells = max(getattr(data.X, "size", 0), 4 * rows)
        self.allowance = self._room = max(LEAST_ALLOWANCE_BYTES, BYTES_PER_CELL * cells)
        self._file_changes = self._count_file_changes()

    @property
    def has_user_code(self) -> bool:
        return bool(self.fingerprint.user_modules)

    @cached_property
    def search_key(self) -> str:
        function, keywords = fitting.call_of(self._data)
        config = [get_config()[name] for name in _CONFIG_THAT_CHANGES_SCORES]
        return self._key((self._data_key, function, sorted(keywords.items()), config))

    def _key(self, value: Any) -> str:
        met, self.fingerprint.user_modules = self.fingerprint.user_modules, set()
        key = self.fingerprint(value)
        if self.fingerprint.user_modules and self._file_changes:
            key = self.fingerprint(key, self._file_changes)
        self.fingerprint.user_modules |= met
        return key[:20]

    def keys_of(self, thing: Candidate | Fold) -> list[str]:
        """What a thing is, wherever it stands in a grid. Scores are saved under the first, and found under any."""
        if thing not in self._keys:
            forms: list[Any] = [thing]
            if isinstance(thing, Candidate):
                try:
                    model = self._as_built(thing)
                except Exception:  # its fit will say what is wrong
                    forms = [(thing.estimator, thing.params)]
                else:
                    plain = with_plain_defaults(model)
                    forms = [model] if plain is model else [plain, model]  # format 1 began with the latter alone
                if thing.stopping or thing.fit_params:
                    forms = [(forms[0], self.fingerprint(thing.stopping, thing.fit_params))]
                if thing.approximation:
                    forms = [(forms[0], thing.approximation, thing.cut_from)]
            self._keys[thing] = list(map(self._key, forms))
        return self._keys[thing]

    def _as_built(self, candidate: Candidate) -> Any:
        """A preview leaves some of a pipeline's steps as they are, whereas the keys are those of their clones."""
        if type(base := candidate.estimator) is Pipeline and id(base) not in self._clones:
            self._clones[id(base)] = base, clone(base)  # holding it keeps its id unique
        return replace(candidate, estimator=self._clones.get(id(base), (base, base))[1]).preview()

    def _pair_keys(self, pair: Pair) -> list[str]:
        return [self.search_key + key + self.keys_of(pair.fold)[0] for key in self.keys_of(pair.candidate)]

    def __contains__(self, pair: Pair) -> bool:
        return any(key in self.journal for key in self._pair_keys(pair))

    def find(self, pair: Pair) -> Outcome | None:
        if pair.want in UNSCORED or pair.candidate.callback_keywords:
            return None
        for key in self._pair_keys(pair):
            outcome = self.journal.outcome(key, None if self._retry_failed else self._conditions)
            if outcome and not (outcome.status == "ok" and pair.want == "responses" and outcome.responses is None):
                return outcome
        return None

    def save(self, finished: list[tuple[Pair, Outcome]]) -> None:
        entries = []
        for pair, outcome in finished:
            for path, written in (outcome.opened_files or {}).items():
                self._note_file(path, written)
            if pair.want not in UNSCORED and outcome.status != "skipped" and not pair.candidate.callback_keywords:
                entries.append((self._pair_keys(pair)[0], outcome, self._keeps_responses(pair, outcome)))
        self.journal.record(entries, self._conditions)

    def _keeps_responses(self, pair: Pair, outcome: Outcome) -> bool:
        """Predictions that nobody needs yet are saved where that is cheaper than fitting a winner again."""
        size = size_of(outcome.responses)
        if pair.want == "responses":  # within the fold's share of the allowance, or a few values for each row
            wide = {name: values for name, values in (outcome.responses or {}).items() if values.ndim > 1}
            few = size_of(wide) <= 32 * len(pair.fold.test)
            return few or len(pair.fold.test) == 1 or size <= self.allowance * pair.fold.test_to_train_ratio
        if keep := 0 < size <= min(self._room, SMALL_RESPONSES_BYTES + BYTES_WORTH_A_SECOND * outcome.seconds):
            self._room -= size
        return keep

    def _note_file(self, path: str, written: bool) -> None:
        """A file that fits write is their log or cache, not their input."""
        noted = self.journal.note(f"file:{path}")
        if noted is None or (written and noted[1]):
            self.journal.add_note(f"file:{path}", [path, "" if written else _digest(path)])

    def _count_file_changes(self) -> int:
        """How often the files that the user's code reads have changed. Scores from before that are not reused."""
        count = self.journal.note("file changes") or 0
        now = [(path, _digest(path), then) for path, then in self.journal.notes("file:") if then]
        if changed := [[path, digest] for path, digest, then in now if digest not in ("", then)]:
            self.journal.add_note("file changes", count := count + 1)
            for entry in changed:
                self.journal.add_note(f"file:{entry[0]}", entry)
        return count


def size_of(responses: dict[str, Any] | None) -> int:
    return sum(values.nbytes for values in (responses or {}).values())


def _digest(path: str) -> str:
    """Empty for a file that the driver cannot read."""
    with suppress(OSError):
        if Path(path).is_file():
            with open(path, "rb") as file:
                return hashlib.file_digest(file, xxh3_128).hexdigest()
    return ""
