"""Test rows have no say in training, new rows are read as the old ones were, and no row is lost."""

import os
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import cvdist
from cvdist.job.predict import predict
from cvdist.job.prepare import prepare
from cvdist.job.spec import read_job
from cvdist.job.submit import submit
from tests.commands import command, outcome, write_job

RIDGE = '[models.m]\nclass = "sklearn.linear_model.Ridge"\n'


def job_for(folder, content, data="", name="t.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "job.toml").write_text(f'[data]\npath = "{name}"\ntarget = "y"\n{data}\n{RIDGE}', encoding="utf-8")
    return folder / "job.toml"


@pytest.mark.parametrize(
    ("column", "cell"),
    [("region", "north"), ("grade", "K"), ("grade", "007"), ("size", "1,5"), ("day", "01/13/2024"), ("rare", "3")],
)
def test_changing_only_test_rows_never_changes_the_training_rows(column, cell, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "region": rng.choice(["North", "north", "South"], 200, p=[0.27, 0.23, 0.5]),
            "grade": rng.integers(1, 5, 200).astype(str),
            "size": [f"{number}.{number + 100}" for number in rng.integers(1, 99, 200)],
            "day": [f"{number}/01/2024" for number in rng.integers(10, 29, 200)],
            "rare": "",
            "y": rng.normal(size=200),
        }
    )

    def experiment():
        return prepare(read_job(job_for(tmp_path, table.to_csv(index=False), 'label_case = "merge"'))).experiment

    before = experiment()
    table.loc[before.test, column] = cell
    try:
        after = experiment()
    except cvdist.InputError as error:
        assert repr(cell) in str(error)
    else:
        pd.testing.assert_frame_equal(after.X_train, before.X_train, check_dtype=False)


def test_predict_reads_as_training_did_unless_the_new_file_plainly_differs(tmp_path):
    sizes = np.random.default_rng(0).integers(1000, 9999, 60)
    rows = "".join(f'{size // 1000}.{size % 1000:03}:"{2 * size},5":{"éa"[size % 2]}\n' for size in sizes)
    settings = 'decimal = ","\nseparator = ":"\nencoding = "cp1252"\nheader_row = 2'
    cvdist.run(job_for(tmp_path, f"a:b:c\nsize:y:kind\n{rows}".encode("cp1252"), settings), tmp_path / "out", workers=1)
    for content, expected in (
        ("a:b\nsize:kind\n7.311:é\n".encode("cp1252"), 14622),
        ("size,kind\n7.311,é\n".encode(), 14622),
        ("size,kind\n7311.25,é\n7.311,é\n".encode(), 15),
    ):
        (tmp_path / "new.csv").write_bytes(content)
        said = predict(tmp_path / "out", str(tmp_path / "new.csv"), tmp_path / "p.csv", {})
        assert pd.read_csv(tmp_path / "p.csv")["prediction"].iloc[-1] == pytest.approx(expected, abs=250)
        assert "unseen" not in str(said)


@pytest.mark.parametrize("closing", ['a 12" box\t5', 'a box of 12"\t5', 'a box\t5"', "a box\t5"])
@pytest.mark.parametrize("distance", [1, 2, 9])
def test_a_stray_quote_loses_no_row(closing, distance, tmp_path):
    rows = [f"{number}.5\tnote {number}\t{number % 7}" for number in range(60)]
    rows[20], rows[20 + distance] = '1.5\t"never again\t3', f"2.5\t{closing}"
    text, types = "\n".join(["y\tnote\tn", *rows, ""]), 'types = { n = "category", note = "text" }'
    prepared = prepare(read_job(job_for(tmp_path, text, types, "t.tsv")))
    assert len(prepared.experiment.X) == 60 and prepared.experiment.X["note"][20] == '"never again'
    text = text.replace("\t", ",")
    try:
        assert "quotes = false" in str(prepare(read_job(job_for(tmp_path, text, types))).experiment.messages.notes)
    except cvdist.InputError as error:
        assert "row 22" in str(error)
    assert len(prepare(read_job(job_for(tmp_path, text, types + "\nquotes = false"))).experiment.X) == 60


def test_a_quoted_cell_may_still_hold_line_breaks(tmp_path):
    table = pd.DataFrame(
        {"note": ["one,\ntwo\tand\nthree", "plain"] * 20, "x": np.arange(40) % 7, "y": np.arange(40) / 3}
    )
    for separator in ",\t":
        experiment = prepare(read_job(job_for(tmp_path, table.to_csv(index=False, sep=separator)))).experiment
        assert experiment.X["note"].tolist() == table["note"].tolist()


@pytest.mark.skipif(os.name == "nt", reason="batch systems are not for Windows")
def test_a_submitted_job_is_a_snapshot_of_the_job_and_its_modules(tmp_path, monkeypatch, undisturbed):
    (tmp_path / "sbatch").write_text("#!/bin/sh\ncat >/dev/null\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    job = write_job(tmp_path / "job", extra='[cluster]\nkind = "slurm"')
    submit(read_job(job), tmp_path / "out", dry_run=False)
    job.write_text("edited")
    job.with_name("beside.py").write_text("raise SystemExit(9)")
    line = re.search(r"-m cvdist (.*) &", (tmp_path / "out" / "logs" / "driver.sh").read_text())[1]
    command(*shlex.split(line), "--workers", 1)
    assert outcome(tmp_path / "out") == undisturbed
