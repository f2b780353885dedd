"""Listing folders and globs, on a disk or in a store, in the same order on every system."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.storage.manifest import DATA_FOLDER, MANIFEST
from lexpack.storage.paths import Location, located
from lexpack.storage.urls import Url


def matching(pattern: str | os.PathLike[str]) -> list[Location]:
    """Return a path or a glob's matches, absolute since a cluster's workers start elsewhere."""
    given = located(pattern)
    path = given.absolute()
    if path.is_file() or path.is_dir():
        return [path]
    if path.exists():
        raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
    # A slash at the end asks for folders. In a URL, a query may follow it.
    wants_folders = re.search(r"/(\?\w+=.*)?$", os.fspath(pattern))
    found: Iterable[Location] = (
        given.matches()
        if isinstance(given, Url)
        else map(Path, glob.glob(str(given), recursive=True))  # noqa: PTH207
    )
    matches = [
        e.absolute() for e in found if not is_output(e) and (e.is_dir() or not wants_folders)
    ]
    if matches:
        return in_order(matches)
    shown = str(given) if isinstance(given, Url) else os.fspath(pattern)
    is_glob = any(mark in shown for mark in "*?[")
    raise InputError(f"No data file matches {shown}." if is_glob else f"{shown} does not exist.")


def common_folder(paths: Sequence[Location]) -> Location:
    """Return the innermost folder that holds all of the paths."""
    folders = {path.parent for path in paths}
    for folder in paths[0].parents or paths:
        if all(each == folder or folder in each.parents for each in folders):
            return folder
    raise InputError(
        f"The files {quoted_names(paths)} are not all on one disk or in one bucket. Put them "
        "together, or give a dict with one place for each split."
    )


def parts_under(folder: Location, path: Location) -> tuple[str, ...]:
    """Return the names that lead from a folder to a path inside it."""
    return path.parts[len(folder.parts) :]


def entries_of(folder: Location) -> list[Location]:
    """List a folder without what operating systems, editors and spreadsheets leave there."""
    hidden = re.compile(r"(\.|~\$|__).*|.*~|Thumbs\.db|desktop\.ini", re.DOTALL)
    return in_order([each for each in folder.iterdir() if not hidden.fullmatch(each.name)])


def files_under(folder: Location) -> Iterator[Location]:
    for path in entries_of(folder):
        yield from files_under(path) if path.is_dir() else [path]


def in_order(paths: Sequence[Location]) -> list[Location]:
    """Sort paths the same way on every system, with `2` before `10`."""
    return sorted(
        paths, key=lambda e: (re.sub(r"\d+", lambda n: n[0].zfill(20), e.as_posix()), e.as_posix())
    )


def quoted_names(paths: Sequence[Location]) -> str:
    return quote([each.name for each in paths])


def is_output(path: Location) -> bool:
    """Recognise what lexpack stored: a dataset built into a source's folder is no part of it."""
    if path.name == MANIFEST:
        return any(DATA_FOLDER.fullmatch(each.name) for each in path.parent.iterdir())
    return any(map(DATA_FOLDER.fullmatch, path.parts[-2:])) or (
        path.is_dir() and (path / MANIFEST).is_file()
    )
