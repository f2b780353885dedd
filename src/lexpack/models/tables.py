"""The texts of a table that a model is to answer, read as its training data was."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import methodcaller
from typing import Any

from lexpack.dataset.encoder import Encoder
from lexpack.dataset.recipe import replay_of
from lexpack.encoding.sequences import texts_of
from lexpack.errors import InputError
from lexpack.runtime.buffers import strings_of
from lexpack.runtime.progress import log
from lexpack.runtime.threads import in_parallel
from lexpack.sources.chunks import TextFile, read_head
from lexpack.sources.files import TABLE_SUFFIXES
from lexpack.sources.kept import Keep
from lexpack.sources.layouts import suffix_of
from lexpack.sources.names import TEXT, folded
from lexpack.sources.reading import Replay, for_table
from lexpack.sources.resolver import NoRowsError
from lexpack.sources.source import Rows
from lexpack.sources.splits import open_source, replayed_encoding
from lexpack.storage.lines import codec_name
from lexpack.storage.paths import Location, located

_BLOCK_BYTES = 2**20


def is_table(path: Location, encoder: Encoder, options: Mapping[str, Any]) -> bool:
    """Tell whether a file's name, or its likeness to the training data, shows columns."""
    return suffix_of(path) in TABLE_SUFFIXES or _is_as_trained(path, replay_of(encoder), options)


def _is_as_trained(path: Location, replay: Replay, options: Mapping[str, Any]) -> bool:
    """Tell whether a file has a header that names its text, or has the model's labels."""
    before = for_table(replay.reading, "train")
    settings: dict[str, Any] = {"replay": replay, "tags": False, "split_column": False, **options}
    with suppress(InputError):
        reading = open_source(path, label=False, **settings).reading
        layout, text = reading.get("format"), folded(str(reading.get("text")))
        is_alike = all(reading.get(key) == before.get(key) for key in ("format", "separator"))
        if layout == "lines" or (layout in ("label-first", "label-last") and not is_alike):
            return False  # Any line has a first and a last word.
        if reading.get("header"):
            return is_alike or text in TEXT or text == folded(str(before.get("text")))
        if layout == "fasttext" or (is_alike and "separator" not in before):
            return True
        return open_source(path, **settings).has_known_labels
    return False


def encoding_of(path: Location, encoder: Encoder) -> str:
    """Return the training data's encoding, unless the file is whole in UTF-8."""
    return replayed_encoding([path], replay_of(encoder))


def starts_with_csv_header(path: Location, encoder: Encoder, encoding: str) -> bool:
    """Recognise a first line such as `id,text`. Without labels, nothing else shows it is CSV."""
    first = "".join(read_head(TextFile(path, codec_name(encoding))).lines[:1]).strip()
    names, text = (
        re.split("[,;]", first),
        for_table(replay_of(encoder).reading, "train").get("text"),
    )
    return len(names) > 1 and any(each.strip('"') in (text, "text") for each in names)


class Table:
    """The `TextSource` of a table, of several, or of documents in folders."""

    def __init__(
        self, source: Any, encoder: Encoder, options: Mapping[str, Any], keep: Keep, by_split: bool
    ) -> None:
        self._field, self._opened = encoder.text, None
        self.is_uniform = True
        self.empty_columns: Sequence[str] = ["text"] if keep else []
        unused = dict.fromkeys(["label", "tags", *["split_column"] * (not by_split)], False)
        settings: dict[str, Any] = {"replay": replay_of(encoder), "keep": keep, **unused, **options}
        try:
            self._opened = open_source(_with_index(source), **settings)
        except NoRowsError as error:
            self.empty_columns = error.header if keep == "all" else list(map(str, keep))
            return
        for note in self._opened.notes:
            log.info("%s", note.partition(": ")[2])
        layout = self._opened.reading.get("format")
        is_file = isinstance(source, str | os.PathLike) and located(source).is_file()
        self.is_uniform = is_file and layout not in (None, "json", "jsonl", "excel")
        self._names_files = keep == "all" and layout == "folders"

    def __iter__(self) -> Iterator[tuple[str, Rows]]:
        if self._opened is None:
            return
        with self._opened.snapshot.unchanged():
            for name, split in self._opened.splits.items():
                for rows in in_parallel(methodcaller("read"), split.blocks(_BLOCK_BYTES)):
                    texts, kept = texts_of("text", self._field, rows.columns), rows.kept
                    if self._names_files:
                        kept = {
                            "file": strings_of(map(rows.origin.locate, range(len(texts)))),
                            **kept,
                        }
                    yield name, replace(rows, columns={"text": texts}, kept=kept)


def _with_index(source: Any) -> Any:
    """Make a pandas index a column if it has a name, since it then identifies the rows."""
    names = getattr(getattr(source, "index", None), "names", None) or [None]
    is_named = all(isinstance(each, str) for each in names) and hasattr(source, "columns")
    return source.reset_index() if is_named and set(names).isdisjoint(source.columns) else source
