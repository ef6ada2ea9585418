"""Describing values, and the classes and functions behind them."""

import os
import pickle
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import resolve_name
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_128_hexdigest

from cvdist.fingerprint import modules
from cvdist.fingerprint.bytecode import uses_of
from cvdist.usercode import is_user_module, resolve_lazy_imports

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...), range})
_SETTINGS_AND_CODE = (*_SCALARS, tuple, frozenset, type, FunctionType)
_KNOWN_BY_VERSION = frozenset({"sklearn", "numpy", "scipy", "pandas", "pyarrow", "xgboost", "lightgbm", "catboost"})
# These say where a process runs, and differ between attempts at the same job.
_PASSING_VARIABLES = re.compile(r"TE?MP(DIR)?|HOST(NAME)?|PWD|(SLURM|PBS|LSB|SGE|JOB|CUDA|KUBERNETES|DASK|OMP)_.*")
_CLASS_BOOKKEEPING = frozenset({
    "__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl",
    "__annotations__", "__annotations_cache__", "__annotate__", "__annotate_func__", "__static_attributes__",
    "__dataclass_fields__", "__dataclass_params__", "__orig_bases__",
})  # fmt: skip
# pandas has two names for these, and saved scores are keyed by the older.
_SYNONYMS = {repr(attrgetter(f"dt.day_of_{unit}")): attrgetter(f"dt.dayof{unit}") for unit in ("week", "year")}


class Fingerprinter:
    """Call it on any object. Code is read once, so use a new one for each search."""

    def __init__(self) -> None:
        self.packages: set[str] = set()  # the top-level packages whose code was met
        self.user_modules: set[str] = set()  # the user's own modules whose code was met
        self._code: dict[Any, str] = {}
        self._imports: dict[str, dict[str, Any]] = {}
        self._user_code: dict[Any, str] = {}
        self._meeting: list[Any] | None = None  # the user's code that is being described, in the order met
        self._sources: dict[str, str] = {}
        self._open: list[int] = []

    def __call__(self, *values: Any) -> str:
        return xxh3_128_hexdigest(self._describe(values).encode(errors="backslashreplace"))

    def text_of(self, value: Any) -> str:
        """What stands for the value in any fingerprint that holds it."""
        return self._describe(value)

    def _describe(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return repr(value)
        if isinstance(value, type | FunctionType):
            if value not in self._code and is_user_module(_home_of(value)):
                return self._describe_user_code(value)
            if value not in self._code:
                self._code[value] = value.__qualname__  # stands in while the code refers to itself
                self._code[value] = self(self._definition(value))
                if self._meeting is not None and "<" in value.__qualname__:
                    return self._code.pop(value)  # its closure may hold the user's code, numbered for this walk only
            return self._code[value]
        if id(value) in self._open:
            return f"<cycle {len(self._open) - self._open.index(id(value))}>"
        self._open.append(id(value))
        try:
            return self._describe_contents(value)
        finally:
            self._open.pop()

    def _describe_contents(self, value: Any) -> str:
        kind = type(value)
        if kind in (list, tuple):
            if _SCALARS.issuperset(map(type, value)):
                return repr(value)
            return f"{kind.__name__}[{','.join(map(self._describe, value))}]"
        if kind is dict:
            return "dict" + self._describe(list(value)) + self._describe(list(value.values()))
        if kind in (set, frozenset):
            return f"set{sorted(map(self._describe, value))}"
        if kind in (np.ndarray, np.memmap):
            return self._array(value)
        if kind is attrgetter:
            value = _SYNONYMS.get(repr(value), value)
        if hasattr(kind, "fingerprint_text"):  # a table that was described where it lies
            return value.fingerprint_text
        return self(self._state(value))

    def _array(self, array: np.ndarray) -> str:
        if array.dtype.names:  # the padding between fields is arbitrary
            return self([(name, array[name]) for name in array.dtype.names])
        if array.dtype.hasobject:
            return self(array.shape, array.ravel().tolist())
        by_column = array.ndim > 1 and array.flags.f_contiguous
        content = np.ascontiguousarray(array.T if by_column else array).reshape(-1).view(np.uint8)
        return self(array.dtype.str, array.shape, by_column, xxh3_128_hexdigest(content.data))

    def _state(self, value: Any) -> Any:
        if hasattr(type(value), "fingerprint_parts"):
            return value.fingerprint_parts()
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, ModuleType):
            return self._files(value.__name__) if is_user_module(value.__name__) else self._module(value.__name__)
        if value is os.environ:
            return "environ"  # the variables that are read are listed with the function that reads them
        if isinstance(value, classmethod | staticmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return value.func
        if sparse.issparse(value):
            rows = value.tocsr()
            return type(value), rows.shape, rows.data, rows.indices, rows.indptr
        if (pandas := sys.modules.get("pandas")) and (state := _pandas_state(pandas, value)):
            return state
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:
            with suppress(Exception):
                return pickle.dumps(value, protocol=4)  # compiled functions and patterns, which pickle by name
            # Locks and open files hold nothing that a score depends on.
            return type(value) if type(value).__module__ in ("_thread", "_io") else uuid.uuid4().hex
        if isinstance(recipe, str):  # a named global, such as a ufunc or a cached function
            return recipe, type(value), getattr(value, "__wrapped__", None)
        make, arguments, state, items, entries = (*recipe, None, None, None)[:5]
        if type(state) is dict:
            state = dict(sorted(state.items(), key=lambda item: str(item[0])))
            if type(value).__name__.endswith("MetadataRequest"):
                state.pop("owner", None)  # kept only to be named in messages
        return make, arguments, state, list(items or ()), list(entries or ())

    def _describe_user_code(self, code: Any) -> str:
        """As this process holds it, with all the user's code that it reaches, so that cycles leave nothing out."""
        if self._meeting is not None:
            if code not in self._meeting:
                self._meeting.append(code)
            return f"<code {self._meeting.index(code)}>"
        if code not in self._user_code:
            outer, self._open, self._meeting = self._open, [], [code]
            try:  # the list grows as it is read
                self._user_code[code] = self([self(self._user_definition(each)) for each in self._meeting])
            finally:
                self._open, self._meeting = outer, None
        self.user_modules.add(_home_of(code))
        return self._user_code[code]

    def _user_definition(self, code: Any) -> Any:
        module = _home_of(code)
        files = self._files(module)
        if isinstance(code, type):
            own = {name: value for name, value in sorted(vars(code).items()) if name not in _CLASS_BOOKKEEPING}
            uses = [uses_of(each.__code__) for each in own.values() if isinstance(each, FunctionType)]
            counters = set().union(*(each.names for each in uses)).difference(*(each.read for each in uses))
            members = [(name, value) for name, value in own.items() if name not in counters or callable(value)]
            return files, code.__qualname__, code.__bases__, members
        found = uses_of(code.__code__)
        resolve_lazy_imports(code.__globals__, found.names)
        scope = {name: value for name, value in code.__globals__.items() if name in found.names}
        for name, cell in zip(code.__code__.co_freevars, code.__closure__ or ()):
            with suppress(ValueError):  # not yet assigned
                scope[name] = cell.cell_contents
        used = list(self._values_read(scope, found.names, found.read, set()))
        package = code.__globals__.get("__package__")
        imports = [resolve_name("." * level + name, package) for name, level in found.imports if package or not level]
        variables: set[str] = set()
        if found.names & {"environ", "getenv"}:
            variables = {*found.texts, *(value for _, value in used if isinstance(value, str))}
        environment = [(n, os.environ.get(n)) for n in sorted(variables) if not _PASSING_VARIABLES.fullmatch(n)]
        defaults = code.__defaults__, code.__kwdefaults__
        return files, code.__code__, defaults, used, list(map(self._files, sorted(imports))), environment

    def _values_read(self, scope: Any, names: Any, read: Any, seen: set[str]) -> Iterator[tuple[str, Any]]:
        """The values that code with these names can reach in a scope, also as attributes of the user's modules."""
        for name in sorted(scope.keys() & names):
            value = scope[name]
            if name in read or callable(value) or isinstance(value, ModuleType):
                yield name, value
            if isinstance(value, ModuleType) and value.__name__ not in seen:
                if is_user_module(value.__name__):
                    resolve_lazy_imports(vars(value), names)
                    yield from self._values_read(vars(value), names, read, seen | {value.__name__})
                else:
                    yield name, self._files(value.__name__)

    def _files(self, module: str) -> Any:
        if module not in self._imports:
            self._imports[module] = modules.imported_by(module)
            self.packages.add(module.partition(".")[0])
            self.user_modules |= set(filter(is_user_module, [module, *self._imports[module]]))
        return module, self._imports[module]

    def _definition(self, code: Any) -> Any:
        """Of an installed library's class or function."""
        # Not a function's __module__ and __qualname__, which functools.wraps copies from another function.
        module, qualified = _home_of(code), code.__qualname__ if isinstance(code, type) else code.__code__.co_qualname
        package = module.partition(".")[0]
        name = (self._module(module), qualified)
        is_library = package in _KNOWN_BY_VERSION or package in sys.stdlib_module_names or package == "cvdist"
        if isinstance(code, type):
            if is_library:
                return name
            members = sorted(item for item in vars(code).items() if item[0] not in _CLASS_BOOKKEEPING)
            # Where the source is known it stands for plain attributes, which may be counters.
            if self._source(module):
                members = [item for item in members if isinstance(item[1], FunctionType)]
            return name, code.__bases__, members
        if is_library and "<" not in qualified:
            return name
        if package in _KNOWN_BY_VERSION and _is_exported(code):
            return self._module(code.__module__), code.__qualname__  # a library's own decorated function
        cells = []
        for cell in code.__closure__ or ():
            with suppress(ValueError):
                cells.append(cell.cell_contents)
        used: list[Any] = []
        names = set() if is_library else _names_in(code.__code__)
        resolve_lazy_imports(code.__globals__, names)
        for each in sorted(names):
            if each not in code.__globals__:
                used.append("")
            # Where the source is known it stands for lists, dictionaries and other objects, which may be logs.
            elif not self._source(module) or isinstance(code.__globals__[each], _SETTINGS_AND_CODE):
                used.append(code.__globals__[each])
        return name, code.__code__, code.__defaults__, code.__kwdefaults__, cells, used

    def _module(self, name: str) -> tuple[str, str, str]:
        package = name.partition(".")[0]
        self.packages.add(package)
        if package in sys.stdlib_module_names or package == "cvdist":
            return package, "", ""
        version = str(getattr(sys.modules.get(package), "__version__", ""))
        return name, version, "" if package in _KNOWN_BY_VERSION else self._source(name)

    def _source(self, name: str) -> str:
        if name not in self._sources:
            syntax = modules.syntax_of(name)
            self._sources[name] = self(syntax[0], [""] * len(syntax[1])) if syntax else ""
        return self._sources[name]


def _home_of(code: Any) -> str:
    return (code.__module__ if isinstance(code, type) else code.__globals__.get("__name__")) or ""


def _pandas_state(pandas: Any, value: Any) -> Any:
    if isinstance(value, pandas.DataFrame):
        return "frame", value.index, list(value.columns), [column.array for _, column in value.items()]
    if isinstance(value, pandas.Series):
        return "series", value.index, value.name, value.array
    if isinstance(value, pandas.Index):
        return "index", value.to_flat_index().array
    if isinstance(value, pandas.Categorical):
        return "categories", value.categories, value.codes, value.ordered
    if isinstance(value, pandas.arrays.NumpyExtensionArray):
        return "values", np.asarray(value)
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        codes, distinct = value.factorize()
        return str(value.dtype), codes, distinct.astype("int64") if value.dtype.kind in "mM" else distinct.tolist()
    return None


def _is_exported(function: FunctionType) -> bool:
    return getattr(sys.modules.get(function.__module__), function.__name__, None) is function


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
