"""The only package that knows other libraries' private names.

Each is reached through `private` or `set_private`. So a rename upstream raises `IncompatibleLibrary`, which makes
shared work fall back to the plain fit, and which anywhere else tells the user what to install.
"""

import inspect
import sys
from functools import cache, update_wrapper
from importlib import import_module
from types import CellType, CodeType, FunctionType
from typing import Any

from cvdist.errors import RunError


class IncompatibleLibrary(RunError):
    """A library lacks a private name that cvdist relies on."""

    def __init__(self, module: str, name: str) -> None:
        super().__init__(module, name)

    def __str__(self) -> str:
        module, name = self.args
        package = module.partition(".")[0]
        version = getattr(sys.modules.get(package), "__version__", "")
        return (
            f"cvdist relies on {name} in {module}, which {package} {version} does not have. "
            f"Upgrade cvdist, or install an earlier {package}."
        )


def private(owner: Any, name: str) -> Any:
    """An attribute of an object, or of the module that `owner` names."""
    try:
        return getattr(_module(owner) if isinstance(owner, str) else owner, name)
    except (AttributeError, ImportError) as error:
        raise IncompatibleLibrary(owner if isinstance(owner, str) else type(owner).__module__, name) from error


def set_private(owner: Any, **values: Any) -> None:
    """Change attributes that exist. Setting one that has been renamed would do nothing, in silence."""
    for name, value in values.items():
        private(owner, name)
        setattr(owner, name, value)


@cache
def name_used_by(function: Any, name: str) -> str:
    """The name, once it is known that the function still uses it. This is for names that may rightly be absent."""
    if name not in _words_in(function.__code__):
        raise IncompatibleLibrary(function.__module__, name)
    return name


def with_globals(function: Any, **names: Any) -> Any:
    """A copy of a function, and of its decorators, in which `names` mean something else. The library is unchanged."""
    inner = getattr(function, "__wrapped__", None)
    scope, cells = function.__globals__, function.__closure__
    if inner is None:
        scope = {**scope, **names}
    else:
        copied = CellType(with_globals(inner, **names))
        cells = tuple(copied if cell.cell_contents is inner else cell for cell in cells)
    twin = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return update_wrapper(twin, function)


def calling(function: Any, **names: Any) -> Any:
    """`with_globals`, once it is known that the function still uses those names."""
    return with_globals(function, **{name_used_by(inspect.unwrap(function), name): names[name] for name in names})


def _words_in(code: CodeType) -> set[Any]:
    inner = (_words_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}.union(*inner)


_module = cache(import_module)
