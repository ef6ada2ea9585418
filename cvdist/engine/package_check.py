"""Checking, before any fit, that workers have the packages that the driver has."""

import asyncio
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from cvdist.errors import InputError, listing
from cvdist.fingerprint import Fingerprinter
from cvdist.pairs import Candidate
from cvdist.usercode import Sources, file_of, is_user_file

MAY_DIFFER = {"numpy", "scipy", "pandas", "pyarrow"}  # named in a warning; they rarely change a score
_NAMES = {"sklearn": "scikit-learn"}


def _by_value() -> Callable[[list[str]], dict[str, str | None]]:
    def versions(packages: list[str]) -> dict[str, str | None]:  # local, so that it runs where cvdist is missing
        import importlib
        import sys

        found: dict[str, str | None] = {"Python": "{}.{}".format(*sys.version_info)}
        for package in packages:
            try:
                found[package] = str(getattr(importlib.import_module(package), "__version__", ""))
            except ImportError:
                found[package] = None
        return found

    return versions


class PackageCheck:
    """Owns the list of packages whose versions must agree between the driver and other people's workers."""

    def __init__(self, sources: Sources) -> None:
        self._shipped = {name.partition(".")[0] for name in sources}
        self._packages = {"cvdist", "sklearn", "numpy", "scipy", "pandas"}

    def learn(self, candidates: Iterable[Candidate]) -> None:
        fingerprint = Fingerprinter()
        estimators = {id(each.estimator): each.estimator for each in candidates}
        fingerprint(list(estimators.values()), [each.params for each in candidates][:1000])
        for package in fingerprint.packages - self._shipped - sys.stdlib_module_names:
            path = file_of(sys.modules.get(package))
            if path and not is_user_file(path):
                self._packages.add(package)

    async def insist(self, client: Any, workers: list[str]) -> None:
        versions, packages = _by_value(), sorted(self._packages)

        async def ask(worker: str) -> dict[str, Any]:
            with suppress(OSError):  # it has left again
                return await client.run(versions, packages, workers=[worker])
            return {}

        here, problems = versions(packages), {}
        for answer in await asyncio.gather(*map(ask, workers)):
            for worker, there in answer.items():
                for package in (name for name in here if there[name] != here[name]):
                    name = _NAMES.get(package, package)
                    has = f"lacks {name}" if there[package] is None else f"has {name} {there[package]}"
                    problem = f"Worker {worker} {has}; the driver has {name} {here[package]}."
                    if package in MAY_DIFFER and there[package] is not None:
                        warnings.warn(problem, stacklevel=1)
                    else:
                        problems[package, there[package]] = problem
        if problems:
            raise InputError(f"{listing(list(problems.values()), 8, ' ')} Install the same versions on both sides.")
