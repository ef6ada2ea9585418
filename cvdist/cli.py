"""The command: arguments in, one call, an exit status out. Each command imports what it needs when it runs."""

import gc
import logging
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Option

import cvdist
from cvdist.errors import InputError, RunError, printable
from cvdist.signals import RESUMABLE, Terminated

if TYPE_CHECKING:
    from cvdist.job.spec import Job

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_advice: list[str] = []  # how this command takes the keys that errors name

RunFolder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path, Option(metavar="DIR", help="The run folder.")]
Table = Annotated[str, Argument(metavar="TABLE", help="CSV, TSV, Parquet or xlsx; a path or URL.")]
Data = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="A [data] key for the table, such as day_first=true.")
]
Group = Annotated[list[str] | None, Option(metavar="COLUMN", help="With a table: keep these groups whole.")]
Time = Annotated[list[str] | None, Option(metavar="COLUMN", help="With a table: split in this column's order.")]
Source = Annotated[str, Argument(metavar="JOB.toml|TABLE", help="A job file, or a table with --target.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="With a table: the column to predict.")]
Set = Annotated[list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Override a key of the job.")]
Fast = Annotated[bool, Option("--fast", help="Give up exact scores for speed.")]
TlsFile = Annotated[Path | None, Option(metavar="FILE", help="For a scheduler that uses TLS.")]


def _log_more(asked: bool) -> None:
    if asked:
        logger, handler = logging.getLogger("cvdist"), logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)


Verbose = Annotated[
    bool, Option("--verbose", "-v", callback=_log_more, help="Say why work is not shared, and when workers are lost.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cvdist {cvdist.__version__}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
    verbose: Verbose = False,
) -> None:
    """Choose a machine-learning model honestly, on one machine or a cluster."""


@app.command()
def run(
    source: Source,
    out: Out,
    target: Target = None,
    overrides: Set = None,
    fast: Fast = False,
    workers: Annotated[int | None, Option(metavar="N", help="Run on N cores of this machine.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler's address or file.")] = None,
    dashboard: Annotated[bool, Option("--dashboard", help="Serve Dask's dashboard on loopback.")] = False,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Run again the pairs saved as failed.")] = False,
    verbose: Verbose = False,
    data: Data = None,
    group: Group = None,
    time: Time = None,
    data_dir: Annotated[Path | None, Option(metavar="DIR", help="Look for the job's data here, not beside it.")] = None,
    tls_ca: TlsFile = None,
    tls_cert: TlsFile = None,
    tls_key: TlsFile = None,
) -> None:
    """Search, choose, refit and test. The same command again resumes."""
    try:
        from cvdist.job.run import cluster_for, run_job

        job = _job(source, target, overrides, fast, data, group, time, data_dir)
        cluster = cluster_for(job, workers, scheduler, tls_ca=tls_ca, tls_cert=tls_cert, tls_key=tls_key)
        with cvdist.options(progress=True, retry_failed=retry_failed):
            result = run_job(job, out, cluster, dashboard, talk=True)
    except KeyboardInterrupt, Terminated:
        again = (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["cvdist", *sys.argv[1:]])
        _exit(RESUMABLE, f"Stopped. Finished work is saved. To resume, run the same command:\n  {again}")
    _print(f"{result}\nFiles: {out}{os.sep} (start with report.html)")


@app.command()
def init(
    table: Table,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    data: Data = None,
    group: Group = None,
    time: Time = None,
    overrides: Set = None,
) -> None:
    """Print a commented job file for a table."""
    from cvdist.job.prepare import job_text_for

    print(job_text_for(_job(table, target, overrides, False, data, group, time)), end="")


@app.command()
def check(
    source: Source,
    target: Target = None,
    overrides: Set = None,
    fast: Fast = False,
    verbose: Verbose = False,
    data: Data = None,
    group: Group = None,
    time: Time = None,
) -> None:
    """Validate a job, try one fit of each model, and estimate the time and the memory."""
    from cvdist.job.check import check

    findings, all_fit = check(_job(source, target, overrides, fast, data, group, time))
    _print(findings)
    if not all_fit:
        raise RunError("A trial fit failed; see above.")


@app.command()
def submit(
    source: Source,
    out: Out,
    target: Target = None,
    overrides: Set = None,
    fast: Fast = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the job, and print what would be submitted.")] = False,
) -> None:
    """Hand the job to the batch system named in its [cluster] table."""
    from cvdist.job.submit import submit

    print(submit(_job(source, target, overrides, fast), out, dry_run).rstrip())


@app.command()
def show(folder: RunFolder, json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show the result of a run, or the progress of a live one."""
    from cvdist.job.show import show

    _print(show(folder, json))


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR DIR...", help="Run folders.")],
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Put several runs in one table, with a paired test where they share rows and folds."""
    from cvdist.report.summary import runs_as_text
    from cvdist.results.compare import compare_runs

    table = compare_runs(folders)
    _print(table.to_json(orient="records", indent=2, double_precision=15) if json else runs_as_text(table))


@app.command()
def predict(
    folder: RunFolder,
    table: Table,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .parquet file.")],
    data: Data = None,
) -> None:
    """Score new rows with the refitted model."""
    from cvdist.job.predict import predict
    from cvdist.job.template import data_keys

    _advice.append("Give a key of [data] as --data KEY=VALUE.")
    _print("\n".join(predict(folder, table, out, data_keys(data or []))), to_stderr=True)


def _job(
    source: str,
    target: str | None,
    overrides: list[str] | None,
    fast: bool,
    data: list[str] | None = None,
    group: list[str] | None = None,
    time: list[str] | None = None,
    data_dir: Path | None = None,
) -> Job:
    from cvdist.job.spec import read_job
    from cvdist.job.template import job_for_table

    overrides = [*(overrides or []), *(["search.fast=true"] if fast else [])]
    is_job_file = source.lower().endswith(".toml")
    if is_job_file and (target or data or group or time):
        raise InputError("--target, --data, --group and --time are for a table. With a job file, use --set.")
    if not is_job_file and (target or any(each.startswith("data.target") for each in overrides)):
        _advice.append("Without a job file, give a key as --set SECTION.KEY=VALUE, such as --set data.day_first=true.")
        return job_for_table(source, target, data or [], group or [], time or [], overrides)
    return read_job(Path(source), data_dir, overrides)


def _print(text: str, to_stderr: bool = False) -> None:
    print(printable(text), file=sys.stderr if to_stderr else sys.stdout, flush=True)


def _exit(status: int, message: str = "") -> NoReturn:
    if message:
        _print(message, to_stderr=True)
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)  # everything is closed; unloading the libraries would take a third of a second


def main() -> NoReturn:
    gc.set_threshold(50_000)  # at Python's own setting, full collections keep interrupting the imports
    # A job file is UTF-8 whatever the system's own encoding, and a terminal in a C locale has no "±".
    encoding = None if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except InputError as error:
        names_a_key = re.search(r"in \[\w+\]", str(error))
        _exit(2, "\n".join([f"Error: {error}", *(_advice if names_a_key else [])]))
    except (RunError, OSError) as error:
        _exit(1, f"Error: {error}")
    except SystemExit as request:
        _exit(request.code if isinstance(request.code, int) else 0)
    _exit(0)
