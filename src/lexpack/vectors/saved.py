"""Embedding matrices as .npz, .npy and safetensors files."""

import tokenize
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import safetensors.numpy

from lexpack.errors import InputError, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array
from lexpack.storage.files import replacing
from lexpack.storage.paths import local_path

KEY = "embeddings"
SUFFIXES = (".npz", ".npy", ".safetensors")

# What NumPy, zipfile and safetensors raise between them for a file that is not what it should be.
_UNREADABLE = (
    *(AttributeError, EOFError, MemoryError, OSError, OverflowError, RuntimeError, SyntaxError),
    *(TypeError, ValueError, safetensors.SafetensorError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error),
)


def matrix_format(path: StrPath) -> str:
    """Return the ending of `path`, which must be that of a matrix file."""
    suffix = local_path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} names no matrix format: end it in one of {', '.join(SUFFIXES)}.")
    return suffix


def write_matrix(path: StrPath, matrix: Array) -> None:
    """Write `matrix` in the format that the name ends in, replacing `path` whole or not at all."""
    suffix = matrix_format(path)
    with replacing(local_path(path)) as file:
        if suffix == ".npz":
            np.savez(file, embeddings=matrix)
        elif suffix == ".npy":
            np.save(file, matrix)
        else:
            file.write(safetensors.numpy.save({KEY: np.ascontiguousarray(matrix)}))


def read_matrix(path: StrPath) -> Array:
    """Return a saved matrix as finite float32. Nothing is unpickled.

    From a file of several arrays it takes the one named `embeddings`.
    """
    suffix, path = matrix_format(path), local_path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist or is not a file.")
    try:
        stored = _read_array(path, suffix)
    except _UNREADABLE as error:
        raise InputError(f"{path} cannot be read as a {suffix} matrix: {error}") from error
    if stored.ndim != 2 or stored.size == 0 or stored.dtype.kind != "f":
        raise InputError(
            f"{path} holds {stored.dtype} of shape {stored.shape}; an embedding matrix has a row "
            "of floating-point numbers for each id."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = np.ascontiguousarray(stored, np.float32)
    if not (is_finite := np.isfinite(matrix).all(axis=1)).all():
        raise InputError(f"{path} has a value that is not finite, in row {is_finite.argmin()}.")
    return matrix


def _read_array(path: Path, suffix: str) -> Array:
    if suffix == ".safetensors":
        with safetensors.safe_open(path, "np") as tensors:
            return np.array(tensors.get_tensor(_choose(tensors.keys())))
    with path.open("rb") as file:
        if suffix == ".npy":
            return np.lib.format.read_array(file, allow_pickle=False)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return np.asarray(arrays[_choose(arrays.files)])


def _choose(names: Collection[str]) -> str:
    if len(names) != 1 and KEY not in names:
        raise ValueError(f"it holds {quote(list(names))}, and none is named {KEY!r}.")
    return KEY if KEY in names else next(iter(names))
