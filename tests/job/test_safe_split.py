"""The split that is chosen where a job declares none."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import cvdist
from cvdist.job import table as job_table
from cvdist.job.leaks.choice import SplitChoice
from cvdist.job.prepare import job_text_for, prepare
from cvdist.job.spec import read_job
from tests.commands import summary


def job_for(folder, table, split="", model="sklearn.neighbors.KNeighborsRegressor"):
    table.to_csv(folder / "t.csv", index=False)
    text = f'[data]\npath = "t.csv"\ntarget = "y"\n[split]\n{split}\n[models.m]\nclass = "{model}"\n'
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


def prepared(folder, table, split=""):
    return prepare(read_job(job_for(folder, table, split)))


def patients(seed=0, even=True):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(100), 8 if even else rng.integers(2, 14, 100))
    traits = pd.DataFrame(rng.normal(size=(100, 4))[who] + rng.normal(0, 0.1, (len(who), 4))).add_prefix("x")
    return traits.assign(ref=1000 + rng.permutation(100)[who], y=rng.normal(size=100)[who]).sample(
        frac=1, random_state=0
    )


def walk(seed=0):
    rng, days = np.random.default_rng(seed), pd.date_range("2018-01-01", periods=700)
    return pd.DataFrame({"day": days, "noise": rng.normal(size=700), "y": rng.normal(size=700).cumsum()})


def houses(seed=0, count=1500):
    rng = np.random.default_rng(seed)
    area, age = rng.integers(50, size=count), rng.integers(18, 80, count)
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    y = rng.normal(size=50)[area] + age / 15 + rng.normal(size=count)
    return pd.DataFrame(
        {"kind": [f"k{each}" for each in area], "age": age, "sold": sold, "x": rng.normal(size=count), "y": y}
    )


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("spell", [int, "P-{}".format])
def test_repeated_subjects_stay_on_one_side_whatever_their_column_is_called(even, spell, tmp_path):
    table = patients(even=even).assign(ref=lambda t: t["ref"].map(spell))
    experiment = prepared(tmp_path, table).experiment
    ref = table["ref"].to_numpy()
    sides = [
        (experiment.train, experiment.test),
        *((experiment.train[f.train], experiment.train[f.test]) for f in experiment.folds),
    ]
    assert not any(set(ref[one]) & set(ref[other]) for one, other in sides) and "ref" not in experiment.X
    assert "group = false" in " ".join(experiment.messages.notes)
    assert prepared(tmp_path, table, "group = false").experiment.rows.groups is None


FORMS = {
    "date": lambda day: {"when": day},
    "compact": lambda day: {"when": day.dt.strftime("%Y%m%d")},
    "parts": lambda day: {"a": day.dt.year, "b": day.dt.month, "c": day.dt.day},
    "parts backwards": lambda day: {"tag": day.dt.day, "monat": day.dt.strftime("%b"), "jahr": day.dt.year},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_series_is_split_in_time_order_and_init_writes_that_down(form, tmp_path):
    table = walk().sample(frac=1, random_state=0)
    days = table.pop("day")
    table = table.assign(**FORMS[form](days))
    experiment = prepared(tmp_path, table).experiment
    assert days.iloc[experiment.train].max() < days.iloc[experiment.test].min()
    assert "time = false" in " ".join(experiment.messages.notes) and "leak" not in str(experiment.messages.caveats)
    (tmp_path / "printed.toml").write_text(text := job_text_for(read_job(tmp_path / "job.toml")))
    assert tomllib.loads(text)["split"]["time"]
    assert prepare(read_job(tmp_path / "printed.toml")).experiment.train.tolist() == experiment.train.tolist()
    rows = prepared(tmp_path, table, "time = false").experiment.rows
    assert rows.times is None and rows.groups is None


@pytest.mark.parametrize("seed", range(4))
def test_categories_amounts_and_idle_dates_change_nothing(seed, tmp_path):
    assert not prepared(tmp_path, houses(seed, [400, 1500][seed % 2]).sort_values("y")).table.choice


def test_copies_stay_together_unless_chance_explains_them(tmp_path):
    table = pd.concat([houses(count=300), houses(count=300)[:60]], ignore_index=True)
    experiment = prepared(tmp_path, table).experiment
    for scored in (experiment.test, *(experiment.train[fold.test] for fold in experiment.folds)):
        assert np.array_equal(np.isin(np.arange(60), scored), np.isin(np.arange(300, 360), scored))
    coarse = pd.DataFrame(np.random.default_rng(0).integers(3, size=(500, 6)), columns=[*"abcde", "y"])
    assert coarse.duplicated().sum() > 50 and not prepared(tmp_path, coarse).table.choice


def test_a_test_file_is_not_looked_at_and_stays_whole(tmp_path):
    table = patients()
    table[:50].drop(columns="ref").to_csv(tmp_path / "later.csv", index=False)
    found = prepared(tmp_path, table, 'test = "later.csv"')
    assert found.table.choice.group == ["ref"] and len(found.experiment.test) == 50


def test_the_score_is_honest_and_a_resumed_run_keeps_its_split(tmp_path, client, monkeypatch):
    job = job_for(tmp_path, patients())
    first = cvdist.run(job, tmp_path / "out")
    assert first.summary["test"]["r2"]["score"] < 0.3
    monkeypatch.setattr(job_table, "choose_split", lambda *_: SplitChoice())
    assert cvdist.run(job, tmp_path / "out").test_rows.tolist() == first.test_rows.tolist()
    assert summary(tmp_path / "out")["pairs"]["computed"] == 0
    assert cvdist.run(job, tmp_path / "leaky").summary["test"]["r2"]["score"] > 0.8
