from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

import cvdist
from cvdist.report import page
from tests.job.loans import job_in, loans

HOSTILE = "<script>alert(1)</script>$\\x$"
MODELS = """
[models.tree]
class = "sklearn.tree.DecisionTreeClassifier"
grid = { max_depth = [1, 3, "None"], criterion = ["gini", "entropy", "<img src=x onerror=alert(1)>"] }
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    table = loans(300).rename(columns={"income": HOSTILE}).replace({"status": {"default": HOSTILE}})
    cvdist.run(job_in(folder, MODELS, table), out=folder / "out")
    return folder / "out" / "report.html"


def tags_in(text):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(text)
    return found


def test_the_page_has_every_part_needs_no_network_and_keeps_text_as_text(report):
    text = report.read_text()
    parts = [
        "95% interval",
        "baseline",
        "Tied with",
        "Leaderboard",
        "tree: max_depth",
        "by ",
        "What it learnt",
        "Training score",
        "bootstrap percentile",
        "Confusion",
        "ROC,",
        "Precision and",
        "Calibration",
        "held out",
        "Left out",
        "15 fits failed",
        "each worker",
        "fits saved",
        "fingerprint",
        "[models.tree]",
    ]
    assert [part for part in parts if part not in text] == [] and "could not be drawn" not in text
    tags = tags_in(text)
    assert [tag for tag, _ in tags if tag in ("script", "img")] == ["script"]
    links = [value for _, attributes in tags for name, value in attributes.items() if name.endswith(("src", "href"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert not {"script", "img"} & {tag for tag, _ in tags_in(cvdist.load(report.parent)._repr_html_())}


def test_regression_and_several_classes(data, tmp_path):
    text = (
        cvdist.tune(Ridge(), {"alpha": np.logspace(-2, 3, 6)}, *data, n_jobs=1).report(tmp_path / "a.html").read_text()
    )
    assert "Residuals" in text and "Ridge: alpha" in text and ">100<" in text and "could not be drawn" not in text
    text = (
        cvdist.tune(DecisionTreeClassifier(), {}, *load_wine(return_X_y=True), n_jobs=1)
        .report(tmp_path / "b.html")
        .read_text()
    )
    assert "each class against the rest" in text and "could not be drawn" not in text


def test_it_stays_small_with_many_candidates_and_rows(data, tmp_path):
    result = cvdist.tune(Ridge(), {"alpha": [1, 2], "tol": [0.1, 0.2]}, *data, n_jobs=1)
    params = [{"alpha": 1 + number / 7, "tol": number % 50} for number in range(10_000)]
    result.candidates = pd.concat([result.candidates] * 2500, ignore_index=True).assign(
        params=params, candidate=range(10_000), chosen=np.arange(10_000) == 0
    )
    result.pairs = pd.concat([result.pairs] * 2500, ignore_index=True).assign(candidate=np.arange(50_000) // 5)
    result.test_predictions = result.test_predictions.sample(1_000_000, replace=True, random_state=0)
    text = result.report(tmp_path / "report.html").read_text()
    assert len(text.encode()) < 5e6 and "could not be drawn" not in text


def test_a_fault_in_the_report_loses_no_result(tmp_path, monkeypatch, capsys, client):
    monkeypatch.setattr(page, "as_page", lambda record: 1 / 0)
    score = cvdist.run(job_in(tmp_path), out=tmp_path / "out").test_score
    assert (
        cvdist.load(tmp_path / "out").test_score == score and "report could not be written" in capsys.readouterr().err
    )
