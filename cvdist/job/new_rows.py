"""Reading new rows as the training rows were read, and noticing where they are unlike them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cvdist.errors import InputError, listing
from cvdist.table.columns import convert
from cvdist.table.labels import in_known_spelling
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable

MAX_LABELS_REMEMBERED = 1000
FAR = 0.5  # times the width of the training range, beyond either end of it
PLAUSIBLE = 0.01


class FeatureReader:
    """Owns the saved description of the columns, and the counts of what differs in a new file."""

    def __init__(self, columns: dict[str, Any], options: ReadOptions) -> None:
        self.columns, self.options = columns, options
        self.unseen: dict[str, Counter[str]] = defaultdict(Counter)
        self.unseen_rows: Counter[str] = Counter()
        self.respelled: Counter[str] = Counter()
        self.far: Counter[str] = Counter()
        self.blank = set(columns)
        self.rows = 0

    def check_columns(self, block: RawTable) -> None:
        self.names = {name: block.find(name, "which the model needs") for name in self.columns}

    def read(self, block: RawTable) -> pd.DataFrame:
        kinds = {self.names[name]: saved["kind"] for name, saved in self.columns.items()}
        styles = {self.names[name]: saved["style"] for name, saved in self.columns.items()}
        found, features = convert(block, kinds, self.options, styles, same_file=self.rows > 0), {}
        self.rows += len(block)
        for name, saved in self.columns.items():
            features[name] = values = found[self.names[name]].values
            saved["style"] |= found[self.names[name]].style  # what this file has shown holds for the rest of it
            if name in self.blank and values.notna().any():
                self.blank.remove(name)
            if "labels" in saved:
                features[name] = self._known_labels(name, values, saved["labels"])
            elif "range" in saved:
                (low, high), numbers = saved["range"], values.to_numpy()
                margin = FAR * ((high - low) or abs(high))
                self.far[name] += int(np.count_nonzero((numbers < low - margin) | (numbers > high + margin)))
        return pd.DataFrame(features, copy=False)

    def _known_labels(self, name: str, values: pd.Series, known: list[str]) -> pd.Series:
        if not set(values.dropna().unique()).difference(known):
            return values
        labels = in_known_spelling(values, pd.Series(known), self.options)
        self.respelled[name] += int(((labels != values) & values.notna()).sum())
        new = labels[labels.notna() & ~labels.isin(known)]
        self.unseen_rows[name] += len(new)
        if len(self.unseen[name]) < MAX_LABELS_REMEMBERED:
            self.unseen[name].update(new.value_counts().to_dict())
        return labels

    def refuse_blank_columns(self, source: str) -> None:
        """Unless gaps were so common in training that these few rows could all have one."""
        blank = [name for name in self.columns if name in self.blank]
        if names := [repr(name) for name in blank if self.columns[name].get("gaps", 0) ** self.rows < PLAUSIBLE]:
            raise InputError(
                f"In {source}, every row is blank in {listing(names, 20)}, which the model needs. "
                "Fill in the values, or train a model without them."
            )

    def messages(self) -> Iterator[str]:
        for name, count in (+self.respelled).items():
            yield f"{name}: {count:,} rows spell a known category differently, and are read as that category."
        for name, count in (+self.unseen_rows).items():
            labels = listing([f"{label!r} ({rows:,})" for label, rows in self.unseen[name].most_common()])
            yield f"Caution: {name} has {count:,} rows with categories unseen in training: {labels}."
        for name, count in (+self.far).items():
            low, high = self.columns[name]["range"]
            yield f"Caution: {name} has {count:,} values far outside its training range of {low:g} to {high:g}."
        for name in sorted(self.blank):
            yield f"Caution: {name} is blank in every row."
