"""All that touches Numba: decorators for kernels, their cache, and machine operations.

This is the only file that uses Numba's private API. That is why `pyproject.toml` has a ceiling on
Numba's version. A fault of the cache costs a compilation and nothing else.
"""

import inspect
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
import xxhash
from llvmlite import ir
from numba.core import caching, cgutils, compiler, config, types
from numba.extending import intrinsic

from lexpack.runtime.progress import log

_F = TypeVar("_F", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, and pays no reference counting for its arrays.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_Function = Callable[..., Any]

# How many bytes `bytes_between` looks at.
WINDOW = 64
# How many numbers `add_scaled` and `lowest_lane` take at once: one cache line.
LANES = 16
_ONE = np.uint64(1)

_COMPILING = "Compiling kernels. This takes a few seconds"
_REMEDY = "To keep them, set NUMBA_CACHE_DIR to a folder that is writable."


class Compiled(NamedTuple):
    """A kernel that was compiled, and the folder that now has it: None if storing it failed."""

    name: str
    folder: str | None


_records: list[list[Compiled]] = []


def kernel(function: _F) -> _F:
    """Compile a function that Python calls. It releases the GIL and fills the caller's arrays."""
    return _cached(function)


def float_kernel(function: _F) -> _F:
    """Like `kernel`, but floating-point sums may be reordered so that they vectorise."""
    return _cached(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _cached(function: _F, **options: Any) -> _F:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(OSError):  # Without the source file, as in a frozen program, nothing is cached.
        dispatcher._cache = _KernelCache(function)
    # This hook imports every installed package that extends Numba, even to load a cached kernel.
    # The compiler imports them itself when it runs.
    dispatcher._compilation_chain_init_hook = lambda: None
    return cast(_F, dispatcher)


def inline(function: _F) -> _F:
    """Compile a helper that only kernels call, into each of them."""
    return cast(_F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def specialised(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Return a kernel for arguments of exactly these types, which it does not stop to check."""
    entry: Callable[..., Any] = function.compile(tuple(map(numba.typeof, examples)))  # type: ignore[attr-defined]
    return entry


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


class _KernelCache(caching.NullCache):  # type: ignore[misc]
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

    def _files(self, folder: str) -> "_CheckedFiles":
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
    """Hash this file, a function's file, and the constants and compiled functions that it names."""
    digest = xxhash.xxh3_64(_file_digest(inspect.getfile(function)) + _file_digest(__file__))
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


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, to: Any) -> Any:
    """Point at `arguments[0][arguments[1]]` as another type."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), to.as_pointer())


def _load_padded(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """Load a `kind` at `arguments[0][arguments[1]]`. Bytes past the array's end read as 0."""
    size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
    left, width = builder.sub(size, arguments[1]), size.type(context.get_abi_sizeof(kind))
    source, before = _pointer(context, builder, signature, arguments, kind), builder.block
    spare = cgutils.alloca_once(builder, kind)
    # A copy keeps this rare case small. As a loop it is unrolled, and slows the code around it.
    with builder.if_then(builder.icmp_signed("<", left, width), likely=False):
        builder.store(kind(None), spare)
        count = builder.select(builder.icmp_signed("<", left, size.type(0)), size.type(0), left)
        cgutils.raw_memcpy(builder, spare, source, count, 1)
        copied = builder.block
    pointer = builder.phi(source.type)
    pointer.add_incoming(source, before)
    pointer.add_incoming(spare, copied)
    return builder.load(pointer, align=1)


@_operation
def load_word(typing_context: Any, data: Any, position: Any) -> Any:
    """Return the 8 bytes at `position` as a little-endian uint64; bytes past the end read as 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load_padded(context, builder, signature, arguments, ir.IntType(64))

    return types.uint64(data, types.intp), generate


@_operation
def store_word(typing_context: Any, data: Any, position: Any, word: Any) -> Any:
    """Write a uint64 over the 8 bytes at `position`, all of which must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if context.enable_boundscheck:
            size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
            cgutils.do_boundscheck(context, builder, builder.add(arguments[1], size.type(7)), size)
        pointer = _pointer(context, builder, signature, arguments, ir.IntType(64))
        builder.store(arguments[2], pointer, align=1)
        return context.get_dummy_value()

    return types.none(data, types.intp, types.uint64), generate


@_operation
def _compare_window(typing_context: Any, data: Any, position: Any, low: Any, spread: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, lanes = ir.VectorType(ir.IntType(8), WINDOW), ir.VectorType(ir.IntType(32), WINDOW)

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, lanes(None))

        window = _load_padded(context, builder, signature, arguments, vector)
        above_low = builder.sub(window, repeated(arguments[2]))
        is_inside = builder.icmp_unsigned("<=", above_low, repeated(arguments[3]))
        return builder.bitcast(is_inside, ir.IntType(WINDOW))

    return types.uint64(data, types.intp, types.uint8, types.uint8), generate


@_operation
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        pointer = _pointer(context, builder, signature, arguments, ir.IntType(8))
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@_operation
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Count the zero bits below the lowest set bit of a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


@_operation
def array_at(typing_context: Any, address: Any, count: Any, dtype: Any) -> Any:
    """View the `count` numbers at `address`."""
    array_type = types.Array(dtype.dtype, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.np.arrayobj import populate_array  # Slow to import, and only compiling needs it.

        array = context.make_array(array_type)(context, builder)
        size = context.get_constant(types.intp, array_type.dtype.bitwidth // 8)
        data = builder.inttoptr(arguments[0], array.data.type)
        populate_array(array, data, [arguments[1]], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(types.int64, types.intp, dtype), generate


@_operation
def add_scaled(typing_context: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """Do `target[i] += source[j] * factor`, for float32 rows of `LANES`.

    Numba leaves so short a loop unvectorised.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def row(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            rows = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(rows, [arguments[place + 1]])

        factors = vector(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        scaled = builder.fmul(builder.load(row(2), align=4), factors)
        builder.store(builder.fadd(builder.load(row(0), align=4), scaled), row(0), align=4)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.float32), generate


@_operation
def lowest_lane(typing_context: Any, numbers: Any, start: Any, count: Any) -> Any:
    """Return `LANES * number + lane` for the first lowest of `count` int32 from `start` on.

    It reads `LANES` numbers, all of which must exist, and considers no more than those.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        vector = ir.VectorType(int32, LANES)
        if context.enable_boundscheck:
            size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
            last = builder.add(arguments[1], size.type(LANES - 1))
            cgutils.do_boundscheck(context, builder, last, size)
        loaded = builder.load(_pointer(context, builder, signature, arguments, vector), align=4)
        lanes = vector(list(range(LANES)))
        keys = builder.add(builder.mul(loaded, vector([LANES] * LANES)), lanes)
        first = builder.insert_element(vector(None), builder.trunc(arguments[2], int32), int32(0))
        is_given = builder.icmp_signed(
            "<", lanes, builder.shuffle_vector(first, first, vector(None))
        )
        name = f"llvm.vector.reduce.smin.v{LANES}i32"
        lowest = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(int32, [vector]), name
        )
        found = builder.call(lowest, [builder.select(is_given, keys, vector([2**31 - 1] * LANES))])
        return builder.sext(found, ir.IntType(64))

    return types.int64(numbers, types.intp, types.intp), generate


@inline
def bytes_between(data: Any, position: int, low: int, high: int) -> Any:
    """Return a uint64 with bit `i` set if `data[position + i]` exists and is `low` to `high`."""
    left = len(data) - position
    if left >= WINDOW:
        return _compare_window(data, position, low, high - low)
    existing = (_ONE << np.uint64(max(left, 0))) - _ONE
    return _compare_window(data, position, low, high - low) & existing
