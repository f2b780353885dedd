"""A stored folder: its manifest, and opening the version that the manifest names."""

import json
import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from lexpack.errors import DamagedError, InputError, LexpackError, StoreError, quote
from lexpack.storage import cache
from lexpack.storage.files import COPY_BYTES, read_range, transfer
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url

FORMAT_VERSION = 3
# Other kinds have not changed since version 1, and are still written for its readers.
_WRITTEN_VERSIONS = {"dataset": 3, "model": 3}
MANIFEST = "manifest.json"
DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")
FILE_NAME = re.compile(r"\w[\w.-]*")
DRAFT_PREFIX = ".lexpack-draft-"
# Each data folder lists its own files, so that clearing it never takes one that a user put there.
LISTING = ".files"
_OUTLINE_BYTES = 2**16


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

    def listing(self) -> bytes:
        return "\n".join([MANIFEST, *(entry.name for entry in self.files)]).encode()


def listed_names(listing: bytes) -> list[str]:
    """Return the names in a data folder's listing, without any that could lead out of it."""
    return list(filter(FILE_NAME.fullmatch, listing.decode(errors="replace").splitlines()))


def read_manifest(root: Location, kind: str | None = None) -> Manifest:
    """Read and check the manifest of `root`, which must hold a `kind` if one is given."""
    path = root / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if root.exists() else "it does not exist"
        raise InputError(f"{root} is not a lexpack {kind or 'folder'}: {cause}.")
    try:
        manifest = _parse(path, _settled(path))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise DamagedError(
            f"{path} is damaged or was not written by lexpack ({error}). "
            "Restore the folder from a copy, or make it again."
        ) from error
    if kind not in (None, manifest.kind):
        raise InputError(f"{root} holds a lexpack {manifest.kind}, not a {kind}.")
    return manifest


def stored_kind(root: Location) -> str | None:
    """Return what kind of lexpack folder `root` is, or None for any other path."""
    try:
        return read_manifest(root).kind
    except InputError:
        return None
    except DamagedError:
        if any(DATA_FOLDER.fullmatch(child.name) for child in root.iterdir()):
            raise
        return None


def _settled(path: Location) -> bytes:
    """Read a file that may be replaced meanwhile.

    A store is asked for an object's size and then for that many bytes, which may be the start of
    the next version. So it is read until two answers agree.
    """
    content, before = path.read_bytes(), None
    while isinstance(path, Url) and content != before:
        content, before = path.read_bytes(), content
    return content


def _parse(path: Location, content: bytes) -> Manifest:
    body = json.loads(content)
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

    Opening maps every file. The maps keep this version readable after another replaces it, and
    hold no file descriptors. A local file is not read. One from a store is fetched into the cache,
    unless it is there, and is checked.
    """

    def __init__(self, root: Location, manifest: Manifest, *, lazy: bool = False) -> None:
        """With `lazy`, each file of a store is fetched only when it is first used."""
        self.root = root.absolute()
        self.manifest = manifest
        self.content = manifest.content
        self.files = {entry.name: entry for entry in manifest.files}
        self._folder = self.root / manifest.folder
        self._buffers: dict[str, pa.Buffer] = {}
        if isinstance(self._folder, Path):
            self._buffers = {name: self._map(self._folder / name) for name in self.files}
        elif not lazy:
            self.fetch(self.files)

    @classmethod
    def open(cls, root: Location, kind: str, *, lazy: bool = False) -> Stored:
        """Open the current version, even while another is being published."""
        manifest = read_manifest(root, kind)
        while True:
            try:
                return cls(root, manifest, lazy=lazy)
            except DamagedError, StoreError:
                tried, manifest = manifest, read_manifest(root, kind)
                if manifest.folder == tried.folder:
                    raise

    @property
    def identity(self) -> str:
        """A checksum of every file: two versions with the same one hold the same data."""
        return json_checksum({name: entry.checksum for name, entry in self.files.items()})

    def is_replaced(self) -> bool:
        """Tell whether another version has become current."""
        return read_manifest(self.root).folder != self.manifest.folder

    def fetch(self, names: Iterable[str]) -> None:
        """Map those of some files that are not mapped yet, through the cache."""
        wanted, folder = [name for name in names if name not in self._buffers], self._folder
        if isinstance(folder, Path) or not wanted:
            return
        copies = cache.local_folder(self.root) / folder.name

        def take(name: str) -> None:
            self._buffers.setdefault(name, self._checked(name, self._map(copies / name)))

        def is_cached(name: str) -> bool:
            with suppress(DamagedError):
                take(name)
            return name in self._buffers

        def download(name: str) -> None:
            if not is_cached(name):  # The process that held the lock may have fetched it.
                with self._needing(name):
                    cache.download(folder / name, copies / name)
                take(name)

        if not all(transfer(is_cached, wanted)):
            with cache.filling(copies):
                transfer(download, [name for name in wanted if name not in self._buffers])

    def mapped(self, name: str) -> pa.Buffer:
        """Return a file's content without reading it."""
        self.fetch([name])
        return self._buffers[name]

    def outlines(self, names: Iterable[str]) -> Iterable[pa.Buffer]:
        """Return files of which at least both ends are true. Arrow has its headers there."""

        def outline(name: str) -> pa.Buffer:
            if name in self._buffers:
                return self._buffers[name]
            content = memoryview(mmap.mmap(-1, self.files[name].size))  # Unused pages cost nothing.
            with self._needing(name):
                for start in {0, max(len(content) - _OUTLINE_BYTES, 0)}:
                    read_range(self._folder / name, start, content[start : start + _OUTLINE_BYTES])
            return pa.py_buffer(content)

        return map(outline, names)

    def read(self, name: str) -> pa.Buffer:
        """Return a file's content once it has matched its checksum."""
        return self._checked(name, self.mapped(name))

    def verify(self) -> None:
        """Read every file, and raise `DamagedError` for the first that has changed.

        It reads a store's own objects, since a sound copy in the cache says nothing of them.
        """
        if isinstance(self.root, Url):
            transfer(self._verify_object, self.files)
            return
        for name in self.files:
            self.read(name)

    def damaged(self, name: str, cause: str) -> DamagedError:
        """Return the error to raise for a file that cannot be trusted."""
        path = self.root / name if name == MANIFEST else self._folder / name
        return DamagedError(
            f"{path} is damaged: {cause}. Restore the folder from a copy, or make it again."
        )

    @contextmanager
    def interpreting(self, name: str = MANIFEST) -> Iterator[None]:
        """Report a failure to make sense of a file's content as damage to that file."""
        try:
            yield
        except StoreError:
            raise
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

    @contextmanager
    def _needing(self, name: str) -> Iterator[None]:
        """Report a file that is not there."""
        try:
            yield
        except FileNotFoundError:
            if isinstance(self.root, Url) and self.is_replaced():
                raise StoreError(
                    f"{self.root} was replaced before {name} had been fetched. Load it again."
                ) from None
            raise self.damaged(name, "it is missing") from None

    def _map(self, path: Path) -> pa.Buffer:
        try:
            with pa.memory_map(str(path)) as file:
                buffer = file.read_buffer()
        except FileNotFoundError:
            raise self.damaged(path.name, "it is missing") from None
        if buffer.size != (size := self.files[path.name].size):
            raise self.damaged(path.name, f"it has {buffer.size} bytes, not {size}")
        return buffer

    def _checked(self, name: str, buffer: pa.Buffer) -> pa.Buffer:
        self._check(name, checksum(buffer))
        return buffer

    def _check(self, name: str, found: str) -> None:
        if found != self.files[name].checksum:
            raise self.damaged(name, "its checksum does not match the manifest")

    def _verify_object(self, name: str) -> None:
        digest = xxhash.xxh3_128()
        with self._needing(name), (self._folder / name).open("rb", 0) as file:
            for part in iter(partial(file.read, COPY_BYTES), b""):
                digest.update(part)
        self._check(name, digest.hexdigest())
