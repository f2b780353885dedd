"""The texts of a table that a model is to answer, read as its training data was."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from lexpack.dataset.encoder import Encoder
from lexpack.dataset.recipe import replay_of
from lexpack.errors import InputError
from lexpack.runtime.progress import log
from lexpack.sources.files import TABLE_SUFFIXES
from lexpack.sources.layouts import suffix_of
from lexpack.sources.reading import Replay, for_table
from lexpack.sources.splits import open_source

_BLOCK_BYTES = 2**20


def is_table(path: Path, encoder: Encoder, options: Mapping[str, Any]) -> bool:
    """Tell whether the options, a file's name or its likeness to training data show columns."""
    if options.keys() - {"encoding"}:
        return options.get("format") != "lines" or bool(options.get("header"))
    if not path.is_file():
        return False
    return suffix_of(path) in TABLE_SUFFIXES or _is_as_trained(path, replay_of(encoder), options)


def _is_as_trained(path: Path, replay: Replay, options: Mapping[str, Any]) -> bool:
    """Tell whether a file has the training data's layout, and its header or its labels."""
    before = for_table(replay.reading, "train")
    with suppress(InputError):
        source = open_source(path, replay=replay, tags=False, split_column=False, **options)
        if any(source.reading.get(key) != before.get(key) for key in ("format", "separator")):
            return False
        if source.reading.get("header") or "separator" not in before:
            return before.get("format") != "lines"
        return source.has_known_labels
    return False


def table_texts(path: Path, encoder: Encoder, options: Mapping[str, Any]) -> Iterator[pa.Array]:
    """Yield the text of every row, in order, a block at a time."""
    unused: dict[str, Any] = {"label": False, "tags": False, "split_column": False}
    source = open_source(path, replay=replay_of(encoder), **unused, **options)
    for note in source.notes:
        log.info("%s", note.partition(": ")[2])
    with source.snapshot.unchanged():
        for split in source.splits.values():
            for block in split.blocks(_BLOCK_BYTES):
                yield block.read().columns["text"]
