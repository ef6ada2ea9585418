"""The user's own modules: telling them from installed ones, and carrying them to workers."""

import importlib
import math
import os
import sys
import sysconfig
import threading
import time
import types
from collections.abc import Set
from contextlib import suppress
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from cvdist.errors import InputError

MAX_SOURCE_BYTES = 50_000_000
CLOCK_SLACK_SECONDS = 2  # some file systems keep coarse times
_LIBRARIES = {"cvdist", "sklearn", "numpy", "scipy", "pandas", "pyarrow", "xgboost", "lightgbm"}  # wherever they lie
_LAZY_IMPORT = getattr(types, "LazyImportType", ())

Sources = dict[str, tuple[str, bytes]]  # module name -> (path on the driver, text)


_installing = threading.RLock()
_last_look = 0.0


class NamesInUse(Exception):
    """Another job in this process has different modules of the same names."""


@cache
def is_user_file(path: str) -> bool:
    homes = (sysconfig.get_path("stdlib"), Path(__file__).parent)
    installed = "site-packages" in path or "dist-packages" in path
    return not (installed or any(Path(path).is_relative_to(home) for home in homes))


def is_user_module(name: str) -> bool:
    """Whether a module is a script, a notebook or other code that is not an installed library's."""
    package = (name or "").partition(".")[0]
    if package in _LIBRARIES or package in sys.stdlib_module_names:
        return False
    module = sys.modules.get(name)
    path = file_of(module) or next(iter(getattr(module, "__dict__", {}).get("__path__", ())), None)
    return name == "__main__" or (
        is_user_file(path) if path else not file_of(sys.modules.get(package)) or is_user_module(package)
    )


def forget_edited_modules() -> None:
    """Make a worker that outlives its searches import the user's modules again, if one has changed since the last."""
    global _last_look
    since, _last_look = _last_look - CLOCK_SLACK_SECONDS, time.time()
    others = {"__main__", *_LIBRARIES, *sys.stdlib_module_names}  # most of the thousands, and quickly told
    modules = [(name, module) for name, module in list(sys.modules.items()) if name.partition(".")[0] not in others]
    paths = {name: path for name, module in modules if (path := file_of(module)) and is_user_file(path)}
    if any(_changed_at(path) > since for path in paths.values()):
        for name in paths:
            if not isinstance(sys.modules[name].__loader__, SourceImporter):
                del sys.modules[name]
    importlib.invalidate_caches()


def _changed_at(path: str) -> float:
    try:
        status = os.stat(path)
    except OSError:
        return math.inf
    return max(status.st_mtime, status.st_ctime)


def file_of(module: object) -> str | None:
    # vars(), because lazy modules run imports on attribute access.
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return path if isinstance(path, str) else None


def resolve_lazy_imports(namespace: dict[str, Any], names: Set[str]) -> None:
    """As their first use would. Until then, Python 3.15 holds a placeholder that cannot be described or pickled."""
    for name in sorted(namespace.keys() & names):
        if isinstance(namespace[name], _LAZY_IMPORT):
            with suppress(Exception):  # the code that uses it will meet the same error, if it ever runs
                namespace[name] = namespace[name].resolve()


def sources_in(folder: Path) -> Sources:
    """The modules and packages that lie directly in a folder."""
    packages = [marker.parent for marker in folder.glob("*/__init__.py")]
    paths = [*folder.glob("*.py"), *(path for package in packages for path in package.rglob("*.py"))]
    if sum(path.stat().st_size for path in paths) > MAX_SOURCE_BYTES:
        raise InputError(f"{folder} holds over 50 MB of Python source. Give the job a folder of its own.")
    sources = {}
    for path in sorted(paths):
        parts = path.relative_to(folder).with_suffix("").parts
        if parts[0] not in {*sys.stdlib_module_names, "cvdist"}:
            sources[".".join(parts).removesuffix(".__init__")] = (str(path), path.read_bytes())
    return sources


class SourceImporter(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # the stubs disagree with each other
    """Imports modules from text in memory, so that every process runs the same edit of them."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._texts = dict(sources.values())
        self._users = 0

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname not in self.sources:
            return None
        return spec_from_file_location(fullname, self.get_filename(fullname), loader=self)

    def get_filename(self, name: str | None = None) -> str:
        return self.sources[str(name)][0]

    def get_data(self, path: str) -> bytes:
        return self._texts[path]

    def install(self, displace: bool = True) -> SourceImporter:
        """Put these modules first. Returns the importer that serves them, to be released after use."""
        with _installing:
            for other in [finder for finder in sys.meta_path if isinstance(finder, SourceImporter)]:
                if other.sources == self.sources:
                    other._users += 1
                    return other
                if other.sources.keys() & self.sources.keys():
                    if not displace:
                        raise NamesInUse
                    other._remove()
            for name in self.sources:
                if (path := file_of(sys.modules.get(name))) and is_user_file(path) and name != "__main__":
                    del sys.modules[name]
            sys.meta_path.insert(0, self)
            self._users = 1
            return self

    def release(self) -> None:
        with _installing:
            self._users -= 1
            if not self._users:
                self._remove()

    def _remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for name in self.sources:
            if getattr(sys.modules.get(name), "__loader__", None) is self:
                del sys.modules[name]
