"""The parts of a source: the files, folders or objects in memory that make each split."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.sources.files import ClassFolders, Finder, ParallelFiles, files_under
from lexpack.sources.formats.folders import open_documents
from lexpack.sources.formats.memory import open_object
from lexpack.sources.formats.parallel import open_parallel
from lexpack.sources.layouts import Opener, open_file
from lexpack.sources.reading import Hints
from lexpack.sources.splits import is_split_name


def find_parts(source: Any, layout: Any) -> tuple[dict[str, list[Any]], Finder]:
    """Return the parts of each split, and the finder that knows of the other files."""
    finder = Finder(layout if isinstance(layout, str) else None)
    parts: dict[str, list[Any]] = {}
    if isinstance(source, Mapping) and not source:
        raise InputError("The source has no splits.")
    for key, value in source.items() if isinstance(source, Mapping) else [(None, source)]:
        name = None if key is None else _split_name(key, source)
        if isinstance(value, str | os.PathLike):
            finder.add([value], name)
        elif isinstance(value, list | tuple) and value and isinstance(value[0], os.PathLike):
            finder.add(value, name)
        else:
            parts[name or "train"] = [value]
    return {**parts, **finder.splits}, finder


def _split_name(key: Any, source: Mapping[Any, Any]) -> str:
    aliases = [each for each in ("dev", "val", "valid", "validation") if each in source]
    if not is_split_name(str(key)):
        raise InputError(f"{quote(key)} cannot name a split; use letters, digits, _ and -.")
    if key in ("text", "label", "labels"):
        raise InputError(
            f"A dict maps split names to sources, but this one has the column {quote(key)}. "
            "Give a table such as pyarrow.table(columns), or a list of (text, label) tuples."
        )
    return "dev" if aliases == [key] else str(key)


def paths_of(part: Any) -> Iterator[Path]:
    """Yield the files that a part's rows are in."""
    if isinstance(part, ClassFolders):
        for folder in part.folders:
            yield from files_under(folder)
    elif isinstance(part, ParallelFiles):
        yield from part.paths
    elif isinstance(part, Path):
        yield part


def openers_of(part: Any, split: str, encoding: str, hints: Hints) -> dict[str | None, Opener]:
    """Return what opens a part's table or, if it has a table for each split, each of those."""
    if isinstance(part, ClassFolders):
        return {None: lambda _: open_documents(part, encoding)}
    if isinstance(part, ParallelFiles):
        return {None: lambda _: open_parallel(part, encoding)}
    if not isinstance(part, Path):
        return {None: partial(open_object, part, split)}
    if hints.given.get("format") in ("folders", "parallel"):  # One file is then texts alone.
        hints = replace(hints, given={**hints.given, "format": "lines"})
    return open_file(part, encoding, hints)
