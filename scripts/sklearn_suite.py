"""Run scikit-learn's own search tests, from its installed wheel, with cvdist's classes in place of its own.

Exits with status 1 if a test that passes for scikit-learn fails for cvdist.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PACKAGE = "sklearn.model_selection.tests"


class Recorder:
    def __init__(self, swap):
        self.swap, self.passed = swap, []

    def pytest_sessionstart(self):
        if self.swap:
            from sklearn import model_selection
            from sklearn.experimental import enable_halving_search_cv  # noqa: F401

            import cvdist

            ours = {name: getattr(cvdist, name) for name in cvdist.__all__ if hasattr(model_selection, name)}
            vars(model_selection).update(ours)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.passed.append(report.nodeid.split("::", 1)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", nargs="?", default="test_search", help="or test_validation, ...")
    parser.add_argument("--record", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.record:
        recorder = Recorder(swap=arguments.record[0] == "cvdist")
        options = ["-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
        pytest.main([*options, "--pyargs", f"{PACKAGE}.{arguments.module}"], plugins=[recorder])
        Path(arguments.record[1]).write_text(json.dumps(recorder.passed))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        records = {who: Path(folder, who) for who in ("scikit-learn", "cvdist")}
        command = [sys.executable, str(Path(__file__).resolve()), arguments.module, "--record"]
        runs = [
            subprocess.Popen([*command, who, path], cwd=folder, stdout=None if who == "cvdist" else subprocess.DEVNULL)
            for who, path in records.items()
        ]
        for run in runs:
            run.wait()
        theirs, ours = (set(json.loads(path.read_text())) for path in records.values())
    print(f"{len(theirs & ours)} of the {len(theirs)} tests that pass for scikit-learn pass for cvdist")
    for name in sorted(theirs - ours):
        print("  fails:", name)
    return 1 if theirs - ours or not theirs else 0


if __name__ == "__main__":
    sys.exit(main())
