"""The paths and URLs that users give."""

import os
import re
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from lexpack.errors import InputError, quote
from lexpack.storage.urls import SCHEMES, Url

Location = Path | Url

# `Path` turns `s3://bucket` into `s3:/bucket`. A scheme of one letter would be a Windows drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]")
_FILE_URL = re.compile(r"file://(?:localhost)?(?:/(?=[A-Za-z]:/)|(?=/))", re.IGNORECASE)
_MOST_LINKS = 40


def is_url(given: object) -> bool:
    """Tell whether a value is a string with a URL that `located` takes."""
    if not isinstance(given, str):
        return False
    scheme, mark, _ = given.lstrip().partition("://")
    return bool((mark and SCHEMES.fullmatch(scheme)) or _FILE_URL.match(given))


def located(given: str | os.PathLike[str]) -> Location:
    """Return a user's path with `~` expanded, or the place that a URL of `pyarrow.fs` names."""
    if isinstance(given, Url):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{quote(given)} is not a path.")
    text = os.fspath(given)
    if local := _FILE_URL.match(text):
        return Path(unquote(text[local.end() :]))
    if is_url(text):
        return Url.parse(text.strip())
    if url := _URL.match(text.lstrip()):
        remedy = (
            "it has lost a slash. Give it as a string, since pathlib.Path cannot hold a URL"
            if is_url(f"{url[1]}:///")
            else "lexpack reads only s3://, gs://, abfs://, hdfs:// and the others of pyarrow.fs"
        )
        # The rest of a URL may hold a password, so it is not shown.
        raise InputError(f"{url[1]}://... is a URL, but {remedy}.")
    # Unlike Path.expanduser, this accepts a file whose name only begins with ~.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def local_path(given: str | os.PathLike[str]) -> Path:
    """Do as `located` does, for a file that must be on this machine."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if (url := _URL.match(text.lstrip())) and not _FILE_URL.match(text):
        raise InputError(
            f"{url[1]}://... is a URL, and only sources, datasets and models can be in an object "
            "store. Give a path on this machine."
        )
    return cast(Path, located(given))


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
