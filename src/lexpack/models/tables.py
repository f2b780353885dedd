"""The texts of a table that a model is to answer, read as its training data was."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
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
from lexpack.sources.splits import open_source, replayed_encoding
from lexpack.storage.files import open_binary
from lexpack.storage.lines import PART_BYTES, codec_name, numbered_lines, utf8_parts
from lexpack.storage.paths import local_path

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


def source_texts(
    source: Any, encoder: Encoder, options: Mapping[str, Any]
) -> Iterator[tuple[str, pa.Array]]:
    """Yield the text of every row in order, a block at a time, each with the name of its split.

    A file that is not a table has one text a line.
    """
    is_file = isinstance(source, str | os.PathLike) and local_path(source).is_file()
    if is_file and not is_table(local_path(source), encoder, options):
        path = local_path(source)
        options = {"encoding": replayed_encoding([path], replay_of(encoder)), **options}
        with open_binary(path) as stream:
            yield from (("train", each) for each in line_texts(stream, str(source), options))
        return
    unused: dict[str, Any] = {"label": False, "tags": False}
    if is_file:
        unused["split_column"] = False  # Its rows keep their order.
    opened = open_source(source, replay=replay_of(encoder), **unused, **options)
    for note in opened.notes:
        log.info("%s", note.partition(": ")[2])
    with opened.snapshot.unchanged():
        for name, split in opened.splits.items():
            for block in split.blocks(_BLOCK_BYTES):
                yield name, block.read().columns["text"]


def line_texts(stream: Any, name: str, options: Mapping[str, Any]) -> Iterator[pa.Array]:
    """Yield the lines of a binary stream as soon as they have arrived, blank ones too."""
    read = partial(stream.read1, PART_BYTES)  # Unlike `read`, it does not wait for more.
    parts = utf8_parts(read, codec_name(options.get("encoding", "utf-8")), name)
    return (lines.texts() for lines in numbered_lines(parts, name))
