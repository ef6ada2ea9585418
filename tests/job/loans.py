"""An invented table with one of everything."""

import numpy as np
import pandas as pd

LOGISTIC = """
[models.logistic]
class = "sklearn.linear_model.LogisticRegression"
grid = { class_weight = ["None", "balanced"] }
"""


def loans(count=500, seed=0):
    rng = np.random.default_rng(seed)
    income, kind, late = rng.normal(size=count), rng.choice(["Belted", "NA", "=cmd"], count), rng.random(count) < 0.3
    risk = -income + (kind == "Belted") + 1.5 * late + rng.normal(size=count)
    words = rng.choice([f"word{number}" for number in range(50)], (count, 4))
    return pd.DataFrame(
        {
            "row": np.arange(count),
            "reference": [f"L-{number:x}" for number in rng.permutation(count)],
            "income": np.where(rng.random(count) < 0.1, np.nan, income.round(3)),
            "kind": np.where(np.arange(count) == 7, "only once", kind),
            "zip": [f"{number:05}" for number in rng.integers(60, size=count)],
            "applied": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=count), "D"),
            "remark": [" ".join([*line, "overdue" if flag else "fine"]) for line, flag in zip(words, late)],
            "status": np.where(risk > 2.4, "default", "paid"),
        }
    )


def job_in(folder, text=LOGISTIC, table=None, data=""):
    (loans() if table is None else table).to_csv(folder / "loans.csv", index=False)
    (folder / "job.toml").write_text(f'[data]\npath = "loans.csv"\ntarget = "status"\n{data}\n{text}')
    return folder / "job.toml"
