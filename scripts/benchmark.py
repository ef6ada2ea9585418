"""Time cvdist beside its peers, in one run, and check that the scores agree.

python scripts/benchmark.py [PART ...] [--only WORD] [--repeats N] [--refit] [--client]
"""

import argparse
import os
import platform
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

PARTS = (
    "public",
    "searches",
    "default_job",
    "entry_points",
    "process",
    "racing",
    "tables",
    "splits",
    "scale",
    "large_data",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}; all by default")
    parser.add_argument("--only", default="", help="just the rows whose name holds this word")
    parser.add_argument("--repeats", type=int, default=2, help="the best of this many runs counts")
    parser.add_argument("--refit", action="store_true", help="include the final refit in the searches")
    parser.add_argument("--client", action="store_true", help="run cvdist's searches on dask-ml's cluster")
    parser.add_argument("--without", default="", help="for public: the ids of searches to leave out")
    parser.add_argument("--folds", type=int, help="public: only the first folds, with no refit and no fast run")
    parser.add_argument("--workers", type=int, help="public: time by the clock on so many workers, not by CPU time")
    parser.add_argument("--rows", type=int, help="public: use so many rows of one large table")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the peers' workers
    versions = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "dask", "dask-ml"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    for part in arguments.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        import_module(f"benchmarks.{part}").main(arguments)


if __name__ == "__main__":
    sys.exit(main())
