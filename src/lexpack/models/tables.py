"""The texts of a table that a model is to answer, read as its training data was."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from lexpack.dataset.encoder import Encoder
from lexpack.dataset.recipe import replay_of
from lexpack.encoding.sequences import texts_of
from lexpack.errors import InputError, option, quote
from lexpack.options import LayoutOptions, checked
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
from lexpack.sources.table import Numbered
from lexpack.storage.files import open_binary
from lexpack.storage.lines import PART_BYTES, codec_name, numbered_lines, utf8_parts
from lexpack.storage.paths import Location, located

_BLOCK_BYTES = 2**20


def is_table(path: Location, encoder: Encoder, options: Mapping[str, Any]) -> bool:
    """Tell whether the options, a file's name or its likeness to training data show columns."""
    if encoder.text.pair is not None:
        return True
    if options.keys() - {"encoding"}:
        return options.get("format") != "lines" or bool(options.get("header"))
    if not path.is_file():
        return False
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


def _starts_with_csv_header(path: Location, replay: Replay, encoding: str) -> bool:
    """Recognise a first line such as `id,text`. Without labels, nothing else shows it is CSV."""
    first = "".join(read_head(TextFile(path, codec_name(encoding))).lines[:1]).strip()
    names, text = re.split("[,;]", first), for_table(replay.reading, "train").get("text")
    return len(names) > 1 and any(each.strip('"') in (text, "text") for each in names)


class TextSource:
    """The texts of a source, a block at a time, each with the name of its split.

    A file that is not a table has one text a line. So has a binary stream, such as standard input,
    whose lines are given as soon as they have arrived. Rows keep the source's order, unless
    `by_split` has a column that names splits divide them.

    Attributes:
        is_uniform: whether all blocks keep the same columns, of the same types.
        empty_columns: the names of the kept columns, if the source has no rows.
    """

    def __init__(
        self,
        source: Any,
        encoder: Encoder,
        options: Mapping[str, Any],
        keep: Keep = (),
        *,
        by_split: bool = False,
    ) -> None:
        self._source, self._keep, self._opened = source, keep, None
        self._field = encoder.text
        if "pair" in checked(LayoutOptions, options) and encoder.text.pair is None:
            raise InputError(f"This model reads single texts, so leave out {option('pair')}.")
        self._options = options = checked(LayoutOptions, options)
        self.is_uniform, replay = True, replay_of(encoder)
        self.empty_columns: Sequence[str] = ["text"] if keep else []
        if hasattr(source, "read1"):
            if is_table(Path("-"), encoder, options):
                raise InputError(
                    "Standard input is read as one text a line. Name the table's file."
                )
            return
        path = located(source) if isinstance(source, str | os.PathLike) else None
        is_file = path is not None and path.exists() and not path.is_dir()
        if path and is_file and not is_table(path, encoder, options):
            if not path.is_file():
                return
            self._options = options = {"encoding": replayed_encoding([path], replay), **options}
            if "format" in options or not _starts_with_csv_header(
                path, replay, options["encoding"]
            ):
                return
            options = {**options, "format": "csv", "header": True}
        unused: dict[str, Any] = {"label": False, "tags": False}
        unused |= {} if by_split else {"split_column": False}
        try:
            self._opened = open_source(
                _with_index(source), replay=replay, keep=keep, **unused, **options
            )
        except NoRowsError as error:
            self.empty_columns = error.header if keep == "all" else list(map(str, keep))
            self._source = None
            return
        for note in self._opened.notes:
            log.info("%s", note.partition(": ")[2])
        layout = self._opened.reading.get("format")
        self.is_uniform = is_file and layout not in (None, "json", "jsonl", "excel")

    def __iter__(self) -> Iterator[tuple[str, Rows]]:
        if self._opened is not None:
            with self._opened.snapshot.unchanged():
                for name, split in self._opened.splits.items():
                    blocks = in_parallel(methodcaller("read"), split.blocks(_BLOCK_BYTES))
                    yield from ((name, self._with_files(self._paired(rows))) for rows in blocks)
        elif self._source is None:
            return
        elif hasattr(self._source, "read1"):
            yield from self._lines(self._source, "standard input")
        else:
            with open_binary(path := located(self._source)) as stream:
                yield from self._lines(stream, str(path))

    def _paired(self, rows: Rows) -> Rows:
        return replace(rows, columns={"text": texts_of("text", self._field, rows.columns)})

    def _with_files(self, rows: Rows) -> Rows:
        """Name each row's file, if it is a document of its own."""
        if (
            self._keep != "all"
            or not self._opened
            or self._opened.reading.get("format") != "folders"
        ):
            return rows
        files = strings_of(map(rows.origin.locate, range(len(rows.columns["text"]))))
        return replace(rows, kept={"file": files, **rows.kept})

    def _lines(self, stream: Any, name: str) -> Iterator[tuple[str, Rows]]:
        if self._keep != "all" and (wrong := set(self._keep) - {"text", 0}):
            raise InputError(f"{name} has one text a line, and no column {quote(wrong.pop())}.")
        read = partial(stream.read1, PART_BYTES)  # Unlike `read`, it does not wait for more.
        parts = utf8_parts(read, codec_name(self._options.get("encoding", "utf-8")), name)
        first = 1
        for lines in numbered_lines(parts, name):
            columns = {"text": strings_of(lines.texts())}
            origin = Numbered(f"{name}, line", first)
            yield "train", Rows(columns, origin, kept=columns if self._keep else {})
            first += len(columns["text"])


def _with_index(source: Any) -> Any:
    """Make a pandas index a column if it has a name, since it then identifies the rows."""
    names = getattr(getattr(source, "index", None), "names", None) or [None]
    is_named = all(isinstance(each, str) for each in names) and hasattr(source, "columns")
    return source.reset_index() if is_named and set(names).isdisjoint(source.columns) else source
