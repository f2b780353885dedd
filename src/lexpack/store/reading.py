"""Opening a stored folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from lexpack.errors import DamagedError, LexpackError
from lexpack.store.manifest import (
    MANIFEST,
    FileEntry,
    Manifest,
    checksum,
    json_checksum,
    read_manifest,
)


class Stored:
    """One published version of a folder.

    Opening maps every file and reads none. The maps keep this version readable after another
    replaces it, and hold no file descriptors.
    """

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self.root = root.absolute()
        self.manifest = manifest
        self.content = manifest.content
        self.files = {entry.name: entry for entry in manifest.files}
        self._buffers = {entry.name: self._map(entry) for entry in manifest.files}

    @classmethod
    def open(cls, root: Path, kind: str) -> "Stored":
        """Open the current version, even while another is being published."""
        manifest = read_manifest(root, kind)
        while True:
            try:
                return cls(root, manifest)
            except DamagedError:
                tried, manifest = manifest, read_manifest(root, kind)
                if manifest.folder == tried.folder:
                    raise

    @property
    def identity(self) -> str:
        """A checksum of every file: two versions with the same one hold the same data."""
        return json_checksum({name: entry.checksum for name, entry in self.files.items()})

    def mapped(self, name: str) -> pa.Buffer:
        """Return a file's content without reading it."""
        return self._buffers[name]

    def read(self, name: str) -> pa.Buffer:
        """Return a file's content once it has matched its checksum."""
        if checksum(self._buffers[name]) != self.files[name].checksum:
            raise self.damaged(name, "its checksum does not match the manifest")
        return self._buffers[name]

    def verify(self) -> None:
        """Read every file, and raise `DamagedError` for the first that has changed."""
        for name in self.files:
            self.read(name)

    def damaged(self, name: str, cause: str) -> DamagedError:
        """Return the error to raise for a file that cannot be trusted."""
        path = self.root / name if name == MANIFEST else self.root / self.manifest.folder / name
        return DamagedError(
            f"{path} is damaged: {cause}. Restore the folder from a copy, or make it again."
        )

    @contextmanager
    def interpreting(self, name: str = MANIFEST) -> Iterator[None]:
        """Report a failure to make sense of a file's content as damage to that file."""
        try:
            yield
        except (
            AttributeError,
            LookupError,
            OSError,
            TypeError,
            ValueError,
            pa.ArrowException,
        ) as error:
            cause = str(error) if isinstance(error, LexpackError) else repr(error)
            raise self.damaged(name, cause.rstrip(".")) from error

    def _map(self, entry: FileEntry) -> pa.Buffer:
        try:
            with pa.memory_map(str(self.root / self.manifest.folder / entry.name)) as file:
                buffer = file.read_buffer()
        except FileNotFoundError:
            raise self.damaged(entry.name, "it is missing") from None
        if buffer.size != entry.size:
            raise self.damaged(entry.name, f"it has {buffer.size} bytes, not {entry.size}")
        return buffer
