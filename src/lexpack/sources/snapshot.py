"""Noticing that a source's files change while they are read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lexpack.errors import InputError


class Snapshot:
    """The state of each file before it was first read."""

    def __init__(self) -> None:
        self._states: dict[Path, object] = {}
        self._contents: dict[Path, bytes] = {}

    def add(self, paths: Iterable[Path]) -> None:
        """Note the files that are not noted yet."""
        self._states |= {path: _state(path) for path in paths if path not in self._states}

    def add_small(self, path: Path) -> None:
        """Note a file's content too. An edit within one tick of the clock changes no time."""
        self.add([path])
        self._contents[path] = path.read_bytes()

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuse what the block has read if a file has changed. That also explains its errors."""
        try:
            yield
        except (InputError, OSError):
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        for path, state in self._states.items():
            if _state(path) != state or (
                path in self._contents and path.read_bytes() != self._contents[path]
            ):
                raise InputError(f"{path} changed while it was being read. Try again.")


def _state(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # A copy can keep the size and the time of modification, but not the other two.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
