"""The [data] keys that say how a file is to be read. Each settles one kind of ambiguity."""

from typing import Literal

from pydantic import Field

from cvdist.cluster.spec import Section

Kind = Literal["number", "category", "date", "text"]


class ReadOptions(Section):
    encoding: str | None = None
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    header_row: int | None = Field(default=None, ge=1)
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: str | None = None
    missing: list[str] = []
    totals_row: Literal["drop", "keep"] | None = None
    label_case: Literal["merge", "keep"] | None = None
    types: dict[str, Kind] = {}
