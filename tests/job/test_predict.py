import json

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvdist
from cvdist import InputError
from cvdist.job.answers import answers_for
from cvdist.job.predict import predict
from cvdist.table import delimited
from tests.commands import command, summary, write_job
from tests.job.loans import LOGISTIC, job_in, loans


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    cvdist.run(job_in(folder, f'[select]\nthreshold = "f1"\n{LOGISTIC}'), out=folder / "out")
    return folder / "out"


def predicted(run, table, tmp_path, name="out.csv", **saving):
    table.to_csv(tmp_path / "new.csv", index=False, **saving)
    said = predict(run, str(tmp_path / "new.csv"), tmp_path / name, {})
    return pd.read_parquet(tmp_path / name) if "parquet" in name else pd.read_csv(tmp_path / name), " ".join(said)


def test_it_repeats_the_test_predictions_with_the_saved_labels_and_threshold(run, tmp_path):
    command("predict", run, run.with_name("loans.csv"), "--out", tmp_path / "out.csv")
    rows, expected = pd.read_csv(tmp_path / "out.csv", dtype={"zip": str}), cvdist.load(run).test_predictions
    assert rows["zip"].tolist() == loans()["zip"].tolist() and "'=cmd" in set(rows["kind"])
    assert rows["prediction"][expected["row"]].tolist() == expected["prediction"].tolist()
    assert rows["probability_default"][expected["row"]].tolist() == pytest.approx(
        expected["probability_default"].tolist()
    )
    assert ((rows["probability_default"] > 0.5) != (rows["prediction"] == "default")).any()


def test_order_case_extra_columns_and_lost_zeros_do_not_matter(run, tmp_path):
    table = loans(60, seed=2).drop(index=7)
    messy = table.assign(kind=table["kind"].str.lower(), zip=table["zip"].astype(int), extra=1).drop(
        columns=["status", "row"]
    )
    clean, _ = predicted(run, table, tmp_path)
    found, said = predicted(run, messy.iloc[:, ::-1].rename(columns=str.title), tmp_path, sep=";", decimal=",")
    assert found["probability_default"].tolist() == clean["probability_default"].tolist() and "spell" in said


def test_unseen_categories_are_named_and_a_missing_column_is_an_error(run, tmp_path):
    assert (
        "kind has 9 rows with categories unseen in training: 'boat' (9)"
        in predicted(run, loans(9).assign(kind="boat"), tmp_path)[1]
    )
    with pytest.raises(InputError, match="no column 'income'"):
        predicted(run, loans().drop(columns="income"), tmp_path)
    with pytest.raises(InputError, match="row 2, column 'income'"):
        predicted(run, loans().assign(income="lots"), tmp_path, "never.csv")
    assert not list(tmp_path.glob("*never*"))


@pytest.mark.slow
def test_many_partitions_give_the_same_rows_in_order_and_parquet_is_exact(run, tmp_path, monkeypatch):
    whole, _ = predicted(run, loans(), tmp_path, "whole.parquet")
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)
    monkeypatch.setattr("cvdist.job.predict.DASK_IMPORT_SECONDS", 0)
    pd.testing.assert_frame_equal(predicted(run, loans(), tmp_path, "parts.parquet")[0], whole)
    assert "=cmd" in set(whole["kind"]) and whole["income"].equals(loans()["income"])
    assert predicted(run, loans(), tmp_path)[0]["prediction"].tolist() == whole["prediction"].tolist()


def test_the_users_own_classes_come_from_the_run_folder(tmp_path):
    command("run", write_job(tmp_path, candidates=1), "--out", tmp_path / "out")
    (tmp_path / "beside.py").unlink()
    command("predict", tmp_path / "out", tmp_path / "table.csv", "--out", tmp_path / "new.csv")
    assert pd.read_csv(tmp_path / "new.csv")[["y", "prediction"]].corr().iloc[0, 1] > 0.9


def test_a_remark_below_the_rows_is_no_row_and_a_null_is_a_blank(run, tmp_path):
    (tmp_path / "new.csv").write_text(loans(20).to_csv(index=False) + "Exported on Monday\n")
    assert "Wrote 20 predictions" in predict(run, str(tmp_path / "new.csv"), tmp_path / "out.csv", {})[-1]
    loans(20).assign(flag=[True, None] * 10).to_parquet(tmp_path / "new.parquet")
    predict(run, str(tmp_path / "new.parquet"), tmp_path / "out.csv", {})
    assert pd.read_csv(tmp_path / "out.csv", keep_default_na=False)["flag"].tolist() == ["True", ""] * 10


def test_a_blank_column_is_an_error_and_far_values_are_counted(run, tmp_path):
    with pytest.raises(InputError, match="every row is blank in 'income'"):
        predicted(run, loans().assign(income=None), tmp_path, "never.csv")
    assert not list(tmp_path.glob("*never*"))
    assert "income is blank" in predicted(run, loans(1).assign(income=None), tmp_path)[1]
    table = loans(9).assign(income=[0] * 6 + [500] * 3)
    assert "income has 3 values far outside" in predicted(run, table, tmp_path)[1]


def test_yes_and_no_are_read_only_where_training_had_one_and_zero(tmp_path, client):
    table = loans()[["income", "status"]].assign(flag=lambda t: t.index % 2)
    cvdist.run(job_in(tmp_path, table=table), out=tmp_path / "run")
    expected = predicted(tmp_path / "run", table, tmp_path)[0]["probability_paid"]
    words = table["flag"].map({0: "No", 1: "yes"})
    assert predicted(tmp_path / "run", table.assign(flag=words), tmp_path)[0]["probability_paid"].equals(expected)
    with pytest.raises(InputError, match="no other cell of the column is") as caught:
        predicted(tmp_path / "run", table.assign(income=words), tmp_path)
    assert "missing" not in str(caught.value)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(fit_intercept=False),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        ensemble.RandomForestClassifier(2),
        tree.DecisionTreeClassifier(max_depth=2),
        neighbors.KNeighborsClassifier(4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_labels_are_the_models_own_even_where_probabilities_tie(model, classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), columns=["a", "b"])
    model.fit(X, rng.choice(["no", "perhaps", "yes"][:classes], len(X)))
    new = pd.concat([X, X * 1e-20])
    [answers] = answers_for(model, [new], on_dask=False)
    assert answers["predict"].tolist() == model.predict(new).tolist()


def test_a_lambda_that_another_python_saved_is_refused_and_a_plain_model_is_not(data, tmp_path):
    for name, function in (("plain", np.tanh), ("lambda", lambda X: X)):
        model = make_pipeline(FunctionTransformer(function), linear_model.Ridge())
        cvdist.tune(model, {}, *data, out=tmp_path / name, n_jobs=1)
        assert cvdist.load(tmp_path / name).model.predict(data[0]).shape == (120,)
        saved = summary(tmp_path / name)
        saved["versions"]["python"] = "3.11.7"
        (tmp_path / name / "result.json").write_text(json.dumps(saved))
    assert cvdist.load(tmp_path / "plain").model.predict(data[0]).shape == (120,)
    with pytest.raises(cvdist.RunError, match=r"only Python 3\.11\.7 can read"):
        cvdist.load(tmp_path / "lambda").model.predict(data[0])
