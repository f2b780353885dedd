"""Opening and atomically replacing one file, which may be compressed or inside an archive."""

import bz2
import errno
import gzip
import io
import lzma
import os
import secrets
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from lexpack.errors import ConflictError, InputError, StoreError, option, quote
from lexpack.runtime.threads import map_ordered
from lexpack.storage.paths import Location, descriptor_of, is_stream
from lexpack.storage.urls import Url

# What network shares and other file systems answer if they have no such operation.
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)
COPY_BYTES = 2**23
_TRANSFERS_AT_ONCE = 8


def _gzip(file: IO[bytes], mode: str) -> Any:
    """ISA-L unpacks two to three times as fast as zlib, and zlib packs smaller."""
    if mode == "wb":
        return gzip.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    return igzip.IGzipFile("", mode, fileobj=file)


def _zstd(file: IO[bytes], mode: str) -> Any:
    import pyarrow as pa

    if mode == "wb":
        return pa.CompressedOutputStream(file, "zstd")
    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_CODECS: dict[str, Callable[[IO[bytes], str], Any]] = {
    ".gz": _gzip,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstd,
    ".zstd": _zstd,
}
_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_UNPACKING_ERRORS = (
    EOFError,
    isal_zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def is_archive(path: PurePath | Url) -> bool:
    """Tell from its name whether `path` is a zip or tar archive."""
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS))


def is_packed(path: PurePath | Url) -> bool:
    """Tell from its name whether `path` is compressed or an archive."""
    return path.suffix.lower() in _CODECS or is_archive(path)


def plain_name(path: PurePath | Url) -> str:
    """Return the file's name without its compression or archive endings."""
    while is_packed(path) and path.suffix:
        path = PurePosixPath(path.name.removesuffix(path.suffix))
    return path.name


def through_codec(file: IO[bytes], name: str, mode: str) -> IO[bytes]:
    """Wrap `file` in the compression that the ending of `name` asks for, if any."""
    codec = _CODECS.get(PurePosixPath(name).suffix.lower())
    return cast(IO[bytes], codec(file, mode)) if codec else file


@contextmanager
def open_archive(path: Location) -> Iterator[dict[str, Callable[[], IO[bytes]]]]:
    """Give a function that opens each regular file of an archive. Nothing is extracted to disk."""
    with _naming_damage(path), ExitStack() as stack:
        members: dict[str, Callable[[], Any]] = {}
        file = stack.enter_context(path.open("rb"))
        if path.suffix.lower() == ".zip":
            zipped = stack.enter_context(zipfile.ZipFile(file))
            for entry in zipped.infolist():
                if not entry.is_dir():
                    members[entry.filename] = partial(_unzipped, zipped, entry)
        else:
            tar = stack.enter_context(tarfile.open(fileobj=file))
            for item in tar:
                if item.isfile():
                    members[item.name] = partial(tar.extractfile, item)
        yield {name: opener for name, opener in members.items() if not _is_clutter(name)}


@contextmanager
def open_binary(path: Location, member: str | None = None) -> Iterator[IO[bytes]]:
    """Stream the bytes of a plain or compressed file, or of one member of a zip or tar archive.

    The name decides the format. An archive of several files needs `member`.
    """
    with _naming_damage(path), ExitStack() as stack:
        if is_archive(path):
            members = stack.enter_context(open_archive(path))
            name = _choose(path, list(members), member)
            file = stack.enter_context(members[name]())
        elif member is not None:
            raise InputError(f"{path} is not a zip or tar archive; leave out {option('member')}.")
        else:
            name, file = path.name, stack.enter_context(path.open("rb"))
        yield stack.enter_context(through_codec(file, name, "rb"))


def _unzipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except RuntimeError as error:
        raise InputError(
            f"{archive.filename} has a password, or a compression that Python lacks. "
            "Unpack it first."
        ) from error


def _is_clutter(name: str) -> bool:
    """Recognise what macOS adds to the archives that it makes."""
    return PurePosixPath(name).name.startswith(("._", ".DS_Store"))


def _choose(path: Location, names: list[str], member: str | None) -> str:
    matches = [name for name in names if member in (None, name, PurePosixPath(name).name)]
    if member in matches:
        return member
    if len(matches) != 1:
        raise InputError(f"{path} holds {quote(names)}; choose one with {option('member')}.")
    return matches[0]


@contextmanager
def _naming_damage(path: Location) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except FileNotFoundError as error:
        if error.filename != str(path):
            raise
        raise InputError(f"{path} does not exist.") from None
    except (OSError, *_UNPACKING_ERRORS) as error:
        # gzip, bz2 and zstd report bad data as an OSError without a number.
        if getattr(error, "errno", None) is not None or not is_packed(path):
            raise
        raise InputError(
            f"{path} cannot be unpacked ({error}). It is cut short or is not what its name says."
        ) from error


def read_range(path: Location, start: int, buffer: memoryview) -> int:
    """Fill a buffer from a place in a file, and return how many bytes there were."""
    # A store is asked for exactly this range, in one request.
    file: Any = path.open("rb", 0 if isinstance(path, Url) else -1)
    with file:
        file.seek(start)
        return int(file.readinto(buffer))


def copy(source: Location, target: Location) -> None:
    """Copy a file into or out of a store, a few megabytes at a time."""
    with source.open("rb", 0) as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, COPY_BYTES)


def transfer[T, R](request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Run a request to a store for each item, several at once, since each of them mostly waits."""
    with ThreadPoolExecutor(_TRANSFERS_AT_ONCE, thread_name_prefix="lexpack") as pool:
        return list(map_ordered(pool, request, items, lambda: 2 * _TRANSFERS_AT_ONCE))


def sync(path: Location) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if isinstance(path, Url):
        return  # Closing an object has waited for the store.
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
    finally:
        os.close(descriptor)


def check_replaceable(path: Path, *, overwrite: bool) -> None:
    """Refuse to write a file over a folder, or over another file unless that was asked for."""
    if path.is_dir():
        raise ConflictError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not is_stream(path) and not overwrite:
        raise ConflictError(f"{path} already exists. To replace it, use {option('overwrite')}.")


def draft_beside(target: Path) -> Path:
    """Return a new hidden path, which a rename can turn into `target` in one step."""
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Give a file to write, which takes the place of `path` only if the block ends normally.

    It is compressed where the name ends in .gz, .bz2, .xz or .zst. Missing parent folders are made.
    """
    if is_stream(path) or path.is_dir():
        # Renaming would destroy a pipe or a device. Opening /dev/stdout anew would empty a file
        # that the shell appends to.
        descriptor = descriptor_of(path)
        place = path if descriptor is None else os.dup(descriptor)
        with open(place, "wb") as file, through_codec(file, path.name, "wb") as stream:  # noqa: PTH123
            yield stream
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(target)
    try:
        with draft.open("xb") as file, through_codec(file, path.name, "wb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode | stat.S_IWUSR)  # A private file stays so.
            yield stream
        sync(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
