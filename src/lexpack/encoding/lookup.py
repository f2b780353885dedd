"""Looking tokens up in a finished lexicon."""

import numpy as np
import pyarrow as pa

from lexpack.batching.columns import Column
from lexpack.encoding.arrays import Numbering
from lexpack.encoding.fields import Text
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.tokenizers import Tokenizer
from lexpack.errors import InputError, quote
from lexpack.vocab.lexicon import Lexicon


def ends_of(field: Text, lexicon: Lexicon) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the ids that open each row of a field, and those that close it."""
    if isinstance(field.loaded, Pretrained):
        return field.loaded.head, field.loaded.tail
    for token in (*field.start, *field.end):
        if token not in lexicon:
            raise InputError(f"The vocabulary lacks the start or end token {quote(token)}.")
    return tuple(lexicon[t] for t in field.start), tuple(lexicon[t] for t in field.end)


class Numberer:
    """Gives the types of one column of a text field their ids.

    Text that spells the padding token, or a start or end token, is unknown.

    Attributes:
        head: the ids that open each row.
        tail: the ids that close it.
        interner: the lexicon's tokens. A pretrained tokenizer needs neither this nor `final`.
        final: what each of the interner's ids stands for in text, then the unknown id, so that
            its -1 for an absent token is an index too. Without an unknown id, that last one is -1.
    """

    def __init__(self, field: Text, column: Column, lexicon: Lexicon) -> None:
        if column.kind == "characters":
            field = Text(tokenizer=Tokenizer("char"))
        self.tokenizer = field.loaded
        self.head, self.tail = ends_of(field, lexicon)
        if isinstance(self.tokenizer, Pretrained):
            return
        self.interner = lexicon.interner
        self.final = np.arange(len(lexicon) + 1)
        reserved = [
            each for each in (*self.head, *self.tail, lexicon.pad_id, -1) if each is not None
        ]
        self.final[reserved] = -1 if lexicon.unk_id is None else lexicon.unk_id

    def __call__(self, types: pa.Array) -> Numbering:
        if isinstance(self.tokenizer, Pretrained):
            return Numbering(self.tokenizer.table(types), self.head, self.tail)
        ids = self.final[self.interner.find_strings(types)]
        if len(ids) and ids.min() < 0:
            raise InputError(
                f"The vocabulary has no id for {quote(types[int(ids.argmin())].as_py())}, and no "
                "unknown token to stand for it. Use a vocabulary that has one."
            )
        return Numbering(ids.astype(np.uint32), self.head, self.tail)
