"""Loading and predicting a 1 GB CSV of numbers, categories and gaps."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cvdist.job.table import read_job_table
from cvdist.job.template import job_for_table
from cvdist.table.columns import convert
from cvdist.table.sources import read_table

from .timing import best_times
from .workloads import mixed_table

PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
PANDAS = """
import joblib, pandas as pd, sys
model, table = joblib.load("run/model.joblib"), pd.read_csv(sys.argv[1])
table.assign(prediction=model.predict(table), p=model.predict_proba(table)[:, 1]).to_csv("out.csv", index=False)
"""


def write(path, table, size):
    head, body = table.to_csv(index=False).encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([head + b"\n", *[body] * round(size / len(body))])


def read_columns(job):
    table = read_table(job.spec.data.path, job.spec.data, ["y"])
    return convert(table, dict.fromkeys(table.names), job.spec.data)


def main(arguments):
    X, y = mixed_table(50_000)
    table = X.round(5).assign(count=np.arange(len(y)) % 997, y=y)
    table.loc[::17, "x3"] = np.nan
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "large.csv"
        write(path, table, 10**9)
        job = job_for_table(str(path), "y", [], [], [], ["split.group=false", "split.time=false"])
        times, _ = best_times(
            {
                "cvdist": lambda: len(read_columns(job)),
                "with the split and the checks": lambda: len(read_job_table(job, None, {}).X),
                "pandas": lambda: len(pd.read_csv(path, engine="pyarrow")),
            },
            arguments.repeats,
        )
        ratio = times["cvdist"] / times["pandas"]
        print(f"1 GB CSV: cvdist {times['cvdist']:.2f} s, pandas {times['pandas']:.2f} s: {ratio:.2f}x (target: 1.5x)")
        print(f"  With the split and the checks: {times['with the split and the checks']:.2f} s", flush=True)
        table.head(2000).to_csv(folder / "train.csv", index=False)
        (folder / "job.toml").write_text(
            '[data]\npath = "train.csv"\ntarget = "y"\n[models.m]\nclass = "sklearn.linear_model.LogisticRegression"'
        )
        quietly = {"cwd": folder, "check": True, "capture_output": True}
        subprocess.run([sys.executable, "-m", "cvdist", "run", "job.toml", "--out", "run"], **quietly)
        for size in (10**8, 10**9):
            write(path, table, size)
            command = [sys.executable, "-c", PEAK, "-m", "cvdist", "predict", "run", str(path), "--out", "out.csv"]
            runs = {"cvdist": command, "pandas": [sys.executable, "-c", PEAK, "-c", PANDAS, str(path)]}
            times, output = best_times({who: partial(subprocess.run, each, **quietly) for who, each in runs.items()}, 1)
            said = [f"{who} {times[who]:.1f} s in {int(output[who].stdout) / 1e6:.2f} GB" for who in runs]
            print(
                f"Predicting {size / 1e9:g} GB: {', '.join(said)}: {times['pandas'] / times['cvdist']:.2f}x", flush=True
            )
