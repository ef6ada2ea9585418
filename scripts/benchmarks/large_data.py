"""Where a large table goes: the bytes that the driver sends, and the peak memory of the driver and the workers."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client, LocalCluster
from distributed.comm import tcp
from pyarrow import csv, parquet
from sklearn.linear_model import Ridge, SGDRegressor

import cvdist

from .scale import Sleeper, in_fresh_process

QUIET = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, "threads_per_worker": 1}
JOB = """
data = { path = "table.ENDING", target = "y" }
models.ridge = { class = "sklearn.linear_model.Ridge", grid.alpha = [1, 10] }
"""
WORKERS = """
import asyncio, sys
from distributed import Scheduler, Worker

async def serve():
    async with Scheduler(host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        quiet = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", nthreads=1, memory_limit=0)
        workers = [await Worker(scheduler.address, **quiet) for _ in range(32)]
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(serve())
"""


def peak_bytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024


@contextmanager
def cluster_of(workers, memory_limit=0):
    with (
        LocalCluster(n_workers=workers, memory_limit=memory_limit, **QUIET) as cluster,
        Client(cluster) as client,
        cvdist.options(progress=False),
    ):
        yield client


def bytes_sent():
    """The scheduler and the workers are in another process, so every byte that this one sends is the driver's."""
    sent, to_frames, X = [], tcp.to_frames, np.random.default_rng(0).normal(size=(100, 50_000))

    async def counting(*arguments, **keywords):
        frames = await to_frames(*arguments, **keywords)
        sent.extend(memoryview(frame).nbytes for frame in frames)
        return frames

    command = [sys.executable, "-c", WORKERS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as others:
        try:
            with Client(others.stdout.readline().strip()), patch.object(tcp, "to_frames", counting):
                cvdist.GridSearchCV(Sleeper(1.0), {"number": range(32)}, refit=False).fit(X, X[:, 0])
        finally:
            others.kill()
    return f"With 32 workers the driver sent {sum(sent) / X.nbytes:.2f} times the table (target: 2)"


def dask_array():
    with cluster_of(2):
        X = da.random.default_rng(0).normal(size=(1_250_000, 100), chunks=(50_000, 100)).persist()
        cvdist.tune(Ridge(), {"alpha": [1, 10]}, X, X[:, 0], cv=3)
    return f"With a 1 GB Dask array the driver peaked at {peak_bytes() / 1e6:.0f} MB (target: 600 MB)"


def streamed():
    with cluster_of(2, memory_limit="600MB") as client:
        X = da.random.default_rng(0).random(size=(600_000, 500), chunks=(5_000, 500))
        scores = cvdist.cross_val_score(SGDRegressor(random_state=0), X, X[:, 0], cv=2)
        peak = max(client.run(peak_bytes).values())
    return f"2.4 GB on workers of 600 MB: R² {scores.mean():.3f}, and a worker peaked at {peak / 1e6:.0f} MB"


def job_peaks(job):
    with cluster_of(1) as client:
        cvdist.run(job, job.with_name("out"))
        return peak_bytes(), *client.run(peak_bytes).values()


def preprocessed(ending):
    """The growth of the peaks from a small table to a large one, which leaves out the libraries' own memory."""
    peaks = []
    for rows in (1000, 1_000_000):
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 50)).round(4)).add_prefix("x")
        table.loc[::17, "x3"] = np.nan
        cells = pa.Table.from_pandas(table.assign(y=table["x0"] + table["x1"]))
        with tempfile.TemporaryDirectory() as folder:
            (csv.write_csv if ending == "csv" else parquet.write_table)(cells, Path(folder, f"table.{ending}"))
            Path(folder, "job.toml").write_text(JOB.replace("ENDING", ending))
            peaks.append(in_fresh_process(job_peaks, Path(folder, "job.toml")))
    driver, worker = (np.diff(peaks, axis=0)[0] / cells.nbytes).round(2)
    return (
        f"Automatic preprocessing, {ending}: the driver takes {driver} times the table, a worker {worker} (target: 3)"
    )


def preprocessed_csv():
    return preprocessed("csv")


def preprocessed_parquet():
    return preprocessed("parquet")


def main(arguments):
    for measure in (bytes_sent, dask_array, streamed, preprocessed_csv, preprocessed_parquet):
        if arguments.only in measure.__name__:
            print(in_fresh_process(measure), flush=True)
