"""The Python modules that lie beside a job file."""

import re
from pathlib import Path

from cvdist.job.spec import Job
from cvdist.usercode import SourceImporter, Sources, sources_in

SNAPSHOT_MARK = "submitted"  # a file beside the copy of a job that `submit` has queued


def modules_beside(job: Job) -> Sources:
    """All of them if the job names any, since they may import each other."""
    named = set(re.findall(r"""["']([^\W\d]\w*)[.:]\w""", job.text)) if job.file else set()
    homes = (job.folder / home for name in named for home in (f"{name}.py", f"{name}/__init__.py"))
    return sources_in(job.folder) if any(home.is_file() for home in homes) else {}


def install_modules(job: Job) -> Sources:
    sources = modules_beside(job)
    if (job.folder / SNAPSHOT_MARK).exists():  # the files that a module finds through __file__ are where they were
        homes = {name: job.data_folder / Path(path).relative_to(job.folder) for name, (path, _) in sources.items()}
        sources = {name: (str(homes[name]), text) for name, (_, text) in sources.items()}
    if sources:
        SourceImporter(sources).install()
    return sources
