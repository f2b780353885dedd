"""A stored folder: its manifest, and opening the version that the manifest names."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from lexpack.errors import DamagedError, InputError, LexpackError, quote

FORMAT_VERSION = 2
# Version 2 changed only models, so all else is still written for readers of version 1.
_WRITTEN_VERSIONS = {"model": 2}
MANIFEST = "manifest.json"
DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")
FILE_NAME = re.compile(r"\w[\w.-]*")


def checksum(content: Any) -> str:
    """Return the XXH3 128-bit hash of a buffer, in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(content)


def json_checksum(value: Any) -> str:
    """Return a checksum of a JSON value that key order and spacing do not change."""
    return checksum(json.dumps(value, sort_keys=True).encode())


@dataclass(frozen=True)
class FileEntry:
    """One stored file. `rows` is set for shards."""

    name: str
    size: int
    checksum: str
    rows: int | None = None


@dataclass(frozen=True)
class Manifest:
    """What one published version consists of. `content` is any JSON that its `kind` needs."""

    kind: str
    folder: str
    content: dict[str, Any]
    files: tuple[FileEntry, ...]

    def to_json(self) -> bytes:
        body = {"format": "lexpack", "version": _WRITTEN_VERSIONS.get(self.kind, 1), **asdict(self)}
        return json.dumps({**body, "checksum": json_checksum(body)}, indent=1).encode()


def read_manifest(root: Path, kind: str | None = None) -> Manifest:
    """Read and check the manifest of `root`, which must hold a `kind` if one is given."""
    path = root / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if root.exists() else "it does not exist"
        raise InputError(f"{root} is not a lexpack {kind or 'folder'}: {cause}.")
    try:
        manifest = _parse(path)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise DamagedError(
            f"{path} is damaged or was not written by lexpack ({error}). "
            "Restore the folder from a copy, or make it again."
        ) from error
    if kind not in (None, manifest.kind):
        raise InputError(f"{root} holds a lexpack {manifest.kind}, not a {kind}.")
    return manifest


def stored_kind(root: Path) -> str | None:
    """Return what kind of lexpack folder `root` is, or None for any other path."""
    try:
        return read_manifest(root).kind
    except InputError:
        return None
    except DamagedError:
        if any(DATA_FOLDER.fullmatch(child.name) for child in root.iterdir()):
            raise
        return None


def _parse(path: Path) -> Manifest:
    body = json.loads(path.read_bytes())
    if body.get("format") != "lexpack":
        raise ValueError("it does not name lexpack's format")
    if body["version"] > FORMAT_VERSION:
        raise DamagedError(
            f"{path} has format version {body['version']}, and this lexpack reads up to version "
            f"{FORMAT_VERSION}. Upgrade lexpack to open it."
        )
    if body.pop("checksum") != json_checksum(body):
        raise ValueError("its checksum does not match")
    files = tuple(FileEntry(**entry) for entry in body["files"])
    if not DATA_FOLDER.fullmatch(body["folder"]):
        raise ValueError(f"it names the folder {quote(body['folder'])}")
    for entry in files:
        if not FILE_NAME.fullmatch(entry.name):
            raise ValueError(f"it names the file {quote(entry.name)}")
    return Manifest(str(body["kind"]), body["folder"], dict(body["content"]), files)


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
