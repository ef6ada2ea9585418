"""Formats that cvdist does not read, so that an error can name them."""

import re
from pathlib import PurePosixPath

from cvdist.errors import InputError

_BY_ENDING = {
    ".arff": "ARFF", ".json": "JSON", ".jsonl": "JSON", ".ndjson": "JSON", ".xml": "XML", ".html": "HTML",
    ".sav": "SPSS", ".dta": "Stata", ".sas7bdat": "SAS", ".xpt": "SAS", ".rds": "R", ".rda": "R", ".rdata": "R",
    ".mat": "MATLAB", ".h5": "HDF5", ".hdf5": "HDF5", ".feather": "Feather", ".arrow": "Arrow", ".orc": "ORC",
    ".avro": "Avro", ".pkl": "pickle", ".pickle": "pickle", ".npy": "NumPy", ".npz": "NumPy", ".sqlite": "SQLite",
    ".db": "SQLite", ".pdf": "PDF", ".docx": "Word", ".numbers": "Numbers", ".svm": "LIBSVM", ".libsvm": "LIBSVM",
}  # fmt: skip
_BY_START = {
    r"(?i)(?:[ \t\r]*(?:%[^\n]*)?\n)*+\s*@relation\s": "ARFF",
    r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON",
    r"(?i)\s*<(!doctype html|html|table)": "HTML",
    r"\s*<\?xml": "XML",
    r"[+-]?[\d.]+( \d+:[\d.eE+-]+){2,} ?\r?\n": "LIBSVM",
}


def refuse_other_formats(source: str, lines: list[str] | None = None) -> None:
    """By the file's ending, or by its first lines."""
    start = "".join(lines or ())[:20_000]
    found = [name for pattern, name in _BY_START.items() if re.match(pattern, start)]
    if name := _BY_ENDING.get(PurePosixPath(source).suffix.lower()) or next(iter(found), None):
        raise InputError(
            f"{source} is in the {name} format, which cvdist does not read. Save it as CSV, Parquet or xlsx."
        )
