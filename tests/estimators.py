"""Estimators that misbehave on request. Job tests copy this file beside their job file."""

import ctypes
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin


def note(log, text):
    if log:
        with open(log, "a") as file:
            file.write(f"{text}\n")


def notes(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


def misbehave(how):
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "exit":
        os._exit(3)
    elif how == "sys.exit":
        sys.exit(4)
    elif how == "fork and crash":
        if not os.fork():
            time.sleep(600)
        ctypes.string_at(0)
    elif how == "raise":
        raise ArithmeticError("asked to fail")
    elif how == "hang":
        time.sleep(600)
    elif how == "hang in C":
        ctypes.PyDLL(None).sleep(600)  # PyDLL keeps the GIL
    elif how == "hold the GIL":
        ctypes.PyDLL(None).sleep(4)
    elif how == "hog":
        held = []
        for _ in range(60):
            held.append(np.ones(50_000_000, np.uint8))
            time.sleep(0.02)
    elif how == "leak":
        sys.__dict__.setdefault("leaked", []).append(np.ones(150_000_000, np.uint8))
        time.sleep(0.3)
    elif how == "warn":
        warnings.warn(f"odd number {np.random.rand()}", UserWarning, stacklevel=1)


class Model(RegressorMixin, BaseEstimator):
    """Least squares, shrunk. It misbehaves where `shrink` is `bad`, or always if `bad` is None."""

    def __init__(self, shrink=0.0, seconds=0.0, how=None, bad=None, log=None, from_rows=0):
        self.shrink, self.seconds, self.how, self.bad, self.log, self.from_rows = (
            shrink,
            seconds,
            how,
            bad,
            log,
            from_rows,
        )

    def fit(self, X, y):
        note(self.log, f"{self.shrink} {os.getpid()}")
        if self.bad in (None, self.shrink) and len(X) >= self.from_rows:
            misbehave(self.how)
        time.sleep(self.seconds)
        self.coef_ = np.linalg.lstsq(np.asarray(X, float), y)[0] / (1 + self.shrink)
        return self

    def predict(self, X):
        return np.asarray(X, float) @ self.coef_


class Step(TransformerMixin, BaseEstimator):
    def __init__(self, factor=1.0, seconds=0.0, how=None, bad=None, log=None):
        self.factor, self.seconds, self.how, self.bad, self.log = factor, seconds, how, bad, log

    def fit(self, X, y=None):
        note(self.log, self.factor)
        if self.bad in (None, self.factor):
            misbehave(self.how)
        time.sleep(self.seconds)
        self.factor_ = self.factor
        return self

    def transform(self, X):
        return np.tanh(np.asarray(X, float) * self.factor_)
