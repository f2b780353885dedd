"""The paths that users give."""

import os
import re
from pathlib import Path

from lexpack.errors import InputError, quote

# `Path` turns `s3://bucket` into `s3:/bucket`. A scheme of one letter would be a Windows drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]")
_MOST_LINKS = 40


def local_path(given: str | os.PathLike[str]) -> Path:
    """Return a user's path with `~` expanded, or refuse a URL. Every public name calls this."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{quote(given)} is not a path.")
    if url := _URL.match(os.fspath(given)):
        # The rest of a URL may hold a password, so it is not shown.
        raise InputError(
            f"{url[1]}://... is a URL, and lexpack reads and writes only local paths. "
            "Give a path on this machine."
        )
    # Unlike Path.expanduser, this accepts a file whose name only begins with ~.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def descriptor_of(path: Path) -> int | None:
    """Return the open file that a path such as `/dev/stdout` or `/dev/fd/3` stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """Tell whether a path is a pipe, a device or an open file, which is written to in place."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or descriptor_of(path) is not None
