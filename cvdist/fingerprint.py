"""What "the same computation" means, for shared work and for the journal.

A fingerprint covers an object's whole state and the code behind it, and is the same in every
interpreter. Where that cannot be told, it is unique: doubt costs a fit, never a wrong score.
"""

import ast
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_128_hexdigest

from cvdist.usercode import is_user_file

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...), range})
_SETTINGS_AND_CODE = (*_SCALARS, tuple, frozenset, type, FunctionType)
_KNOWN_BY_VERSION = frozenset({"sklearn", "numpy", "scipy", "pandas", "pyarrow", "xgboost", "lightgbm"})
_CLASS_BOOKKEEPING = frozenset({
    "__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl",
    "__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__",
})  # fmt: skip


class Fingerprinter:
    """Call it on any object. Code is read once, so use a new one for each search."""

    def __init__(self) -> None:
        self.packages: set[str] = set()  # the top-level packages whose code was met
        self._code: dict[Any, str] = {}
        self._sources: dict[str, str] = {}
        self._open: list[int] = []

    def __call__(self, *values: Any) -> str:
        return xxh3_128_hexdigest(self._describe(values).encode(errors="backslashreplace"))

    def _describe(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return repr(value)
        if isinstance(value, type | FunctionType):
            if value not in self._code:
                self._code[value] = value.__qualname__  # stands in while the code refers to itself
                self._code[value] = self(self._definition(value))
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
            return self._module(value.__name__)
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

    def _definition(self, code: Any) -> Any:
        if isinstance(code, type):
            module, qualified = code.__module__ or "", code.__qualname__
        else:  # not __module__ and __qualname__, which functools.wraps copies from another function
            module, qualified = code.__globals__.get("__name__", ""), code.__code__.co_qualname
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
        for each in () if is_library else sorted(_names_in(code.__code__)):
            if each not in code.__globals__:
                used.append("" if self._source(module) else self._user_source(each))  # it may be an inner import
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

    def _user_source(self, name: str) -> str:
        spec = _spec_of(name.partition(".")[0])
        return self._source(name) if spec and is_user_file(spec.origin or "") else ""

    def _source(self, name: str) -> str:
        """The syntax of a module and of the user's modules that it imports; "" for a script or notebook."""
        if name not in self._sources:
            self._sources[name] = ""
            spec = _spec_of(name)
            if spec and (spec.origin or "").endswith(".py") and hasattr(spec.loader, "get_data"):
                self._sources[name] = name  # stands in while modules import each other
                with suppress(OSError, SyntaxError):
                    tree = ast.parse(spec.loader.get_data(spec.origin))  # type: ignore[union-attr]
                    imported = [self._user_source(each) for each in sorted(_imports_in(tree, spec))]
                    self._sources[name] = self(ast.dump(tree), imported)
        return self._sources[name]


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


def _spec_of(name: str) -> ModuleSpec | None:
    if name == "__main__":
        return None
    try:
        return find_spec(name)
    except (ImportError, ValueError, AttributeError):
        return None


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _imports_in(tree: ast.AST, spec: ModuleSpec) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), spec.parent)
                names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return names
