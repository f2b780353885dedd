"""Replacing a file so that a crash leaves the old content or the new."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lexpack.files.opening import through_codec


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Give a file to write, which takes the place of `path` only if the block ends normally.

    It is compressed where the name ends in .gz, .bz2, .xz or .zst. Missing parent folders are made.
    """
    if path.exists() and not path.is_file():
        # Renaming over a pipe or a device, such as /dev/null, would destroy it.
        with path.open("wb") as file, through_codec(file, path.name, "wb") as stream:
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
