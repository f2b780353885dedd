"""Publishing a new version of a folder, whole or not at all.

A version is written into a draft folder, which is then renamed. Replacing the manifest makes it
current, in one step. A lock keeps writers apart; readers take none.
"""

import errno
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lexpack.errors import ConflictError, DamagedError, InputError, option
from lexpack.runtime.progress import log
from lexpack.storage.files import sync
from lexpack.storage.manifest import (
    DATA_FOLDER,
    FILE_NAME,
    MANIFEST,
    FileEntry,
    Manifest,
    Stored,
    checksum,
    read_manifest,
    stored_kind,
)

_LOCK = ".lexpack.lock"
_DRAFT_PREFIX = ".lexpack-draft-"
# Each data folder lists its own files, so that clearing it never takes one that a user put there.
_LISTING = ".files"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_file(folder: Path, name: str, content: Any) -> FileEntry:
    """Write a buffer durably into a draft's folder."""
    (folder / name).write_bytes(content)
    sync(folder / name)
    return FileEntry(name, memoryview(content).nbytes, checksum(content))


class Draft:
    """A version being written. Whatever is not committed is deleted.

    Attributes:
        folder: takes the files of the version.
        scratch: takes what workers write. It is never published, so a task that is run again at a
            late moment cannot change the version.
    """

    def __init__(self, root: Path, kind: str) -> None:
        self._root = root
        self._kind = kind
        self._tag = secrets.token_hex(8)
        self.folder = root / f"{_DRAFT_PREFIX}{self._tag}"
        self.scratch = root / f"{_DRAFT_PREFIX}{self._tag}-scratch"
        self.folder.mkdir()
        self.scratch.mkdir()

    def adopt(self, entry: FileEntry, name: str) -> FileEntry:
        """Move a finished file from `scratch` into the version, under this name."""
        (self.scratch / entry.name).rename(self.folder / name)
        return replace(entry, name=name)

    def preview(self, content: dict[str, Any], files: Iterable[FileEntry]) -> Stored:
        """Open what `commit` would publish. Let go of it before committing."""
        return Stored(self._root, Manifest(self._kind, self.folder.name, content, tuple(files)))

    def commit(self, content: dict[str, Any], files: Iterable[FileEntry]) -> Stored:
        """Make this draft the current version, and open it."""
        manifest = Manifest(self._kind, f"data-{self._tag}", content, tuple(files))
        (self.folder / MANIFEST).write_bytes(manifest.to_json())
        names = [MANIFEST, *(entry.name for entry in manifest.files)]
        for stray in {child.name for child in self.folder.iterdir()}.difference(names):
            _remove(self.folder / stray)
        (self.folder / _LISTING).write_text("\n".join(names), encoding="utf-8")
        sync(self.folder / MANIFEST)
        sync(self.folder)
        published = self.folder.rename(self._root / manifest.folder)
        (published / MANIFEST).replace(self._root / MANIFEST)
        sync(self._root)
        return Stored(self._root, manifest)


@contextmanager
def publishing(root: Path, kind: str, *, overwrite: bool) -> Iterator[Draft]:
    """Lock `root` and give a draft of its next version.

    Without `overwrite`, a folder that already holds a version is refused. Leaving the block clears
    replaced versions and whatever failed writers left, and nothing that lexpack did not write.
    """
    if root.exists() and not root.is_dir():
        raise ConflictError(
            f"{root} is a file; a lexpack {kind} needs a folder. Give another path."
        )
    root = root.absolute()
    is_new = not root.exists()
    try:
        with _locked(root):
            _check_replaceable(root, kind, overwrite)
            _sweep(root)
            try:
                yield Draft(root, kind)
            except OSError as error:
                if error.errno in _NO_ROOM:
                    error.filename = str(root)  # A failed write names no file.
                raise
            finally:
                _sweep(root)
                if is_new and not (root / MANIFEST).exists():
                    with suppress(OSError):
                        (root / _LOCK).unlink()
    finally:
        if is_new:
            with suppress(OSError):
                root.rmdir()


def _locked(root: Path, retries: int = 20) -> AbstractContextManager[Any]:
    try:
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(root / _LOCK)
        with suppress(Timeout):
            return lock.acquire(blocking=False)
        log.info("Waiting for another process that is writing %s.", root)
        return lock.acquire()
    except (FileExistsError, FileNotFoundError):
        if not retries:
            raise
    return _locked(root, retries - 1)  # A first writer that fails takes the folder away.


def _check_replaceable(root: Path, kind: str, overwrite: bool) -> None:
    if not (root / MANIFEST).exists():
        return
    try:
        held = stored_kind(root)
    except DamagedError as error:
        if overwrite:
            return
        raise ConflictError(f"{error} To replace it, use {option('overwrite')}.") from error
    if held is None:
        raise ConflictError(f"{root} has a {MANIFEST} that is not lexpack's. Give another folder.")
    if held != kind:
        raise ConflictError(f"{root} holds a lexpack {held}, not a {kind}. Give another folder.")
    if not overwrite:
        raise ConflictError(
            f"{root} already holds a {kind}. To replace it, use {option('overwrite')}."
        )


def _sweep(root: Path) -> None:
    """Delete drafts, and the versions that the manifest does not name."""
    for draft in list(root.glob(f"{_DRAFT_PREFIX}*")):
        _remove(draft)
    try:
        current = read_manifest(root).folder
    except InputError:
        current = None
    except DamagedError:
        return  # Any version might be the one that a restored manifest needs.
    for folder in root.iterdir():
        # With no manifest, only a version that still holds its own is known to be unpublished.
        is_old = folder.name != current if current else (folder / MANIFEST).is_file()
        if DATA_FOLDER.fullmatch(folder.name) and is_old:
            # Windows keeps a file that a reader has mapped; a later sweep takes it.
            with suppress(OSError):
                _remove_version(folder)


def _remove_version(folder: Path) -> None:
    listing = folder / _LISTING
    if listing.exists():
        for name in listing.read_text(encoding="utf-8", errors="replace").split("\n"):
            if FILE_NAME.fullmatch(name):
                (folder / name).unlink(missing_ok=True)
        listing.unlink()
    folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        with suppress(OSError):  # Rename it first, so that running tasks cannot add files to it.
            path = path.rename(path.with_name(f"{_DRAFT_PREFIX}{secrets.token_hex(8)}"))
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()
