"""Telling whether a stored dataset came from the same files and settings, and what differs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from lexpack.dataset.workers import Workers
from lexpack.encoding.stored import without_columns
from lexpack.errors import quote
from lexpack.options import ROW_CHOICES, ReadOptions, declared
from lexpack.runtime.buffers import pooled
from lexpack.sources.source import Source
from lexpack.storage.files import read_range
from lexpack.storage.manifest import checksum, json_checksum
from lexpack.storage.paths import Location

# Files are hashed in parts of this size, on the workers. Changing it changes every fingerprint.
_PART_BYTES = 2**22
_MOST_NAMED_FILES = 256

type _Part = tuple[str, Location, int]


def fingerprints(source: Source, workers: Workers) -> dict[str, Any] | None:
    """Return the size and content hash of each source file, or None if any rows are in memory.

    Files are always hashed. Their timestamps are not trusted.
    """
    if source.files is None:
        return None
    hashes = defaultdict(list)
    with source.snapshot.unchanged():
        sizes = {name: path.stat().st_size for name, path in source.files.items()}
        with workers.map(_hash_parts, _jobs(source.files, sizes)) as results:
            for name, digest in chain.from_iterable(results):
                hashes[name].append(digest)
    return _shortened(
        {name: {"size": sizes[name], "checksum": json_checksum(hashes[name])} for name in sizes}
    )


def _jobs(files: Mapping[str, Location], sizes: Mapping[str, int]) -> Iterator[list[_Part]]:
    parts, held = [], 0
    for name, size in sizes.items():
        for start in range(0, size, _PART_BYTES):
            parts.append((name, files[name], start))
            held += min(size - start, _PART_BYTES)
            if held >= _PART_BYTES:
                yield parts
                parts, held = [], 0
    yield parts


def _hash_parts(parts: Sequence[_Part]) -> list[tuple[str, str]]:
    hashes, buffer = [], pooled(_PART_BYTES, np.uint8).data
    for name, path, start in parts:
        hashes.append((name, checksum(buffer[: read_range(path, start, buffer)])))
    return hashes


def _shortened(files: dict[str, Any]) -> dict[str, Any]:
    """Fingerprint many files by split, so that the manifest stays quick to open."""
    if len(files) <= _MOST_NAMED_FILES:
        return files
    splits: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for name, fingerprint in files.items():
        splits[PurePosixPath(name).parts[0]].append((name, fingerprint))
    return {
        split: {"size": sum(each["size"] for _, each in named), "checksum": json_checksum(named)}
        for split, named in splits.items()
    }


def source_changes(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> list[str]:
    """Name each source file that was added, removed or edited. None stands for rows in memory."""
    if old is None or new is None:
        return []
    changes = [f"{name} is no longer a source" for name in old if name not in new]
    for name in new:
        if new[name] != old.get(name):
            changes.append(f"{name} has changed" if name in old else f"{name} is a new source")
    if not changes and list(old) != list(new):
        changes.append("the source files are in another order")
    return changes


def setting_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Name each setting that differs, apart from those about reading the source."""

    def without_reading(settings: Mapping[str, Any]) -> dict[str, Any]:
        fields = {name: without_columns(field) for name, field in settings["fields"].items()}
        layout = declared(ReadOptions).keys() - set(ROW_CHOICES)
        kept = {key: each for key, each in settings.items() if key not in layout}
        return {**kept, "fields": fields}

    return _changes(without_reading(old), without_reading(new))


def reading_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Name each difference in how the sources of two manifests' contents were read."""
    if "reading" not in old:
        return ["it was built by an earlier lexpack, which read its source in another way"]
    # `first_class` is known only once all labels are read, so a new reading may still lack it.
    before = {k: v for k, v in old["reading"].items() if k != "first_class" or k in new["reading"]}
    changes = _changes(before, dict(new["reading"]))
    if "text" not in before:
        changes += _changes(old["settings"], new["settings"])
    return changes


def _changes(old: Any, new: Any, path: tuple[str, ...] = ()) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        if path == ("fields",) and list(old) != list(new):
            return [f"the fields were {quote(list(old))} and are now {quote(list(new))}"]
        keys = {**old, **new}
        return [c for key in keys for c in _changes(old.get(key), new.get(key), (*path, key))]
    if repr(old) == repr(new):  # Plain equality takes the column 0 for False.
        return []
    if path[0] == "vocab":
        return ["vocab is another vocabulary"]
    name = f"{path[-1]} of {path[1]}" if len(path) > 2 else path[-1]
    return [f"{name} was {quote(old)} and is now {quote(new)}"]
