"""The files behind a module: its syntax, what it imports, and the versions of installed libraries."""

import ast
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from cvdist.usercode import is_user_file

_DISTRIBUTIONS = {"sklearn": ["scikit-learn"], "xgboost": ["xgboost", "xgboost-cpu"]}


def spec_of(name: str) -> ModuleSpec | None:
    """Where a module is, without importing anything."""
    if name == "__main__":
        return None
    parent, _, _ = name.rpartition(".")
    with suppress(ImportError, ValueError, AttributeError, KeyError):  # there is no such module
        if not parent or parent in sys.modules:
            return find_spec(name)
        if (package := spec_of(parent)) and package.submodule_search_locations:
            path = list(package.submodule_search_locations)
            return next(filter(None, (each.find_spec(name, path) for each in sys.meta_path)), None)
    return None


def syntax_of(name: str) -> tuple[str, list[str]] | None:
    """A module's syntax tree as text, and the names that it imports; None if it has no source."""
    spec: Any = spec_of(name)
    if spec and (spec.origin or "").endswith(".py") and hasattr(spec.loader, "get_data"):
        with suppress(OSError, SyntaxError):
            return _parsed(spec.loader.get_data(spec.origin), spec.parent)
    return None


@cache
def _parsed(source: bytes, package: str) -> tuple[str, list[str]]:
    tree, names = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import that leads nowhere
                base = resolve_name("." * node.level + (node.module or ""), package)
                names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return ast.dump(tree), sorted(names)


def imported_by(name: str) -> dict[str, Any]:
    """The syntax of every module of the user's that importing this one reaches, and each library's version."""
    found: dict[str, Any] = {}
    waiting = [name]
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if name in found or package in sys.stdlib_module_names or package == "cvdist" or not (spec := spec_of(package)):
            continue
        home = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
        if not is_user_file(home) and (versions := _versions(package, _stamp(home))):
            found[package] = versions
        elif syntax := syntax_of(name):
            found[name] = xxh3_128_hexdigest(syntax[0].encode())
            waiting += [*syntax[1], name.rpartition(".")[0] or name]
        elif (spec := spec_of(name)) and spec.has_location:  # compiled
            with suppress(OSError):
                found[name] = xxh3_128_hexdigest(Path(str(spec.origin)).read_bytes())
    return dict(sorted(found.items()))


def _stamp(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_mtime_ns
    return 0


@cache
def _versions(package: str, stamp: int) -> list[tuple[str, str]]:
    """Those of an installed package and of all that it requires. `stamp` changes when it is installed again."""
    from importlib import metadata

    found = _with_requirements(_DISTRIBUTIONS.get(package, [package]))
    return found or _with_requirements(metadata.packages_distributions().get(package, []))


def _with_requirements(names: list[str]) -> list[tuple[str, str]]:
    from importlib import metadata

    found, waiting = {}, list(names)
    while waiting:
        if (name := re.split(r"[^\w.-]", waiting.pop())[0].lower()) not in found:
            with suppress(metadata.PackageNotFoundError):  # it is for another platform
                distribution = metadata.distribution(name)
                found[name] = distribution.version
                waiting += [each for each in distribution.requires or () if "extra" not in each]
    return sorted(found.items())
