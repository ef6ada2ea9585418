"""The Python modules that lie beside a job file."""

import re

from cvdist.job.spec import Job
from cvdist.usercode import SourceImporter, Sources, sources_in


def modules_beside(job: Job) -> Sources:
    """All of them if the job names any, since they may import each other."""
    named = set(re.findall(r"""["']([^\W\d]\w*)[.:]\w""", job.text)) if job.file else set()
    homes = (job.folder / home for name in named for home in (f"{name}.py", f"{name}/__init__.py"))
    return sources_in(job.folder) if any(home.is_file() for home in homes) else {}


def install_modules(job: Job) -> Sources:
    if sources := modules_beside(job):
        SourceImporter(sources).install()
    return sources
