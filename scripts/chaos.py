"""Kill workers and the driver at seeded random moments, and compare each result with an undisturbed one."""

import argparse
import csv
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

JOB = """
[data]
path = "sklearn:breast_cancer"
[models.forest]
class = "sklearn.ensemble.RandomForestClassifier"
grid = { n_estimators = [20, 40, 60], min_samples_leaf = [1, 3, 9] }
[models.ridge]
class = "sklearn.linear_model.RidgeClassifier"
grid = { alpha = { log = [0.01, 1000], count = 20 } }
[models.tree]
class = "sklearn.tree.DecisionTreeClassifier"
preprocess = "none"
grid = { min_samples_leaf = { int = [1, 20] } }
"""
MOST_BLOWS = 6
BLOWS = ("one worker", "all workers", "everything but the driver", "driver SIGKILL", "driver SIGTERM")


def start(folder, out):
    command = [sys.executable, "-m", "cvdist", "run", "job.toml", "--out", out, "--workers", "2"]
    with (folder / f"{out}.log").open("a") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)


def result_in(out):
    summary = json.loads((out / "result.json").read_text())
    with (out / "pairs.csv").open() as file:
        pairs = [(row["candidate"], row["fold"], row["status"], row["score"]) for row in csv.DictReader(file)]
    predictions = [(out / f"{name}_predictions.csv").read_text() for name in ("cv", "test")]
    return summary["best"], summary["test"], summary["test_looks"], pairs, predictions


def strike(driver, blow, rng):
    """Returns the driver's descendants at that moment."""
    family = psutil.Process(driver.pid).children(recursive=True)
    if blow.startswith("driver"):
        driver.send_signal(getattr(signal, blow.split()[1]))
        driver.wait()
        return family
    victims = family if blow.startswith("everything") else [each for each in family if each.ppid() != driver.pid]
    for victim in rng.sample(victims, min(1, len(victims))) if blow == "one worker" else victims:
        victim.kill()
    return family


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def disturbed_run(folder, out, rng, span, tally):
    """What went wrong, or None."""
    driver, seen = start(folder, out), []
    for _ in range(rng.randint(1, MOST_BLOWS)):
        blow, pause = rng.choice(BLOWS), rng.uniform(0, span * 0.8)
        with suppress(subprocess.TimeoutExpired):
            driver.wait(pause)
            break
        with suppress(psutil.Error):
            seen += strike(driver, blow, rng)
            tally[blow] += 1
        if driver.returncode is not None:
            driver = start(folder, out)
    try:
        if driver.wait(180):
            return f"exit status {driver.returncode}"
    except subprocess.TimeoutExpired:
        driver.kill()
        return "it stalled"
    deadline = time.monotonic() + 10
    while any(map(is_alive, seen)):
        if time.monotonic() > deadline:
            return "a process was left"
        time.sleep(0.1)
    return None if result_in(folder / out) == result_in(folder / "calm") else "the result differs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, tally, good = Path(name), Counter(), 0
        (folder / "job.toml").write_text(JOB)
        began = time.monotonic()
        if start(folder, "calm").wait():
            sys.exit((folder / "calm.log").read_text())
        span = time.monotonic() - began
        for seed in range(arguments.seed, arguments.seed + arguments.runs):
            if fault := disturbed_run(folder, f"run{seed}", random.Random(seed), span, tally):
                print(f"Seed {seed}: {fault}\n{(folder / f'run{seed}.log').read_text()[-3000:]}", flush=True)
            good += not fault
    print(f"{good} of {arguments.runs} disturbed runs gave the undisturbed result. Kills: {dict(tally)}")
    return good != arguments.runs


if __name__ == "__main__":
    sys.exit(main())
