"""The special tokens that a pretrained tokenizer puts around one text, or around a pair."""

from typing import Any, NamedTuple

from lexpack.errors import InputError

_SAMPLES = ("a 1 中", "2 文 b c")


class Template(NamedTuple):
    """A row is `head`, a text, `middle`, a second text if there is one, and `tail`.

    Attributes:
        types: the token type of each of those ids and of each text, in that order.
    """

    head: tuple[int, ...] = ()
    middle: tuple[int, ...] = ()
    tail: tuple[int, ...] = ()
    types: tuple[int, ...] = ()

    @property
    def markers(self) -> tuple[int, ...]:
        return self.head + self.middle + self.tail

    def around(self, start: tuple[int, ...], end: tuple[int, ...]) -> Template:
        """Add ids before the first text and after the last, of those texts' token types."""
        types = list(self.types)
        if types:
            last, first = len(types) - len(self.tail) - 1, len(self.head)
            types[last:last] = [types[last]] * len(end)
            types[first:first] = [types[first]] * len(start)
        return Template(self.head + start, self.middle, end + self.tail, tuple(types))


def template_of(library: Any, *, is_pair: bool) -> Template:
    """Find a library tokenizer's template, by encoding samples with and without it."""
    samples = _SAMPLES[: 1 + is_pair]
    (row,) = library.encode_batch([samples if is_pair else samples[0]], add_special_tokens=True)
    ids, types = list(row.ids), list(row.type_ids)
    between, done = [], 0
    for sample in samples:
        own = list(library.encode(sample, add_special_tokens=False).ids)
        starts = (at for at in range(done, len(ids) + 1) if ids[at : at + len(own)] == own)
        if (start := next(starts, None)) is None:
            raise InputError("This tokenizer changes a text when it adds its special tokens.")
        between.append(tuple(ids[done:start]))
        ids[start : start + len(own)] = [-1]
        types[start : start + len(own)] = types[start : start + 1] or [0]
        done = start + 1
    return Template(between[0], between[1] if is_pair else (), tuple(ids[done:]), tuple(types))
