"""Publishing a version in an object store, which has no locks and cannot rename a folder.

Each writer fills a data folder of its own. It puts the manifest there first, and moves it to the
root last. That one step makes the version current, and it can happen only once. So a data folder
without a manifest has been published, and once the root names another, it is never current again.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from lexpack.errors import ConflictError, DamagedError, InputError, StoreError, option
from lexpack.storage.files import copy, transfer
from lexpack.storage.manifest import (
    DATA_FOLDER,
    DRAFT_PREFIX,
    LISTING,
    MANIFEST,
    Manifest,
    listed_names,
    read_manifest,
)
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url

# A writer on another machine cannot be asked whether it lives. This long a silence means no.
ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


class OvertakenError(ConflictError):
    """Another writer published its version while this one was being written."""


def upload(root: Url, manifest: Manifest, files: Mapping[str, Location]) -> None:
    """Fill a version's data folder with local files, and with objects that workers have written."""
    folder = root / manifest.folder

    def place(name: str) -> None:
        if isinstance(source := files[name], Path):
            copy(source, folder / name)
        else:
            source.replace(folder / name)

    folder.make_folder()
    (folder / MANIFEST).write_bytes(manifest.to_json())
    (folder / LISTING).write_bytes(manifest.listing())
    transfer(place, files)
    sizes = {each.name: each.stat().st_size for each in folder.iterdir()}
    if wrong := [each.name for each in manifest.files if sizes.get(each.name) != each.size]:
        raise StoreError(f"{folder / wrong[0]} did not arrive whole, so nothing was published.")


def current_folder(root: Url) -> str:
    """Return the data folder that the manifest names, or nothing without a manifest."""
    try:
        return read_manifest(root).folder
    except InputError:
        return ""


def check_not_overtaken(root: Url, replaced: str) -> None:
    """Refuse to go on unless the current version is still the one that is to be `replaced`."""
    if current_folder(root) != replaced:
        raise OvertakenError(
            f"Another writer has just published in {root}, and its version was left as it is. "
            f"To replace it, use {option('overwrite')}."
        )


def sweep(root: Url, ended: Collection[str]) -> None:
    """Delete replaced versions, and what writers left that have ended or are long silent.

    Args:
        root: a stored folder.
        ended: the tags of writers that are known to do nothing more.
    """

    def has_ended(folder: Url) -> bool:
        return any(tag in folder.name for tag in ended)

    # The order of the questions matters. A listing is written after its folder's manifest, and
    # the root is read last, so a version that is published meanwhile is either spared or current.
    finished = []
    for folder in filter(Url.is_dir, root.iterdir()):
        if folder.name.startswith(DRAFT_PREFIX) and (has_ended(folder) or _is_silent(folder)):
            with suppress(FileNotFoundError):
                folder.remove_tree()
        elif DATA_FOLDER.fullmatch(folder.name):
            is_listed = (folder / LISTING).exists()
            was_published = is_listed and not (folder / MANIFEST).exists()
            if was_published or has_ended(folder) or (is_listed and _is_silent(folder)):
                finished.append((folder, was_published))
    try:
        current = current_folder(root)
    except DamagedError:
        return  # Any version might be the one that a restored manifest needs.
    for folder, was_published in finished:
        if folder.name != current and (current or not was_published):
            with suppress(FileNotFoundError):  # Another writer is deleting it too.
                _remove_version(folder)


def _is_silent(folder: Url) -> bool:
    newest = max((each.stat().st_mtime for each in folder.iterdir()), default=0)
    return 0 < newest < time.time() - ABANDONED_AFTER_SECONDS


def _remove_version(folder: Url) -> None:
    """Delete the listing last, so that another writer can finish what this one began."""
    found = {each.name: each for each in folder.iterdir()}
    listing = found.get(LISTING)
    own = {MANIFEST, *listed_names(listing.read_bytes() if listing else b"")}
    transfer(Url.unlink, [each for name, each in found.items() if name in own])
    if listing:
        listing.unlink()
    if not any(folder.iterdir()):
        folder.remove_tree()
