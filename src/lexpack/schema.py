"""What each column of an encoded corpus holds."""

import re
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from lexpack.runtime.buffers import narrowest

ColumnKind = Literal["tokens", "characters", "tags", "label", "labels", "pair"]

LABEL_SEPARATORS = re.compile("[,;|，；、]")
"""What stands between a row's labels in one cell of a table."""


@dataclass(frozen=True)
class Column:
    """One column of the shards, which is also one key of a batch.

    Attributes:
        name: `input_ids`, `token_type_ids`, `char_ids`, `tags` or `labels`, with a field's name as
            a prefix where it is the second of its kind.
        kind: `tokens` has a list of ids a row; `characters` a list of ids for each of those tokens;
            `tags` an id for each token but the `head` and `tail` ones; `label` one id a row;
            `labels` a list of distinct ids a row; `pair` the number of tokens in the first of a
            row's two texts, from which a batch gets its `token_type_ids`.
        namespace: where the vocabulary keeps its ids.
        size: every id is below this.
        pad_id: what fills a batch beyond the end of a row of tokens or characters. In a column of
            tags, any but 0 stands for a piece of a word that has no tag of its own.
        follows: for characters, tags and pairs, the name of the token column that they line up
            with.
        head: how many tokens open every row and survive truncation, such as `[CLS]`.
        tail: how many close every row and survive truncation, such as `[SEP]`.
        markers: in a column of tokens, the ids of the `head` tokens, of any between a pair of
            texts, and of the `tail` tokens. In a `pair` column, the token type of each of those and
            of each text, in the order of a row.
    """

    name: str
    kind: ColumnKind
    namespace: str
    size: int
    pad_id: int = 0
    follows: str | None = None
    head: int = 0
    tail: int = 0
    markers: tuple[int, ...] = ()

    @property
    def middle(self) -> int:
        """In a column of tokens, how many stand between a pair of texts."""
        return max(len(self.markers) - self.head - self.tail, 0)

    @property
    def fixed(self) -> int:
        """In a column of tokens, how many of each row's belong to no text."""
        return self.head + self.middle + self.tail

    @property
    def is_scalar(self) -> bool:
        """Whether a row has one number, and not a list."""
        return self.kind in ("label", "pair")

    @property
    def arrow_type(self) -> pa.DataType:
        ids = pa.from_numpy_dtype(narrowest(self.size))
        if self.is_scalar:
            return ids
        return pa.list_(pa.list_(ids)) if self.kind == "characters" else pa.list_(ids)


def schema_of(columns: tuple[Column, ...]) -> pa.Schema:
    """Return the schema of shards with these columns."""
    return pa.schema([(column.name, column.arrow_type) for column in columns])
