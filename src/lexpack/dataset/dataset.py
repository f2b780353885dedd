"""A dataset: its splits, its vocabulary and its encoder."""

from __future__ import annotations  # `inspect.signature` would look for names that are not loaded.

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, get_args

import lexpack
from lexpack.dataset.corpus import Corpus
from lexpack.dataset.lexicons import with_rows
from lexpack.errors import quote
from lexpack.options import ReadOptions, StrPath, among
from lexpack.schema import Column, ColumnKind, schema_of
from lexpack.storage.manifest import FileEntry, Stored
from lexpack.storage.paths import Location, located
from lexpack.storage.shards import Shards
from lexpack.vocab.stored import StoredLexicons
from lexpack.vocab.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lexpack.dataset.encoder import Encoder
    from lexpack.encoding.tokenizers import Function

KIND = "dataset"
_FOLLOWERS = ("characters", "tags", "pair")


class _EncoderOf:
    """Gives an encoder, opening a stored one when first asked: that may need an extra."""

    def __init__(self, source: Encoder | Stored) -> None:
        self._source = source

    def __call__(self) -> Encoder:
        if isinstance(self._source, Stored):
            from lexpack.dataset.encoder import Encoder

            self._source = Encoder.read(self._source)
        return self._source

    def __reduce__(self) -> tuple[Any, ...]:
        return _EncoderOf, (self(),)


class Dataset(Mapping[str, Corpus]):
    """A mapping from each split's name to its `Corpus`. Get one from `build` or `load`.

    Attributes:
        vocab: what the ids stand for.
        settings: what it was built with.
        reading: how its source was read, as keywords. `build(source, **data.reading)` guesses
            nothing.
        sources: the size and checksum of each source file. None if rows came from memory,
            or if `build` was called without `out`.
    """

    def __init__(
        self,
        splits: Mapping[str, Shards],
        columns: tuple[Column, ...],
        vocab: Vocabulary,
        encoder: Encoder | Stored,
        settings: Mapping[str, Any],
        reading: Mapping[str, Any],
        sources: Mapping[str, Any] | None,
    ) -> None:
        self.settings = settings
        self.reading = dict(reading)
        self.sources = sources
        self._encoder: Callable[[], Encoder] = _EncoderOf(encoder)
        self._splits = {
            name: Corpus(name, shards, _among(columns, shards.schema.names), vocab, self._encoder)
            for name, shards in splits.items()
        }
        counted = {name: self[name] for name in settings["count_splits"] if name in self}
        for corpus in counted.values():
            corpus.extended = tuple(settings["vocab"] or ()) if settings["extend"] else ()
        self.vocab = with_rows(vocab, counted or self._splits)

    @classmethod
    def open(cls, stored: Stored, encoder: Encoder | None = None) -> Dataset:
        """Wrap a stored version. No shard is read."""
        with stored.interpreting():
            columns = tuple(
                Column(**{**each, "markers": tuple(each["markers"])})
                for each in stored.content["columns"]
            )
            splits = {
                name: Shards.open(
                    stored, split["shards"], schema_of(_among(columns, split["columns"]))
                )
                for name, split in stored.content["splits"].items()
            }
            vocab = encoder.vocab if encoder else Vocabulary(StoredLexicons(stored))
            if not splits:
                raise ValueError("it lists no split")
            for shards in splits.values():
                _check_columns(_among(columns, shards.schema.names), vocab)
            settings = stored.content["settings"]
            reading = stored.content.get("reading") or _given_reading(settings)
            sources = stored.content["sources"]
            return cls(splits, columns, vocab, encoder or stored, settings, reading, sources)

    @property
    def encoder(self) -> Encoder:
        """What gives new texts the same ids."""
        return self._encoder()

    @property
    def path(self) -> Location | None:
        """The dataset's folder or URL, or None in memory. A URL is shown without credentials."""
        return self._stored.root if self._stored else None

    @property
    def _stored(self) -> Stored | None:
        return next(iter(self.values())).shards.stored

    def bow(self, texts: Iterable[str]) -> lexpack.BowCorpus:
        """Return new texts as bags of words, with the ids that `Corpus.bow` uses."""
        column = self.encoder.columns[0]
        lexicon = self.vocab[column.namespace]
        return lexpack.BowCorpus.from_ids([self.encoder.encode(texts)], lexicon, column.markers)

    def verify(self) -> None:
        """Read every stored byte, and raise `DamagedError` if any has changed."""
        if self._stored is not None:
            self._stored.verify()

    def __getitem__(self, name: str) -> Corpus:
        if name not in self._splits:
            raise KeyError(f"There is no split {quote(name)}; there are {quote(list(self))}.")
        return self._splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        rows = ", ".join(f"{name}: {len(corpus):,} rows" for name, corpus in self.items())
        return f"<Dataset {f'at {self.path}' if self.path else 'in memory'}; {rows}>"


def load(path: StrPath, *, tokenizer: Function | Mapping[str, Function] | None = None) -> Dataset:
    """Open a built dataset. It maps the files and reads no rows, so size costs nothing.

    The folder may have been moved, and may be read-only. What is opened stays whole and readable
    if the dataset is then rebuilt. From an object store, all files are first copied into a local
    cache, or are checked against their checksums if they are there.

    Args:
        path: the folder or URL that `build` wrote.
        tokenizer: the function that it was built with, if it was, or one for each such field.
            Only `Dataset.encoder` needs it. It is checked against stored samples.

    Raises:
        DamagedError: a file is missing or cut short, or the format is newer than this lexpack.
        StoreError: an object store does not answer, or refuses.
    """
    stored = Stored.open(located(path), KIND)
    if tokenizer is None:
        return Dataset.open(stored)
    from lexpack.dataset.encoder import Encoder

    return Dataset.open(stored, Encoder.read(stored, tokenizer))


def describe(
    columns: Iterable[Column], splits: Mapping[str, tuple[Iterable[Column], Iterable[FileEntry]]]
) -> dict[str, Any]:
    """Return what `Dataset.open` reads of a manifest, given each split's columns and files."""
    return {
        "columns": [asdict(column) for column in columns],
        "splits": {
            name: {
                "columns": [column.name for column in held],
                "shards": [each.name for each in files],
            }
            for name, (held, files) in splits.items()
        },
    }


def _given_reading(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given for a dataset which has no reading in its manifest."""
    columns = {name: field["column"] for name, field in settings["fields"].items()}
    return among(ReadOptions, {**settings, **columns})


def _among(columns: tuple[Column, ...], names: list[str]) -> tuple[Column, ...]:
    return tuple(column for column in columns if column.name in names)


def _check_columns(columns: tuple[Column, ...], vocab: Vocabulary) -> None:
    fixed = {column.name: column.fixed for column in columns if column.kind == "tokens"}
    texts = list(fixed)
    if texts[:1] != ["input_ids"] or len({column.name for column in columns}) < len(columns):
        raise ValueError("its columns are not those of a dataset")
    for column in columns:
        numbers = column.size, column.pad_id, column.head, column.tail
        if not (
            column.namespace in vocab
            and column.kind in get_args(ColumnKind)
            and all(type(number) is int and 0 <= number < 2**32 for number in numbers)
            and all(type(each) is int and 0 <= each < column.size for each in column.markers)
            and column.pad_id < max(column.size, 1)
            and column.follows in (texts if column.kind in _FOLLOWERS else [None])
            and (column.kind != "pair" or len(column.markers) == fixed[str(column.follows)] + 2)
        ):
            raise ValueError(f"the column {quote(column.name)} is malformed")
