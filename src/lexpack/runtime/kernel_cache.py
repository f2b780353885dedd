"""Numba's cache of compiled kernels, made safe across files and quick to load.

A cache only saves time, so whatever goes wrong with it costs a compilation and nothing else.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import xxhash
from numba.core import caching, config

from lexpack.runtime.progress import log

Function = Callable[..., Any]


def use_cache(dispatcher: Any) -> None:
    """Give a compiled function its cache."""
    try:
        dispatcher._cache = _KernelCache(dispatcher.py_func)
    except RuntimeError:  # Numba can write nowhere, as in a read-only container.
        dispatcher._cache = _NoCache()


@cache
def _announce(message: str) -> None:
    log.info("Compiling kernels. This takes a few seconds%s", message)


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce(" in every run. To keep them, set NUMBA_CACHE_DIR to a folder that is writable.")


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, SciPy included, which takes longer than
        # building 10 MB. A finished kernel that does not allocate needs none of it.
        with suppress(Exception):  # Reading a damaged file can raise anything.
            if (kernel := self._load_overload(sig, target_context)) is not None:
                return kernel
        _announce(", and later runs reuse them.")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            self._save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba watches only the kernel's own file, and would keep a stale helper or constant.
        return (*super()._index_key(sig, codegen), _digest(self._py_func), bool(config.BOUNDSCHECK))


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Stores the key and a checksum beside the machine code.

    Numba writes its index first and reuses file names, so after a failed write the index can point
    at another kernel.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, _checksum(data), data))

    def load(self, key: Any) -> Any:
        stored_key, checksum, data = super().load(key)
        return data if (stored_key, checksum) == (key, _checksum(data)) else None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # The next save replaces it.
            return {}


def _checksum(data: Any) -> str:
    _, _, (machine_code, _) = data[0]
    return xxhash.xxh3_64_hexdigest(machine_code)


@cache
def _digest(function: Function) -> str:
    """Hash a function's file, and the constants and compiled functions that it names."""
    digest = xxhash.xxh3_64(_file_digest(inspect.getfile(function)))
    for value in _globals_named(function.__code__, function.__globals__):
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            digest.update(_digest(value.__wrapped__).encode())
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, int | float | str | bytes | tuple | np.generic):
            digest.update(repr(value).encode())
    return digest.hexdigest()


def _globals_named(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """Yield the globals that code names, and the attributes that it may take of those modules."""
    for value in map(scope.get, code.co_names):
        yield from map(vars(value).get, code.co_names) if isinstance(value, ModuleType) else [value]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_named(inner, scope)


@cache
def _file_digest(path: str) -> bytes:
    return xxhash.xxh3_64_digest(Path(path).read_bytes())
