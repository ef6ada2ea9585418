"""The [data] keys that say how a file is to be read. Each settles one kind of ambiguity."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from cvdist.cluster.spec import Section

Kind = Literal["number", "category", "date", "text"]


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _tab(value: Any) -> Any:
    return {"\\t": "\t", "tab": "\t", "space": " "}.get(value, value) if isinstance(value, str) else value


def _date_format(pattern: str) -> str:
    datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(pattern), pattern)  # its ValueError names the fault
    return pattern


Word = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]


class ReadOptions(Section):
    """How to read a table. What is left unset is found from the file."""

    encoding: str | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1), BeforeValidator(_tab)] | None = None
    header: bool | None = None
    header_row: int | None = Field(default=None, ge=1)
    quotes: bool | None = None
    sheet: Word | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: Annotated[str, AfterValidator(_date_format)] | None = None
    missing: Annotated[list[Word], BeforeValidator(as_list)] = []
    not_missing: Annotated[list[Word], BeforeValidator(as_list)] = []
    totals_row: Literal["drop", "keep"] | None = None
    label_case: Literal["merge", "keep"] | None = None
    types: dict[str, Kind] = {}
