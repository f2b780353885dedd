"""Looking tokens up in a finished lexicon."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lexpack.batching.columns import Column
from lexpack.encoding.arrays import Numbering
from lexpack.encoding.fields import Text
from lexpack.encoding.interning import Interner
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.tokenizers import Tokenizer
from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import strings_of
from lexpack.vocab.lexicon import Lexicon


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
        if isinstance(self.tokenizer, Pretrained):
            self.head, self.tail = self.tokenizer.head, self.tokenizer.tail
            return
        self.interner = Interner.of(lexicon.strings)
        self.head, self.tail = self._required(field.start), self._required(field.end)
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

    def _required(self, tokens: Sequence[str]) -> tuple[int, ...]:
        ids = self.interner.find_strings(strings_of(tokens)).tolist() if tokens else []
        if -1 in ids:
            raise InputError(
                f"The vocabulary lacks the start or end token {quote(tokens[ids.index(-1)])}."
            )
        return tuple(ids)
