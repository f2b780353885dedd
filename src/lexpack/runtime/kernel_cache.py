"""Numba's cache of compiled kernels, made safe across files and quick to load.

This is the one place that reaches into Numba's internals.
"""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import xxhash
from numba.core import config
from numba.core.caching import FunctionCache


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, SciPy included, which takes longer than
        # building 10 MB. A finished kernel that does not allocate needs none of it.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba watches only the kernel's own file, and would keep a stale copy of a helper.
        sources = sorted(map(_checksum, _files_used(self._py_func)))
        return (*super()._index_key(sig, codegen), tuple(sources), bool(config.BOUNDSCHECK))


@cache
def _files_used(function: Callable[..., Any]) -> frozenset[str]:
    """Return the files of a function and of the compiled functions that it calls."""
    named: list[Any] = [function.__globals__.get(name) for name in function.__code__.co_names]
    called = (each.__wrapped__ for each in named if type(each).__module__.startswith("numba."))
    return frozenset([inspect.getfile(function)]).union(*map(_files_used, called))


@cache
def _checksum(path: str) -> str:
    return xxhash.xxh3_64_hexdigest(Path(path).read_bytes())
