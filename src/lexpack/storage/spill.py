"""Arrays that wait on the disk, because memory must not grow with the data."""

import mmap
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lexpack.errors import DamagedError
from lexpack.runtime.buffers import Array
from lexpack.storage.files import read_range
from lexpack.storage.paths import Location


class Spill:
    """Writes arrays end to end into a new file, and gives them back when asked.

    In a `folder` the file has a name, so the spill can be pickled and read by another process.
    Otherwise it has no name and is mapped. The system frees it with the last array, or at a crash.
    """

    def __init__(self, arrays: Iterable[Array], folder: Location | None = None) -> None:
        self._path = folder / f"{secrets.token_hex(8)}.waiting" if folder else None
        self._places: list[tuple[np.dtype[Any], int, int]] = []
        with self._path.open("xb") if self._path else tempfile.TemporaryFile() as file:
            for array in arrays:
                file.write(bytes(-file.tell() % array.itemsize))  # Kernels assume alignment.
                self._places.append((array.dtype, len(array), file.tell()))
                file.write(np.ascontiguousarray(array).data)
            self._size = file.tell()
            file.flush()
            is_mapped = self._size and not self._path
            self._mapped = mmap.mmap(file.fileno(), 0) if is_mapped else bytearray()

    def content(self) -> Array:
        """Return a file without a name as one array of bytes, which may be changed in place."""
        return np.frombuffer(self._mapped, np.uint8)

    def arrays(self) -> list[Array]:
        if self._path is None:
            return [np.frombuffer(self._mapped, *place) for place in self._places]
        # A shard needs many spills at once, and each map would hold a file descriptor.
        content = np.empty(self._size, np.uint8)
        if read_range(self._path, 0, content.data) != self._size:
            raise DamagedError(f"{self._path} was cut short during the build. Build again.")
        return [np.frombuffer(content.data, *place) for place in self._places]

    def discard(self) -> None:
        """Free the room. An object is left for its draft, which deletes many in one request."""
        if isinstance(self._path, Path):
            self._path.unlink()
