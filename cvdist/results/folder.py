"""The run folder: writing a result into it, and reading one back.

For a new result, result.json is removed first and written last. So where it exists, the other files belong to it.
"""

import json
import logging
import mmap
import os
import pickle
import platform
import shutil
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pandas as pd

from cvdist.engine import journal
from cvdist.engine.remote_table import RemoteTable
from cvdist.errors import InputError, RunError
from cvdist.files import STATUS, explaining_write_errors, replacing, write_text
from cvdist.results.result import Result
from cvdist.results.summary import FORMAT, plain
from cvdist.results.tables import param_column
from cvdist.table.export import unescaped, write_csv
from cvdist.usercode import SourceImporter, Sources
from cvdist.workflow.running.holdout import EarlierRun
from cvdist.workflow.scoring.threshold import unfrozen

logger = logging.getLogger(__name__)

RESULT, MODEL, REPORT, INPUTS = "result.json", "model.joblib", "report.html", "inputs.json"
TABLES = ("candidates", "pairs", "cv_predictions", "test_predictions", "importance")
FILES = (RESULT, MODEL, REPORT, INPUTS, *(f"{name}.csv" for name in TABLES))
PREVIOUS = "previous"
_WHAT_MAKES_A_RESULT = (
    "metric",
    "best",
    "test",
    "nested",
    "threshold",
    "data_fingerprint",
    "model_fingerprint",
    "scores_fingerprint",
    "search",
)


def claim(folder: Path) -> None:
    """Refuse a folder in which we would overwrite someone else's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --out must be a folder.")
    if not journal.is_ours(folder) and (theirs := [name for name in (*FILES, STATUS) if (folder / name).exists()]):
        raise InputError(f"{folder} holds {', '.join(theirs)}, which cvdist did not write. Choose another folder.")


def read_summary(folder: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads((folder / RESULT).read_text(encoding="utf-8"))
        newer = summary["format"] > FORMAT
    except FileNotFoundError, NotADirectoryError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / RESULT} is damaged or not cvdist's. Remove it and run the job again.") from error
    if newer:
        raise InputError(f"{folder} was written by a newer cvdist. Upgrade cvdist to open it.")
    return summary


class SavedRun(EarlierRun):
    """The result that a run folder holds from an earlier attempt."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._summary = folder, read_summary(folder) or {}

    def model(self, keys: list[str]) -> Any:
        if self._summary.get("model_fingerprint") in keys and (self._folder / MODEL).exists():
            try:
                return unfrozen(joblib.load(self._folder / MODEL))
            except Exception as error:
                logger.info("The saved model is fitted again, because it cannot be read: %r", error)
                (self._folder / MODEL).unlink()
        return None

    def cv_predictions(self, key: str) -> Any:
        if key and self._summary.get("predictions_fingerprint") == key:
            with suppress(InputError):  # it has been removed, so it is made again
                return _read_table(self._folder, "cv_predictions", self._summary)
        return None


def save(folder: Path, result: Result, columns: dict[str, Any], sources: Sources) -> None:
    summary, old = result.summary, read_summary(folder)
    with explaining_write_errors(folder):
        if old and any(_comparable(old, key) != _comparable(summary, key) for key in _WHAT_MAKES_A_RESULT):
            summary["advice"].append(f"The folder's earlier result is kept in {_keep_previous(folder)}.")
            (folder / RESULT).unlink()
        (folder / REPORT).unlink(missing_ok=True)
    if not (old and old["model_fingerprint"] == summary["model_fingerprint"] and (folder / MODEL).exists()):
        _save_model(result.model, folder / MODEL)
    for name in TABLES:
        table = getattr(result, name)
        if name == "candidates":
            table = table.assign(params=[json.dumps(plain(params)) for params in table["params"]]).sort_values(
                "rank", kind="stable"
            )
        with replacing(folder / f"{name}.csv") as draft:
            write_csv(table, draft)
    modules = {name: (path, text.decode("latin-1")) for name, (path, text) in sources.items()}
    write_text(folder / INPUTS, json.dumps({"columns": columns, "modules": modules}))
    write_text(folder / RESULT, json.dumps(summary, indent=2, allow_nan=False, ensure_ascii=False) + "\n")
    try:
        result.report(folder / REPORT)
    except Exception as error:
        print(f"The result is saved, but the report could not be written: {error!r}", file=sys.stderr)


def _comparable(summary: dict[str, Any], key: str) -> Any:
    return summary[key] | {"train_mean": None, "rounds": None} if key == "best" else summary[key]


def _save_model(model: Any, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        try:
            pickle.dump(model, file, protocol=5)  # joblib.load reads plain pickles, which are far quicker to write
        except pickle.PicklingError, AttributeError:  # it holds a lambda or a local class
            file.seek(0)
            file.truncate()
            cloudpickle.dump(model, file)


def _keep_previous(folder: Path) -> Path:
    numbers = [int(path.name) for path in (folder / PREVIOUS).glob("*") if path.name.isdigit()]
    kept = folder / PREVIOUS / str(max(numbers, default=0) + 1)
    kept.mkdir(parents=True)
    for name in reversed(FILES):
        if (folder / name).exists():
            with replacing(kept / name) as draft:
                shutil.copyfile(folder / name, draft)
    return kept


def facts_of(X: Any, columns: dict[str, tuple[Any, dict[str, Any]]]) -> dict[str, Any]:
    """What `predict` needs in order to read new rows as these were read, given each column's kind and style."""
    if isinstance(X, RemoteTable) and columns:
        return X.apply(partial(facts_of, columns=columns))
    return {name: _column_facts(X[name], *about) for name, about in columns.items()}


def _column_facts(values: pd.Series, kind: str, style: dict[str, Any]) -> dict[str, Any]:
    facts = {"kind": kind, "style": style, "gaps": float(pd.isna(values.array).mean())}
    if kind == "category":
        facts["labels"] = list(map(str, values.dropna().unique()))
    elif kind == "number" and facts["gaps"] != 1:
        numbers = values.to_numpy(float, na_value=np.nan) if facts["gaps"] else values.to_numpy()
        facts["range"] = [float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))]
    return facts


def read_inputs(folder: Path) -> dict[str, Any]:
    return json.loads((folder / INPUTS).read_text(encoding="utf-8"))


def _refuse_code_of_another_python(folder: Path) -> None:
    """A lambda is saved as bytecode, which another release of Python would misread or crash on."""
    saved = finished_summary(folder)["versions"]["python"]
    if saved.split(".")[:2] != list(platform.python_version_tuple()[:2]):
        with (folder / MODEL).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(b"cloudpickle.cloudpickle") >= 0:
                raise RunError(
                    f"{folder / MODEL} holds a lambda or a local class, which only Python {saved} can read. "
                    "Run the job again into the same folder, to save the model for this Python."
                )


def load_model(folder: Path) -> Any:
    try:
        _refuse_code_of_another_python(folder)
        if modules := read_inputs(folder)["modules"]:  # the user's classes, as they were when it was fitted
            SourceImporter({name: (path, text.encode("latin-1")) for name, (path, text) in modules.items()}).install()
        return unfrozen(joblib.load(folder / MODEL))
    except RunError:
        raise
    except Exception as error:
        raise RunError(f"Cannot load {folder / MODEL}: {error!r}. It needs the versions listed in {RESULT}.") from error


def finished_summary(folder: Path) -> dict[str, Any]:
    if (summary := read_summary(folder)) is None:
        if (folder / STATUS).exists():
            raise InputError(f"{folder} has not finished. Run its command again to resume.")
        if journal.is_ours(folder):
            raise InputError(
                f"{folder} is a checkpoint, not a run folder: it holds scores, but no result. "
                "Make the same call again to get the result."
            )
        raise InputError(f"{folder} is not a run folder.")
    return summary


def load(folder: str | os.PathLike[str]) -> Result:
    """Read a finished run.

    Parameters
    ----------
    folder : path
        A run folder. Its model is read when first used; like any pickle, that file can run code.
    """
    folder = Path(folder).absolute()
    summary = finished_summary(folder)
    candidates, *others = (_read_table(folder, name, summary) for name in TABLES)
    candidates = candidates.sort_values("candidate", ignore_index=True)
    candidates["params"] = params = list(map(json.loads, candidates["params"]))
    for column in candidates.filter(regex="^param_"):
        candidates[column] = param_column([each.get(column.removeprefix("param_"), np.nan) for each in params])
    if "rounds" in candidates:
        candidates["rounds"] = candidates["rounds"].astype("Int64")
    return Result(summary, candidates, *others, partial(load_model, folder))  # type: ignore[call-arg]


def _read_table(folder: Path, name: str, summary: dict[str, Any]) -> pd.DataFrame:
    path = folder / f"{name}.csv"
    texts = ["model", "status", "worker", "error", "params", "note", "approximation", "column"]
    texts += summary.get("kept", [])
    if name == "importance" and "refit_rows" not in summary:  # format 1 began without it
        return pd.DataFrame(columns=["column", "mean", "std"])
    if any(isinstance(label, str) for label in summary["classes"] or ()):
        texts += ["actual", "prediction"]
    try:
        table = pd.read_csv(
            path,
            dtype=dict.fromkeys(texts, "str"),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Run the job again to write it anew.") from error
    for name in table.columns.intersection(texts):
        table[name] = unescaped(table[name].fillna(""))
    return table
