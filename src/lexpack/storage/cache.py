"""Local copies of the versions that object stores hold, so that their files can be mapped.

No copy is trusted. Each is mapped and then checked, and it is fetched again if it is wrong. So
only fetching needs a lock, and the cache may be deleted between two runs.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from lexpack.errors import StoreError
from lexpack.storage.files import copy
from lexpack.storage.paths import Location, local_path
from lexpack.storage.urls import Url

_VARIABLE = "LEXPACK_CACHE_DIR"


def local_folder(root: Location) -> Path:
    """Return the folder on this machine for `root`: itself, or its own place in the cache."""
    if isinstance(root, Path):
        return root
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "lexpack")
    cache = local_path(os.environ.get(_VARIABLE) or usual).absolute() / "objects"
    # The same bucket name at another endpoint is another bucket.
    endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"))
    folder = cache / xxhash.xxh3_128_hexdigest(ascii([os.fspath(root), *endpoints]).encode())
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)  # The store may be private.
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise StoreError(
            f"{root} needs a local cache, and {cache} cannot be written ({error.strerror}). "
            f"Set {_VARIABLE} to another folder."
        ) from error
    return folder


@contextmanager
def filling(version: Path) -> Iterator[None]:
    """Lock the cached folder of a version, and delete the other versions from the same URL.

    A process that has mapped one of those goes on reading it.
    """
    from filelock import FileLock  # It is slow to import, and opening a local folder needs no lock.

    with FileLock(version.parent / ".fetch.lock"):
        for other in version.parent.glob("data-*"):
            if other != version:
                shutil.rmtree(other, ignore_errors=True)
        yield


def download(url: Url, target: Path) -> None:
    """Replace a cached file in one step. Call it while `filling` its folder."""
    target.parent.mkdir(exist_ok=True)
    partial = target.with_name(f".{target.name}")
    try:
        copy(url, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
