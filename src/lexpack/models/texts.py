"""The texts that a model is to answer: the rows of a table, or one text a line."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from lexpack.dataset.encoder import Encoder
from lexpack.errors import InputError, option, quote
from lexpack.options import LayoutOptions, checked
from lexpack.runtime.buffers import strings_of
from lexpack.sources.source import Numbered, Rows
from lexpack.storage.files import open_binary
from lexpack.storage.lines import PART_BYTES, codec_name, numbered_lines, utf8_parts
from lexpack.storage.paths import located

if TYPE_CHECKING:
    from lexpack.sources.kept import Keep


class TextSource(Protocol):
    """Texts, a block at a time, each with the name of its split.

    Attributes:
        is_uniform: whether all blocks keep the same columns, of the same types.
        empty_columns: the names of the kept columns, if the source has no rows.
    """

    is_uniform: bool
    empty_columns: Sequence[str]

    def __iter__(self) -> Iterator[tuple[str, Rows]]: ...


def open_texts(
    source: Any,
    encoder: Encoder,
    options: Mapping[str, Any],
    keep: Keep = (),
    *,
    by_split: bool = False,
) -> TextSource:
    """Open any source that `build` reads, as the encoder's own source was read.

    A file that is not a table has one text a line. So has a binary stream, such as standard input.
    Rows keep the source's order, unless `by_split` has a column that names splits divide them.
    """
    options = checked(LayoutOptions, options)
    if "pair" in options and encoder.text.pair is None:
        raise InputError(f"This model reads single texts, so leave out {option('pair')}.")
    names_layout = bool(options.keys() - {"encoding"})
    needs_columns = encoder.text.pair is not None or (
        names_layout and (options.get("format") != "lines" or bool(options.get("header")))
    )
    if hasattr(source, "read1"):
        if needs_columns:
            raise InputError("Standard input is read as one text a line. Name the table's file.")
        return _Lines(source, options, keep)

    from lexpack.models import tables  # The readers are slow to import, and a stream needs none.

    path = located(source) if isinstance(source, str | os.PathLike) else None
    if needs_columns or path is None or not path.exists() or path.is_dir():
        return tables.Table(source, encoder, options, keep, by_split)
    if not path.is_file():  # A pipe can be read only once.
        return _Lines(path, options, keep)
    if not names_layout and tables.is_table(path, encoder, options):
        return tables.Table(source, encoder, options, keep, by_split)
    options = {"encoding": tables.encoding_of(path, encoder), **options}
    if not names_layout and tables.starts_with_csv_header(path, encoder, options["encoding"]):
        options |= {"format": "csv", "header": True}
        return tables.Table(source, encoder, options, keep, by_split)
    return _Lines(path, options, keep)


class _Lines:
    """One text a line, from a file or a stream. Lines are given as soon as they have arrived."""

    def __init__(self, source: Any, options: Mapping[str, Any], keep: Keep) -> None:
        self._source, self._keep, self._is_stream = source, keep, hasattr(source, "read1")
        self._name = "standard input" if self._is_stream else str(source)
        self._encoding = codec_name(options.get("encoding", "utf-8"))
        self.is_uniform = True
        self.empty_columns: Sequence[str] = ["text"] if keep else []
        if keep != "all" and (wrong := set(keep) - {"text", 0}):
            raise InputError(
                f"{self._name} has one text a line, and no column {quote(wrong.pop())}."
            )

    def __iter__(self) -> Iterator[tuple[str, Rows]]:
        first, name = 1, self._name
        opened: Any = nullcontext(self._source) if self._is_stream else open_binary(self._source)
        with opened as stream:
            read = partial(stream.read1, PART_BYTES)  # Unlike `read`, it does not wait for more.
            for lines in numbered_lines(utf8_parts(read, self._encoding, name), name):
                columns = {"text": strings_of(lines.texts())}
                origin = Numbered(f"{name}, line", first)
                yield "train", Rows(columns, origin, kept=columns if self._keep else {})
                first += len(columns["text"])
