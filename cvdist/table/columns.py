"""Converting the columns of a table, with one piece of advice for all that hold stray words."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cvdist.errors import InputError, toml_list
from cvdist.table.column_reader import Column, ColumnReader, FileStyle, StrayWords
from cvdist.table.labels import composed
from cvdist.table.options import Kind, ReadOptions
from cvdist.table.raw import RawTable


def convert(
    table: RawTable,
    kinds: Mapping[str, Kind | None],
    options: ReadOptions,
    styles: Mapping[str, dict[str, Any]] | None = None,
    rows: np.ndarray | None = None,
    same_file: bool = False,
) -> dict[str, Column]:
    """Convert the named columns, inferring the kind of those that have none.

    With the mask `rows`, no other row has a say. `styles` yield to what the cells show, unless `same_file`.
    """
    file_style, strays = FileStyle(table, rows), dict[str, StrayWords]()
    asked_first = None if rows is None else np.argsort(~rows, kind="stable")

    def one(name: str) -> Column:
        style = (styles or {}).get(name, {})
        settings = options.model_copy(update=style) if same_file and style else options
        if rows is not None and (
            column := ColumnReader(table, name, settings, file_style, style).if_plain(kinds[name])
        ):
            values = column.values.to_numpy()[asked_first]
            return Column("number", pd.Series(values[: np.count_nonzero(rows)], copy=False), every_row=values)
        part = table if rows is None else table.column(name).keep(rows)
        try:
            column = ColumnReader(part, name, settings, file_style, style).read(kinds[name])
        except StrayWords as error:
            strays[name] = error
            return Column("text", pd.Series())
        if column.kind == "category":
            column.values = composed(column.values)
        if column.kind == "number" and options.missing:  # -999 is a gap whether stored as -999.0 or as a number
            column.values = column.values.mask(column.values.isin(pd.to_numeric(options.missing, errors="coerce")))
        return column

    with ThreadPoolExecutor(pa.cpu_count()) as threads:  # Arrow releases the GIL
        columns = dict(zip(kinds, (threads.map if len(table) > 50_000 else map)(one, kinds)))
    if strays and rows is not None:  # so that the advice covers the other rows' words too
        convert(table, kinds, options, styles, None, same_file)
    if strays:
        first = next(strays[name] for name in kinds if name in strays)
        words = toml_list(
            [*options.missing, *(word for name in kinds if name in strays for word in strays[name].words)]
        )
        raise InputError(
            f"{first} Correct it, or set in [data] missing = {words} to read such words as gaps{first.other_remedy}."
        )
    return columns
