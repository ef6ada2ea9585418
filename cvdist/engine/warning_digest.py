"""Each distinct warning of a search, once, with how often and for which candidates it came."""

import warnings
from dataclasses import dataclass, field

from cvdist.errors import listing
from cvdist.pairs import Candidate, CapturedWarning, Outcome


@dataclass
class Repeated:
    """One warning, with the candidates that raised it."""

    warning: CapturedWarning
    count: int = 0
    candidates: dict[Candidate, None] = field(default_factory=dict)

    def who(self) -> str:
        fits = "1 fit" if self.count == 1 else f"{self.count:,} fits"
        return f"{fits} of: {listing(list(dict.fromkeys(map(str, self.candidates))), 5, '; ')}"


class WarningDigest:
    """Owns the warnings of a search until it ends."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str, int], Repeated] = {}

    def add(self, candidate: Candidate, outcome: Outcome) -> None:
        for warning in outcome.warnings:
            key = warning.category.__name__, warning.module, warning.line
            entry = self.entries.setdefault(key, Repeated(warning))
            entry.count += 1
            entry.candidates[candidate] = None

    def emit(self) -> None:
        for entry in self.entries.values():
            category, message, filename, line, module = entry.warning
            text = f"{message}\n(raised in {entry.who()})"
            try:
                warning = category(text)
            except TypeError:  # a category with arguments of its own
                warning = category.__new__(category, text)
            warnings.warn_explicit(warning, category, filename, line, module)
