"""The command as a whole process, against the scikit-learn script that does the same search."""

import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import pandas as pd

from .timing import best_times, difference, header, row
from .workloads import regression

JOB = """
[data]
path = "table.csv"
target = "y"
[select]
metrics = ["r2"]
[models.ridge]
class = "sklearn.linear_model.Ridge"
grid = {{ alpha = {alphas} }}
"""
SCRIPT = """
import joblib, numpy as np, pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X = pd.read_csv("table.csv")
y = X.pop("y")
train, test = map(np.sort, train_test_split(np.arange(len(y)), test_size=0.2, random_state=0))
model = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), Ridge())
search = GridSearchCV(model, {{"ridge__alpha": {alphas}}}, cv=KFold(5, shuffle=True, random_state=0), n_jobs=2)
print(search.fit(X.iloc[train], y.iloc[train]).score(X.iloc[test], y.iloc[test]))
joblib.dump(search.best_estimator_, "model.joblib")
"""


def main(arguments):
    header("Whole process", "scikit-learn script", "cvdist", "cvdist's time over the script's", "Target")
    with tempfile.TemporaryDirectory() as name:
        folder, serial = Path(name), count()

        def python(*words):
            return subprocess.run(
                [sys.executable, *words], cwd=folder, check=True, capture_output=True, text=True
            ).stdout

        def command():
            out = f"run{next(serial)}"
            python("-m", "cvdist", "run", "job.toml", "--out", out, "--workers", "2")
            return json.loads((folder / out / "result.json").read_text())["test"]["r2"]["score"]

        alphas = [0.1, 1.0, 10.0, 100.0]
        (folder / "job.toml").write_text(JOB.format(alphas=alphas))
        (folder / "script.py").write_text(SCRIPT.format(alphas=alphas))
        for rows, target in ((500, "1.25x"), (20_000, "1.25x"), (1_000_000, "")):
            X, y = regression(rows, 8)
            pd.DataFrame(X).add_prefix("x").assign(y=y).round(6).to_csv(folder / "table.csv", index=False)
            runs = {"cvdist": command, "script": lambda: float(python("script.py"))}
            times, scores = best_times(runs, arguments.repeats * (2 if target else 1))
            difference(scores["cvdist"], scores["script"])
            ratio = f"{times['cvdist'] / times['script']:.2f}x"
            row(f"20 fits, {rows:,} rows", f"{times['script']:.2f} s", f"{times['cvdist']:.2f} s", ratio, target)
        times, _ = best_times({"help": lambda: python("-m", "cvdist", "--help")}, arguments.repeats)
        row("`cvdist --help`", "", f"{times['help']:.2f} s", "", "0.4 s")
