"""Giving new texts the ids that a dataset or model uses."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from lexpack.batching.padding import Batch, pad
from lexpack.encoding.columns import Numberer, finish, scan
from lexpack.encoding.fields import Field, Tags, Text, plan_columns, tagged_text
from lexpack.encoding.interned import translate
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.sequences import is_pairs, pairs_of, sequences
from lexpack.encoding.single import Single, single_encoder
from lexpack.encoding.stored import (
    check_samples,
    field_json,
    read_fields,
    without_columns,
    write_fields,
)
from lexpack.encoding.tokenizers import Function, Tokenizer, checked_lists
from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import (
    Array,
    Ragged,
    string_bytes,
    strings_of,
)
from lexpack.schema import Column
from lexpack.sources.values import is_missing, is_sequence
from lexpack.storage.manifest import FileEntry, Stored, json_checksum
from lexpack.vocab.stored import StoredLexicons, write_vocabulary
from lexpack.vocab.vocabulary import Vocabulary

type Texts = Iterable[str] | Iterable[Sequence[str]]


class Encoder:
    """Turns texts into exactly the ids that they would have had in the dataset.

    It may be shared between threads, and pickled if its tokenizer can be.

    Attributes:
        fields: the dataset's fields, by name.
        text: the first of its text fields.
        vocab: what the ids stand for.
        columns: the columns that the fields become.
        reading: how the dataset's source was read. Other sources are read alike where they fit.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        vocab: Vocabulary,
        samples: Mapping[str, Any] | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        self.fields = dict(fields)
        self.reading = dict(reading or {})
        self.vocab = vocab
        self._samples = dict(samples or {})
        self._texts = {name: field for name, field in fields.items() if isinstance(field, Text)}
        self.text = next(iter(self._texts.values()), Text())
        self._columns = {
            name: tuple(self._sized(column, fields[name]) for column in columns)
            for name, columns in plan_columns(fields).items()
        }
        self.columns = tuple(column for columns in self._columns.values() for column in columns)
        self._is_one_column = sum(len(self._columns[name]) for name in self._texts) == 1

    @classmethod
    def read(
        cls, stored: Stored, tokenizer: Function | Mapping[str, Function] | None = None
    ) -> Encoder:
        """Open the encoder of a stored dataset or model. `tokenizer` is checked at once."""
        fields, samples = read_fields(stored, tokenizer)
        with stored.interpreting():
            encoder = cls(
                fields, Vocabulary(StoredLexicons(stored)), samples, stored.content.get("reading")
            )
        if tokenizer is not None:
            encoder.check()
        return encoder

    def save(self, folder: Path) -> list[FileEntry]:
        """Write the tokenizers and the vocabulary into a draft's folder."""
        fields = write_fields(folder, self.fields, self.vocab, self._samples)
        return [*fields, *write_vocabulary(folder, self.vocab)]

    def check(self) -> None:
        """Raise `InputError` unless each tokenizer is available and works as in the build."""
        for name, field in self._texts.items():
            check_samples(field, self._samples.get(name, {}))

    def __call__(
        self,
        texts: Texts | Mapping[str, Texts],
        *,
        max_length: int | None = None,
        **options: Any,
    ) -> Batch:
        """Return one padded batch, as `Corpus.batches` would, without labels.

        Args:
            texts: strings, lists of tokens or, for a field with `pair`, tuples of two strings.
                With several text fields, a mapping from each field's name to those.
            max_length: truncate rows to this many tokens.
            **options: `padding`, `truncation`, `ngrams`, `include`, `device` and the other options
                of `Corpus.batches` that shape a batch.
        """
        if type(texts) is list and len(texts) == 1 and not options and self._is_one_column:
            ids = self._single(texts[0])
            limit = sys.maxsize if max_length is None else max_length
            if ids is not None and type(limit) is int and 0 < len(ids) <= limit:
                return {"input_ids": ids[None], "attention_mask": _ones(len(ids)).copy()}
        arrays = {}
        for name, strings in self._by_field(texts).items():
            scanned = dict(zip(self._columns[name], scan(self._texts[name], strings), strict=True))
            provisional = {each.name: Ragged(*pieces[:2]) for each, pieces in scanned.items()}
            for column, pieces in scanned.items():
                numberer = self._numberers.get(column.name)
                numbering = numberer(pieces.types) if numberer else None
                arrays[column.name] = finish(column, provisional, numbering)
        rows = pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))
        return pad(rows, self.columns, max_length=max_length, **options)

    @cached_property
    def tokenizer(self) -> Tokenizer | Pretrained:
        """The first text field's tokenizer, once it has passed `check`."""
        self.check()
        return self.text.loaded

    def ids(self, text: str) -> Array:
        """Return one text's int64 ids in the first text field. The quickest way for one text."""
        ids = self._single(text)
        return self.encode([text]).values.astype(np.int64) if ids is None else ids

    def tokenize(self, text: str) -> list[str]:
        """Return the token of each of `ids(text)`."""
        return self.vocab[self.columns[0].namespace].decode(self.ids(text))

    def encode(self, texts: Texts | pa.Array) -> Ragged:
        """Return the unpadded uint32 ids of many texts in the first text field, and row offsets."""
        tokenizer, strings = self.tokenizer, self.checked(texts)
        if isinstance(tokenizer, Pretrained):
            return sequences(self.text, strings, np.uint32)[0]
        ids, offsets, types = tokenizer.normalise(tokenizer.tokenize(strings))
        table, head, tail = self._numberers["input_ids"](types)
        return translate(Ragged(ids, offsets), table, np.uint32, head, tail)

    def checked(self, texts: Texts | pa.Array, *, nulls_are_empty: bool = False) -> pa.Array:
        """Return what a user gave for the first text field as an Arrow array, or refuse it."""
        return _strings_for(self.text, texts, nulls_are_empty)

    @cached_property
    def identity(self) -> str:
        """A checksum of how texts are tokenized and numbered, without labels and counts."""
        parts: list[Any] = []
        for name, field in self._texts.items():
            # Character classes differ between versions, and change no token's meaning.
            parts.append({**without_columns(field_json(field)), "character_classes": None})
            for column in self._columns[name]:
                lexicon = self.vocab[column.namespace]
                data, offsets = string_bytes(lexicon.strings)
                digest = xxhash.xxh3_128(data[offsets[0] : offsets[-1]].data)
                digest.update(np.diff(offsets).data)
                parts.append([digest.hexdigest(), lexicon.pad_id, lexicon.unk_id])
        return json_checksum(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.fields, self.vocab, self._samples, self.reading)

    def __repr__(self) -> str:
        return f"<Encoder of {', '.join(self.fields)} with {self.vocab!r}>"

    def _sized(self, column: Column, field: Field) -> Column:
        lexicon = self.vocab[column.namespace]
        if column.kind == "pair":
            return column
        if isinstance(field, Tags) and self._texts[tagged_text(field, self.fields)].by_word:
            return replace(column, size=len(lexicon) + 1, pad_id=len(lexicon))
        if isinstance(field, Text) and column.kind == "tokens" and not column.markers:
            column = replace(column, markers=sum(field.ends_in(lexicon), ()))
        return replace(column, size=len(lexicon), pad_id=lexicon.pad_id or 0)

    @cached_property
    def _numberers(self) -> dict[str, Numberer]:
        self.check()
        return {
            column.name: Numberer(field, column, self.vocab[column.namespace])
            for name, field in self._texts.items()
            if not isinstance(field.loaded, Pretrained)
            for column in self._columns[name]
        }

    @cached_property
    def _single(self) -> Single:
        return single_encoder(self.text, self._numberers.get("input_ids"))

    def _by_field(self, texts: Texts | Mapping[str, Texts]) -> dict[str, pa.Array]:
        given = texts if isinstance(texts, Mapping) else {next(iter(self._texts)): texts}
        if given.keys() != self._texts.keys():
            raise InputError(
                f"Give a dict with a list of texts for each of {quote(list(self._texts))}."
            )
        arrays = {name: _strings_for(each, given[name]) for name, each in self._texts.items()}
        if len(set(map(len, arrays.values()))) > 1:
            raise InputError("Every field needs the same number of texts.")
        return arrays


@lru_cache(maxsize=512)
def _ones(width: int) -> Array:
    """Copying a mask is several times quicker than making one."""
    return np.ones((1, width), np.int64)


def _strings_for(field: Text, texts: Texts | pa.Array, nulls_are_empty: bool = False) -> pa.Array:
    if field.pair is None:
        return as_arrow(texts, nulls_are_empty=nulls_are_empty)
    if isinstance(texts, pa.Array) and is_pairs(texts):
        return texts
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise InputError(
            f"Give pairs of texts, not a whole {type(texts).__name__}: zip its two columns."
        )
    rows = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if wrong := [row for row in rows if not is_sequence(row) or len(row) != 2]:
        raise InputError(
            f"This was built from pairs of texts, and {quote(wrong[0])} is not one. Give a list of "
            "tuples, such as [(text, pair)]."
        )
    sides = ([row[side] for row in rows] for side in range(2))
    return pairs_of(*(as_arrow(each, nulls_are_empty=nulls_are_empty) for each in sides))


def as_arrow(texts: Texts | pa.Array, *, nulls_are_empty: bool = False) -> pa.Array:
    """Return valid strings, or lists of them, as an Arrow array."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"Give a list of texts, not {quote(texts)}. For one text, pass [text].")
    # A loop over one of these gives the names of its columns, which would pass for texts.
    if isinstance(texts, Mapping) or getattr(texts, "ndim", 1) > 1:
        raise InputError(f"Give one column of texts, not a whole {type(texts).__name__}.")
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        if isinstance(texts, pa.Array) and texts.type in (pa.string(), pa.large_string()):
            texts.validate(full=True)
            if not texts.null_count:
                return texts
        texts = texts.to_pylist()
    rows: list[Any] = list(texts)
    if rows and all(isinstance(row, tuple) and len(row) == 2 for row in rows):
        raise InputError(
            f"{quote(rows[0])} looks like a text and its label. Give the texts alone, or tokens "
            "in lists."
        )
    if (
        rows
        and isinstance(rows[0], list | tuple)
        and all(isinstance(r, list | tuple) for r in rows)
    ):
        return checked_lists(rows)
    try:
        return strings_of(rows)
    except (TypeError, UnicodeError) as error:
        if nulls_are_empty:
            has_tokens = any(isinstance(row, list) for row in rows)
            return as_arrow([([] if has_tokens else "") if is_missing(e) else e for e in rows])
        wrong = getattr(error, "object", None) or next(r for r in rows if not isinstance(r, str))
        raise InputError(
            f"A text must be a string of valid Unicode, and {quote(wrong)} is not."
        ) from None
