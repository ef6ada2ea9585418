"""CSV and its relatives. The layout is found from the first rows; Arrow reads every cell as text."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cvdist.errors import InputError, listing
from cvdist.table.formats import refuse_other_formats
from cvdist.table.header import column_names, find_header, numbered, start_without_header
from cvdist.table.options import ReadOptions
from cvdist.table.raw import RawTable, folded

SEPARATORS = ",;\t|"
SAMPLE_ROWS, SAMPLE_LETTERS, LEAST_SAMPLE_ROWS = 300, 2_000_000, 20
BLOCK_BYTES = 4 * 2**20  # also the limit for one row


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    header_lines: int  # lines of text, down to the end of the header
    header_row: int
    multiline_cells: bool
    has_header: bool = True


class _StrayQuote(InputError):
    def __init__(self, source: str, row: int) -> None:
        self.row = row
        super().__init__(
            f"{source}, row {row}, opens a quote that is never closed, and swallows later rows. Close it, or set "
            "quotes = false in [data] to read quote marks as text."
        )


class DelimitedFile:
    """A text file of rows, to be read whole or in blocks."""

    def __init__(
        self, source: str, open_file: Callable[[], IO[bytes]], options: ReadOptions, wanted: list[str]
    ) -> None:
        self.source, self._open, self._options = source, open_file, options
        self._encoding = options.encoding or "utf-8"
        self._quotes, self._quotes_checked, self._notes = options.quotes is not False, False, list[str]()
        try:
            with self._text() as text:
                lines = _first_lines(text)
        except UnicodeError as error:
            raise self._encoding_error() from error
        except LookupError as error:
            raise InputError(
                f'There is no encoding {self._encoding!r}. Try "cp1252", "latin-1" or "utf-16".'
            ) from error
        if not "".join(lines).strip("\ufeff \t\r\n" + SEPARATORS):
            raise InputError(f"{source} is empty.")
        lines[0] = lines[0].removeprefix("\ufeff")
        refuse_other_formats(source, lines)
        try:
            self._layout = self._find_layout(lines, wanted)
            padded = re.search(rf'(^|{re.escape(self._layout.separator)}) +"', "".join(lines), re.MULTILINE)
            if self._layout.separator == " " or (self._quotes and padded):
                self._tidy()
        except csv.Error as error:
            raise InputError(
                f"{source} is not a readable table: {error}. Look for a quote that is never closed."
            ) from error

    def _text(self, errors: str = "strict") -> IO[str]:
        return io.TextIOWrapper(self._open(), self._encoding, errors, newline="")

    def _find_layout(self, lines: list[str], wanted: list[str]) -> _Layout:
        def regularity(separator: str) -> tuple[bool, float, int]:
            widths = Counter(len(row) for row in _parse(lines, separator) if "".join(row).strip())
            width, rows = max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))
            return width > 1, round(rows / max(1, widths.total()), 1), width

        csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
        declared = lines[0].strip().lower().startswith("sep=") and lines[0].rstrip("\r\n")[4:5]  # Excel's hint
        names_all = [each for each in SEPARATORS if wanted and _has_header(lines, each, wanted)]
        separator = max(names_all or SEPARATORS, key=regularity)
        in_doubt = regularity(separator)[:2] < (True, 0.9) or (
            separator not in lines[0] and _has_header(lines[:1], " ", wanted or [""])
        )
        if in_doubt and not names_all and regularity(" ")[:2] >= (True, 0.9):
            separator = " "
        separator = self._options.separator or declared or separator
        reader = _parse(lines, separator, self._quotes)
        rows, ends = zip(*((row, reader.line_num) for row in reader))
        header = self._options.header_row - 1 if self._options.header_row else find_header(list(rows), wanted)
        if header >= len(rows):
            raise InputError(f"header_row is {header + 1}, past the first {len(rows)} rows of {self.source}.")
        if (start := start_without_header(list(rows), wanted, self._options, self.source)) is not None:
            names = numbered(max(map(len, rows[start:])))
            return _Layout(separator, names, ends[start - 1] if start else 0, start, len(rows) < len(lines), False)
        usual = Counter(len(row) for row in rows[header:] if "".join(row).strip()).most_common(1)
        names = column_names(rows[header], usual[0][0] if usual else 0, self.source)
        overhangs = ("".join(row[len(rows[header]) :]).strip() for row in rows[header + 1 :])
        if len(names) > len(rows[header]) and any(overhangs):
            names = names[: len(rows[header])]  # so that the first longer row is reported
        return _Layout(separator, names, ends[header], header + 1, len(rows) < len(lines))

    def _tidy(self) -> None:
        """Arrow knows no runs of spaces, and takes a quote after a space for text. So it reads a tidied copy."""
        self._folder = tempfile.TemporaryDirectory(prefix="cvdist-", ignore_cleanup_errors=True)
        path = Path(self._folder.name, "tidied.csv")
        with self._text() as text, path.open("w", encoding=self._encoding, newline="") as copy:
            csv.writer(copy, delimiter=self._layout.separator).writerows(_parse(text, self._layout.separator))
        self._open = lambda: path.open("rb")

    def _arrow_options(self, careful: Callable[[Any], str] | None = None) -> dict[str, Any]:
        layout = self._layout
        return {
            "read_options": arrow_csv.ReadOptions(
                column_names=layout.names,
                skip_rows=layout.header_lines,
                block_size=BLOCK_BYTES,
                encoding=self._encoding,
                use_threads=not careful,
            ),
            "parse_options": arrow_csv.ParseOptions(
                delimiter=layout.separator,
                quote_char='"' if self._quotes else False,
                ignore_empty_lines=False,
                invalid_row_handler=careful,
                newlines_in_values=bool(careful) or layout.multiline_cells,
            ),
            "convert_options": arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        }

    def read(self) -> RawTable:
        try:
            return self._read()
        except _StrayQuote as error:
            if self._layout.separator != "\t":
                raise
            self._quotes = False  # many programs write tab-separated text as it is, with no quoting
            self._notes.append(
                f"Quote marks in {self.source} are read as text, because row {error.row} has a stray one."
            )
            return self._read()

    def _read(self) -> RawTable:
        try:
            with self._open() as file:
                cells = arrow_csv.read_csv(file, **self._arrow_options())
        except pa.ArrowInvalid, UnicodeError:  # uneven rows need the slower reader, which also explains faults
            cells = pa.concat_tables(block.cells for block in self.stream())
        return self._table(cells, 0)

    def _table(self, cells: pa.Table, rows_before: int) -> RawTable:
        if any(map(self._may_hold_rows, cells.columns)):
            self._check_quotes()
        lines = np.arange(len(cells)) + self._layout.header_row + rows_before + 1
        return RawTable(self.source, cells, lines, self._layout.separator, tuple(self._notes), self._layout.has_header)

    def _may_hold_rows(self, column: Any) -> bool:
        texts = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))
        if not any(b"\n" in text or b"\r" in text for text in texts):  # far quicker than asking each cell
            return False
        wide = pc.greater_equal(pc.count_substring(column, self._layout.separator), len(self._layout.names) - 1)
        return bool(pc.any(pc.and_(wide, pc.match_substring_regex(column, "[\r\n]"))).as_py())

    def _check_quotes(self) -> None:
        """A stray quote mark makes one cell of the rows that follow it. This finds such cells, in one slow pass."""
        if self._quotes_checked or self._options.quotes is not None or not self._quotes:
            return
        self._quotes_checked, separator, width = True, self._layout.separator, len(self._layout.names)
        doubtful, done = [], 0
        with self._text(errors="replace") as text:
            parsed, unparsed = tee(text)
            for row, _ in enumerate(reader := _parse(parsed, separator), start=1):
                lines, done = list(islice(unparsed, reader.line_num - done)), reader.line_num
                filled = [line for line in lines if line.strip()]
                if row > self._layout.header_row and len(filled) > 1:
                    like_rows = all(line.count(separator) >= width - 1 for line in filled)
                    if not _is_well_quoted(lines, separator) or (like_rows and (separator == "\t" or len(filled) > 4)):
                        raise _StrayQuote(self.source, row)
                    if like_rows:
                        doubtful.append(str(row))
        if doubtful:
            self._notes.append(
                f"In {self.source}, a quoted cell holds several lines that look like rows, at row {listing(doubtful)}. "
                "If they are rows, set quotes = false in [data]."
            )

    def stream(self) -> Iterator[RawTable]:
        uneven: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            uneven[row.number - self._layout.header_lines - 1] = row.text
            return "skip"

        done, schema = 0, pa.schema(dict.fromkeys(self._layout.names, pa.string()))
        try:
            with self._open() as file:
                for batch in arrow_csv.open_csv(file, **self._arrow_options(set_aside)):
                    cells = self._with_uneven_rows(pa.table(batch), done, uneven)
                    yield self._table(cells, done)
                    done += len(cells)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise self._encoding_error() from error
            self._check_quotes()
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise InputError(
                    f"Cannot read {self.source}: {error}. Look for a quote that is never closed."
                ) from error
        yield self._table(self._with_uneven_rows(schema.empty_table(), done, uneven), done)

    def _with_uneven_rows(self, cells: pa.Table, done: int, uneven: dict[int, str]) -> pa.Table:
        """Put the rows that Arrow set aside back in their places, padded to the table's width."""
        places: list[int] = []
        rows = []
        for number in sorted(uneven):
            if number - done > len(cells) + len(places):
                break
            places.append(number - done - len(places))
            rows.append(self._mend(uneven.pop(number), number))
        if not rows:
            return cells
        order = np.insert(np.arange(len(cells)), places, np.arange(len(rows)) + len(cells))
        return pa.concat_tables([cells, pa.table(list(map(list, zip(*rows))), schema=cells.schema)]).take(order)

    def _mend(self, text: str, number: int) -> list[str | None]:
        row: list[str] = next(_parse([text], self._layout.separator, self._quotes), [])
        width = len(self._layout.names)
        line = number + self._layout.header_row + 1
        if "\n" in text or "\r" in text:
            self._check_quotes()
        if "".join(row[width:]).strip():
            raise InputError(
                f"{self.source}, row {line}, has {len(row)} cells, but the header has {width}. Put quotes around cells "
                "that hold the separator, or set separator or header_row in [data]."
            )
        return [cell or None for cell in row[:width]] + [None] * (width - len(row))

    def _encoding_error(self) -> InputError:
        where = ""
        with self._text(errors="replace") as text:
            for number, line in enumerate(text, start=1):
                if "\ufffd" in line:
                    before = line[: line.index("\ufffd")]
                    column = 1 + max(before.count(separator) for separator in SEPARATORS)
                    name = getattr(self, "_layout", None) and self._layout.names[column - 1 : column]
                    where = f", row {number}, column {repr(name[0]) if name else column},"
                    break
        return InputError(
            f"{self.source}{where} is not {self._encoding.upper()} text. Save it as UTF-8, or set encoding in [data], "
            'such as encoding = "cp1252" (Windows) or "utf-16" (Excel\'s Unicode text).'
        )


def _first_lines(text: IO[str]) -> list[str]:
    """Those from which the layout is found. Of a very wide table, fewer say enough."""
    lines, letters = [], 0
    for line in islice(text, SAMPLE_ROWS):
        lines.append(line)
        if (letters := letters + len(line)) > SAMPLE_LETTERS and len(lines) >= LEAST_SAMPLE_ROWS:
            break
    return lines


def _parse(lines: Iterable[str], separator: str, quotes: bool = True, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting, strict=strict)


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    try:
        list(_parse([re.sub(r'" +(?=[^\w"]|$)', '"', line) for line in lines], separator, strict=True))
    except csv.Error:
        return False
    return True


def _has_header(lines: list[str], separator: str, wanted: list[str]) -> bool:
    return any(
        len(row) > 1 and set(map(folded, wanted)) <= set(map(folded, row)) for row in _parse(lines[:50], separator)
    )
