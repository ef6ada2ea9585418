"""Following an error's advice once must work. The advice is taken from the message itself."""

import re

import numpy as np
import pandas as pd
import pytest

from cvdist import InputError
from cvdist.job.prepare import job_text_for, prepare
from cvdist.job.spec import read_job
from cvdist.job.template import job_for_table
from tests.job.loans import LOGISTIC, job_in

SETTING = r"""(\w+) = (\[.*?\]|\{.*?\}|"[^"]*"|true|false)"""


def table(**columns):
    rng = np.random.default_rng(0)
    plain = {"a": rng.uniform(5, 25, 400).round(3), "b": rng.uniform(5, 25, 400).round(3), "y": rng.normal(size=400)}
    frame = pd.DataFrame(plain).astype(object)
    for name, cells in columns.items():
        frame[name] = frame.get(name, cells[-1])
        frame.loc[np.linspace(0, 399, len(cells)).astype(int), name] = cells
    return frame


CASES = {
    "many stray words": table(a=[f"see note {letter}" for letter in "abcdefghijkl"], b=['it\'s "lost"', "tbd"]).to_csv(
        index=False
    ),
    "infinities": table(a=["inf", "-inf"]).to_csv(index=False),
    "a code for gaps": table(a=[-200] * 30, b=[-200] * 30, y=[-200] * 30).to_csv(index=False),
    "day or month": table(c=["01/02/2024", "03/04/2024"] * 200).to_csv(index=False),
    "decimal mark": "c;y\n" + "".join(f"1,{100 + number**2 % 800};{number * 7 % 61}\n" for number in range(60)),
    "letter case": table(c=["north", "North"] * 200).to_csv(index=False),
    "totals": table(c=["x", "z"] * 200).to_csv(index=False) + "1,1,1,Total\n",
    "encoding": table(c=["é", "z"] * 200).to_csv(index=False).encode("cp1252"),
    "stray quote": 'y,x\n1.5,a\n2.5,"b\n' + "".join(f"{number}.5,c\n" for number in range(40)),
    "no header": table(c=["x", "y"] * 200).to_csv(index=False, header=False),
}


@pytest.mark.parametrize("case", CASES)
def test_each_remedy_that_a_message_offers(case, tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(CASES[case].encode() if isinstance(CASES[case], str) else CASES[case])
    with pytest.raises(InputError) as caught:
        prepare(job_for_table(str(path), "y", [], [], []))
    settings = [f"{key}={value}" for key, value in re.findall(SETTING, str(caught.value))]
    remedies = {"no header": [settings[:2]], "many stray words": [settings[:1]]}.get(
        case, [[each] for each in settings]
    )
    assert remedies
    for remedy in remedies:
        assert len(prepare(job_for_table(str(path), "y", remedy, [], [])).experiment.train) > 30


def test_gaps_marked_as_advised_leave_only_real_values(tmp_path):
    (tmp_path / "t.csv").write_text(CASES["a code for gaps"])
    experiment = prepare(job_for_table(str(tmp_path / "t.csv"), "y", ["missing=-200"], [], [])).experiment
    assert experiment.rows.count == 370 and experiment.X["a"].min() >= 5


@pytest.mark.parametrize(
    ("line", "habit"),
    [
        ("[split]\nshuffle = False", "line 6: shuffle = False.*lower case"),
        ("[split]\ntest = .1", r"line 6: test = \.1.*0\.1"),
        ("[split]\ngroup = “kind”", "line 6.*straight quotes"),
        ("[split]\ngroup = kind", "line 6.*in quotes"),
        ('[split]\nfolds = "5"', "write 5 without quotes.*line 6"),
        ('[split]\ntest = "0.2"', "0.2 without quotes.*line 6"),
        ('[cluster]\nkind = "slurm"\npartition = "long"', "called 'queue'.*line 7"),
        ('[models.m]\nclass = "RandomForestClassifier"', '"sklearn.ensemble.RandomForestClassifier".*line 6'),
        (LOGISTIC + 'params = { max_iter = "50" }', "50 without quotes.*line 9"),
    ],
)
def test_a_job_files_error_shows_the_line_and_names_the_habit(line, habit, tmp_path):
    with pytest.raises(InputError, match=f"(?s){habit}"):
        prepare(read_job(job_in(tmp_path, line)))


@pytest.mark.parametrize("labels", [["a"] * 100 + ["b"] * 99 + ["c"], ["a"] * 197 + ["b"] * 3, ["a"] * 199 + ["b"]])
def test_a_rare_class_blocks_neither_init_nor_the_split(labels, tmp_path):
    table()[:200].assign(y=labels).to_csv(tmp_path / "t.csv", index=False)
    job = job_for_table(str(tmp_path / "t.csv"), "y", [], [], [])
    assert "too few training rows" in job_text_for(job) and len(prepare(job).experiment.folds) == 5


def test_data_takes_the_keys_of_other_sections_and_set_takes_any(tmp_path):
    table().to_csv(tmp_path / "t.csv", index=False)
    job = job_for_table(str(tmp_path / "t.csv"), "y", ["stratify=False"], [], [], ["seed=3", "data.drop=[a]"])
    assert (job.spec.split.stratify, job.spec.seed, job.spec.data.drop) == (False, 3, ["a"])
    job = read_job(job_in(tmp_path), overrides=["models.logistic.grid.tol=[.1, 1e-3]", "select.metrics=specificity"])
    assert job.spec.models["logistic"].grid["tol"] == [0.1, 0.001] and "tol = [0.1, 0.001]" in job.text
    assert list(prepare(job).experiment.metrics.scorers) == ["specificity"]
