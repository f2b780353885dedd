"""The cache of compiled kernels. A fault of it costs a compilation and nothing else."""

import inspect
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numba.core import caching, compiler, config

from lexpack.runtime.progress import log

type _Function = Callable[..., Any]

_COMPILING = "Compiling kernels. This takes a few seconds"
_REMEDY = "To keep them, set NUMBA_CACHE_DIR to a folder that is writable."


class Compiled(NamedTuple):
    """A kernel that was compiled, and the folder that now has it: None if storing it failed."""

    name: str
    folder: str | None


_records: list[list[Compiled]] = []


@contextmanager
def recording() -> Iterator[list[Compiled]]:
    """Give a list that gains each kernel that is compiled, not loaded, within the block."""
    compiled: list[Compiled] = []
    _records.append(compiled)
    try:
        yield compiled
    finally:
        _records.pop()


@cache
def _announce(message: str) -> None:
    log.info(message)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Reads from each of Numba's folders up to the first that is writable, and writes to that one.

    Numba itself skips a folder that it cannot write to, even if the kernel is there.
    """

    def __init__(self, function: _Function) -> None:
        self._py_func, self._source = function, inspect.getfile(function)
        # Not the file's time, which packing a container image can change.
        self._stamp = _file_digest(self._source)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, SciPy included, which takes longer than
        # building 10 MB. A finished kernel that does not allocate needs none of it.
        key = self._key(sig, target_context.codegen())
        for folder in self._folders():
            with suppress(Exception):  # Reading a damaged file can raise anything.
                if (data := self._files(folder).load(key)) is not None:
                    return compiler.CompileResult._rebuild(target_context, *data)
            if _is_writable(folder):
                _announce(f"{_COMPILING}, and later runs reuse them.")
                return None
        _announce(f"{_COMPILING} in every run. {_REMEDY}")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        folder = next(filter(_is_writable, self._folders()), None)
        if data.library.has_dynamic_globals:  # It holds an address that only this process has.
            folder = None
        if folder is not None:
            try:
                self._files(folder).save(self._key(sig, data.codegen), data._reduce())
            except OSError as error:
                _announce(f"The kernels were not stored: {error.strerror}. {_REMEDY}")
                folder = None
        name = f"{self._py_func.__module__}.{self._py_func.__name__}"
        log.debug("Compiled %s for %s.", name, sig)
        for record in _records:
            record.append(Compiled(name, folder))

    def _key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba watches only the kernel's own file, and would keep a stale helper or constant.
        usual = caching.Cache._index_key(self, sig, codegen)
        return (*usual, _digest(self._py_func), bool(config.BOUNDSCHECK))

    def _folders(self) -> Iterator[str]:
        """Yield the folder in NUMBA_CACHE_DIR, the one beside the source, and the user's own."""
        chosen, *usual = caching.CacheImpl._locator_classes[:3]
        for locator in [chosen, *usual] if config.CACHE_DIR else usual:
            yield locator(self._py_func, self._source).get_cache_path()

    def _files(self, folder: str) -> _CheckedFiles:
        name = f"{Path(self._source).stem}.{self._py_func.__name__}.{sys.implementation.cache_tag}"
        return _CheckedFiles(folder, name, self._stamp)


def _is_writable(folder: str) -> bool:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Stores the key and a checksum beside the machine code.

    Numba writes its index first and reuses file names, so after a failed write the index can point
    at another kernel.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, _checksum(data), data))

    def load(self, key: Any) -> Any:
        if (stored := super().load(key)) is None:
            return None
        stored_key, checksum, data = stored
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
def _digest(function: _Function) -> str:
    """Hash this folder, a function's file, and the constants and helpers that it names."""
    digest = xxhash.xxh3_64(_file_digest(inspect.getfile(function)) + _own_digest())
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
def _own_digest() -> bytes:
    """The compiler's options and the machine operations shape every kernel."""
    return b"".join(_file_digest(str(each)) for each in sorted(Path(__file__).parent.glob("*.py")))


@cache
def _file_digest(path: str) -> bytes:
    return xxhash.xxh3_64_digest(Path(path).read_bytes())
