"""Replacing a file so that a crash leaves the old content or the new."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lexpack.files.opening import through_codec
from lexpack.files.paths import descriptor_of, is_stream

# What network shares and other file systems answer if they have no such operation.
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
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
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file, through_codec(file, path.name, "wb") as stream:
            if target.exists():
                partial.chmod(target.stat().st_mode | stat.S_IWUSR)  # A private file stays so.
            yield stream
        sync(partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
