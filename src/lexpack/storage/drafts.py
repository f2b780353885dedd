"""Publishing a new version of a folder, whole or not at all.

A version is written into a draft folder, which is then renamed. Replacing the manifest makes it
current, in one step. A lock keeps writers apart; readers take none.

For an object store, the draft and the lock are in the local cache. `uploads.py` does the rest.
"""

import errno
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lexpack.errors import ConflictError, DamagedError, InputError, StoreError, option
from lexpack.runtime.progress import log
from lexpack.storage import cache, uploads
from lexpack.storage.files import copy, sync, transfer
from lexpack.storage.manifest import (
    DATA_FOLDER,
    DRAFT_PREFIX,
    LISTING,
    MANIFEST,
    FileEntry,
    Manifest,
    Stored,
    checksum,
    listed_names,
    read_manifest,
    stored_kind,
)
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url

_LOCK = ".lexpack.lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_file(folder: Path, name: str, content: Any) -> FileEntry:
    """Write a buffer durably into a draft's folder."""
    (folder / name).write_bytes(content)
    sync(folder / name)
    return FileEntry(name, memoryview(content).nbytes, checksum(content))


class Draft:
    """A version being written. Whatever is not committed is deleted.

    Attributes:
        folder: takes the files of the version. It is on this machine.
        scratch: takes what this process's workers write. It is never published, so a task that is
            run again at a late moment cannot change the version.
    """

    def __init__(self, root: Path, kind: str) -> None:
        self._home = root
        self._kind = kind
        self._expected: str | None = None
        self._tag = secrets.token_hex(8)
        self.folder = root / f"{DRAFT_PREFIX}{self._tag}"
        self.scratch = root / f"{DRAFT_PREFIX}{self._tag}-scratch"
        self._make_room()
        self.folder.mkdir()
        self.scratch.mkdir()

    def shared_scratch(self) -> Location:
        """Return a scratch folder that other machines reach too, or raise if it is read-only."""
        return self.scratch

    def replace_only(self, earlier: Stored | None) -> None:
        """Make `commit` raise `OvertakenError` if another version than this has become current.

        That can happen only in a store, where the lock does not hold back other machines.
        """
        self._expected = earlier.manifest.folder if earlier else ""

    def adopt(self, entry: FileEntry, scratch: Location, name: str) -> FileEntry:
        """Move a finished file from a scratch folder into the version, under this name."""
        (self.scratch / entry.name).rename(self.folder / name)
        return replace(entry, name=name)

    def preview(self, content: dict[str, Any], files: Iterable[FileEntry]) -> Stored:
        """Open what `commit` would publish. Let go of it before committing."""
        return Stored(self._home, Manifest(self._kind, self.folder.name, content, tuple(files)))

    def commit(self, content: dict[str, Any], files: Iterable[FileEntry]) -> Stored:
        """Make this draft the current version, and open it."""
        return self._publish(Manifest(self._kind, f"data-{self._tag}", content, tuple(files)))

    def close(self) -> None:
        """Clear replaced versions, and whatever failed writers left."""
        _sweep(self._home)

    def _make_room(self) -> None:
        _sweep(self._home)

    def _publish(self, manifest: Manifest) -> Stored:
        (self.folder / MANIFEST).write_bytes(manifest.to_json())
        names = [MANIFEST, *(entry.name for entry in manifest.files)]
        for stray in {child.name for child in self.folder.iterdir()}.difference(names):
            _remove(self.folder / stray)
        (self.folder / LISTING).write_bytes(manifest.listing())
        sync(self.folder / MANIFEST)
        sync(self.folder)
        published = self.folder.rename(self._home / manifest.folder)
        (published / MANIFEST).replace(self._home / MANIFEST)
        sync(self._home)
        return Stored(self._home, manifest)


class _StoreDraft(Draft):
    """A draft for an object store. Its local files are uploaded, and then serve as the cache."""

    def __init__(self, root: Url, home: Path, kind: str) -> None:
        self._root = root
        self._objects: dict[str, Url] = {}
        super().__init__(home, kind)
        # The lock is held, so every other writer from this cache has ended.
        self._markers = list(home.glob(f"{DRAFT_PREFIX}{'?' * len(self._tag)}"))

    def shared_scratch(self) -> Url:
        scratch = self._root / self.scratch.name
        try:
            scratch.make_folder()
        except StoreError as error:
            raise StoreError(str(error).replace(str(scratch), str(self._root))) from None
        return scratch

    def adopt(self, entry: FileEntry, scratch: Location, name: str) -> FileEntry:
        if isinstance(scratch, Path):
            return super().adopt(entry, scratch, name)
        self._objects[name] = scratch / entry.name
        return replace(entry, name=name)

    def preview(self, content: dict[str, Any], files: Iterable[FileEntry]) -> Stored:
        transfer(lambda name: copy(self._objects[name], self.folder / name), self._objects)
        return super().preview(content, files)

    def close(self) -> None:
        """Keep each draft's folder, empty, as a marker until its objects have been deleted."""
        self._make_room()
        try:
            uploads.sweep(self._root, [e.name.removeprefix(DRAFT_PREFIX) for e in self._markers])
        except OSError as error:
            log.info("Old files were left for the next writer to delete. %s", error)
            return
        for marker in self._markers:
            _remove(marker)

    def _make_room(self) -> None:
        for draft in list(self._home.glob(f"{DRAFT_PREFIX}*")):
            _remove(draft)
            if not draft.name.endswith("-scratch"):
                draft.mkdir(exist_ok=True)

    def _publish(self, manifest: Manifest) -> Stored:
        local = [entry.name for entry in manifest.files if entry.name not in self._objects]
        uploads.upload(self._root, manifest, {e: self.folder / e for e in local} | self._objects)
        with cache.filling(copies := self._home / manifest.folder):
            self.folder.rename(copies)
            self.folder.mkdir()
        stored = Stored(self._root, manifest, lazy=True)
        stored.fetch(local)
        if self._expected is not None:
            uploads.check_not_overtaken(self._root, self._expected)
        # A request that seems to fail may still be carried out, so its files must stay for now.
        self._markers.remove(self.folder)
        (self._root / manifest.folder / MANIFEST).replace(self._root / MANIFEST)
        self._markers.append(self.folder)
        return stored


@contextmanager
def publishing(root: Location, kind: str, *, overwrite: bool) -> Iterator[Draft]:
    """Lock `root` and give a draft of its next version.

    Without `overwrite`, a folder that already holds a version is refused. Leaving the block clears
    replaced versions and whatever failed writers left, and nothing that lexpack did not write.
    """
    if root.exists() and not root.is_dir():
        raise ConflictError(
            f"{root} is a file; a lexpack {kind} needs a folder. Give another path."
        )
    root = root.absolute()
    home = cache.local_folder(root)
    is_new = not home.exists()
    try:
        with _locked(home, root):
            _check_replaceable(root, kind, overwrite)
            draft = Draft(home, kind) if isinstance(root, Path) else _StoreDraft(root, home, kind)
            if not overwrite:
                draft.replace_only(None)
            try:
                yield draft
            except OSError as error:
                if error.errno in _NO_ROOM:
                    error.filename = str(home)  # A failed write names no file.
                raise
            finally:
                draft.close()
                if is_new and not (home / MANIFEST).exists():
                    with suppress(OSError):
                        (home / _LOCK).unlink()
    finally:
        if is_new:
            with suppress(OSError):
                home.rmdir()


def _locked(home: Path, root: Location, retries: int = 20) -> AbstractContextManager[Any]:
    from filelock import FileLock, Timeout  # It is slow to import, and a reader needs no lock.

    try:
        home.mkdir(parents=True, exist_ok=True)
        lock = FileLock(home / _LOCK)
        with suppress(Timeout):
            return lock.acquire(blocking=False)
        log.info("Waiting for another process that is writing %s.", root)
        return lock.acquire()
    except FileExistsError, FileNotFoundError:
        if not retries:
            raise
    return _locked(home, root, retries - 1)  # A first writer that fails takes the folder away.


def _check_replaceable(root: Location, kind: str, overwrite: bool) -> None:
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
    for draft in list(root.glob(f"{DRAFT_PREFIX}*")):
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
    listing = folder / LISTING
    if listing.exists():
        for name in listed_names(listing.read_bytes()):
            (folder / name).unlink(missing_ok=True)
        listing.unlink()
    folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        with suppress(OSError):  # Rename it first, so that running tasks cannot add files to it.
            path = path.rename(path.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(8)}"))
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()
