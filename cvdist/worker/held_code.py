"""Making workers run the code that the driver holds, even where the files on disk say something else.

Classes and functions of the user's modules travel by name, as usual. A copy by value travels with them, and a worker
uses it if what it imports under those names has another fingerprint, or cannot be imported.
"""

import io
import logging
import pickle
import pkgutil
import sys
import threading
from contextlib import ExitStack, suppress
from types import FunctionType
from typing import Any

import cloudpickle

from cvdist.fingerprint import Fingerprinter
from cvdist.fingerprint.bytecode import uses_of
from cvdist.usercode import is_user_module, resolve_lazy_imports

logger = logging.getLogger(__name__)

_registering = threading.Lock()  # cloudpickle's register is the whole process's
_received_by_value: set[str] = set()


class _NotingCode(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.code: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and is_user_module(value.__module__):
            self.code.append(value)
            if isinstance(value, FunctionType):
                resolve_lazy_imports(value.__globals__, uses_of(value.__code__).names)
        return super().reducer_override(value)


def user_code_in(value: Any) -> list[Any]:
    """The user's classes and functions that a value holds, in the order met."""
    (pickler := _NotingCode(io.BytesIO())).dump(value)
    return pickler.code


class HeldCode:
    """Wraps a value for pickling, and unpickles as that value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        pickler = _NotingCode(by_name := io.BytesIO())
        pickler.dump(self.value)
        fingerprint = Fingerprinter()
        expected = fingerprint(pickler.code)
        modules = sorted(fingerprint.user_modules & sys.modules.keys() - {"__main__"})
        if modules and (by_value := self._by_value(modules)):
            return _as_held, (cloudpickle.dumps(pickler.code), expected, by_name.getvalue(), by_value, modules)
        return pickle.loads, (by_name.getvalue(),)

    def _by_value(self, modules: list[str]) -> bytes | None:
        with _registering, ExitStack() as stack:
            for name in set(modules) - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            try:
                return cloudpickle.dumps(self.value)
            except Exception as error:
                logger.info("Workers import %s from disk, because it cannot be pickled: %s", ", ".join(modules), error)
                return None


def _as_held(code: bytes, expected: str, by_name: bytes, by_value: bytes, modules: list[str]) -> Any:
    with suppress(Exception):  # whatever is wrong with the files, the driver's copy does not need them
        if Fingerprinter()(pickle.loads(code)) == expected:
            return pickle.loads(by_name)
    _received_by_value.update(modules)
    return pickle.loads(by_value)


class _ByName(cloudpickle.Pickler):
    """A class that went back by value would overwrite the methods of the driver's own."""

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType)
        if is_code and value.__module__ in _received_by_value and "<" not in value.__qualname__:
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def dumps_for_driver(value: Any) -> bytes:
    _ByName(file := io.BytesIO()).dump(value)
    return file.getvalue()
