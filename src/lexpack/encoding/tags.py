"""Lining tags up with tokens: a word's tag on its first piece, and character spans as BIO tags."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from lexpack.encoding.characters import character_table, packaged_characters
from lexpack.encoding.fields import Field, Tags, Text, tagged_text
from lexpack.encoding.interned import Interned, compact, intern_strings
from lexpack.encoding.pretrained import Pretrained
from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import (
    Array,
    code_points,
    joined_ranges,
    list_array,
    number_array,
    numbers,
    offsets_from,
    row_numbers,
    string_bytes,
    strings_of,
)
from lexpack.sources.rows import without_bad
from lexpack.sources.source import Origin, Rows
from lexpack.sources.spans import span_table
from lexpack.sources.table import CORRECT_OR_SKIP
from lexpack.sources.values import Reject, is_list

_OUTSIDE = "O"


def with_span_tags(rows: Rows, fields: Mapping[str, Field], *, skips_bad_rows: bool) -> Rows:
    """Replace each column of spans by its tags. A bad row stops the build, or is left out."""
    columns, is_bad = dict(rows.columns), np.zeros(len(next(iter(rows.columns.values()))), np.bool_)

    def reject(row: int, fault: str) -> None:
        if not skips_bad_rows:
            raise InputError(f"{rows.origin.locate(row)}: {fault}. {CORRECT_OR_SKIP}")
        is_bad[row] = True

    for name, field in fields.items():
        if isinstance(field, Tags) and field.spans and name in columns:
            text = tagged_text(field, fields)
            columns[name] = _span_tags(
                cast(Text, fields[text]), columns[text], columns[name], reject
            )
    return without_bad(replace(rows, columns=columns), is_bad)


def lined_up(tags: Interned, text: Text, rows: Rows, name: str, tokens: Array) -> Interned:
    """Return a tag for each token of the text `name`, whose rows have so many `tokens`.

    If that text is encoded by word, a word's first piece gets its tag, and the others get the id
    after those of `tags.types`. With 2 types, [1, 0] for words of [2, 1] pieces gives [1, 2, 0].
    """
    if not (text.by_word and isinstance(text.loaded, Pretrained)):
        _check_counts(tags, tokens, rows.origin)
        return tags
    words, table = text.loaded.split_words(rows.columns[name])
    _check_counts(tags, np.diff(words.offsets), rows.origin)
    pieces = np.diff(table.offsets)[words.ids]
    starts = offsets_from(pieces)
    ids = np.full(starts[-1], len(tags.types))
    ids[starts[:-1][pieces > 0]] = tags.ids[pieces > 0]
    return Interned(compact(ids, len(tags.types) + 1), starts[words.offsets], tags.types)


def _check_counts(tags: Interned, tokens: Array, origin: Origin) -> None:
    counts = np.diff(tags.offsets)
    for row in np.flatnonzero(counts != tokens)[:1].tolist():
        raise InputError(
            f"{origin.locate(row)}: there are {counts[row]} tags for {tokens[row]} tokens. Give "
            "one tag a token; tokenizer='word' splits text only at its spaces."
        )


class _Places:
    """Positions in some texts, end to end, that count only characters other than whitespace.

    Whether a token or a span includes the space beside it then makes no difference.
    """

    def __init__(self, texts: pa.Array) -> None:
        data, bounds = string_bytes(texts)
        own = data[bounds[0] : bounds[-1]]
        self.text = own.tobytes().decode()
        self.row_starts = offsets_from(own >> 6 != 2)[bounds - bounds[0]]
        is_space = character_table((packaged_characters().whitespace, 1))
        self._before = offsets_from(is_space[code_points(self.text)] ^ 1)
        self.of_rows = self._before[self.row_starts]

    def of(self, rows: Array, characters: Array) -> Array:
        """Return the position of a character of each of these rows."""
        places: Array = self._before[self.row_starts[rows] + characters]
        return places


def _token_places(text: Text, texts: pa.Array, places: _Places) -> tuple[Array, Array, Array]:
    """Return where each token starts and ends, and each row's offset among the tokens."""
    if isinstance(text.loaded, Pretrained):
        spans, offsets = text.loaded.character_spans(texts)
        rows = row_numbers(offsets)
        starts, ends = (np.maximum.accumulate(places.of(rows, each)) for each in spans.T)
        return starts, ends, offsets
    ids, offsets, types = text.loaded.tokenize(texts)
    bounds = offsets_from(np.diff(_Places(types).of_rows)[ids])
    for row in np.flatnonzero(bounds[offsets] != places.of_rows)[:1].tolist():
        raise InputError(
            f"The tokens of {quote(texts[row - 1].as_py())} do not spell it, so spans cannot be "
            "placed on them. Use a tokenizer that leaves out only whitespace."
        )
    return bounds[:-1], bounds[1:], offsets


def _span_tags(text: Text, texts: pa.Array, spans: pa.Array, reject: Reject) -> pa.Array:
    """Return a list of BIO tags for each text, one for each of its tokens.

    With the `word` tokenizer, `in New York` and the span (3, 11, LOC) give O, B-LOC and I-LOC. A
    row is rejected if a span is out of range, overlaps another, or starts or ends inside a token.
    """
    if is_list(texts.type):
        raise InputError("Spans count characters, so they need texts and not lists of tokens.")
    places, (table, offsets) = _Places(texts), span_table(spans)
    rows, firsts, stops = row_numbers(offsets), numbers(table["start"]), numbers(table["end"])
    is_good = np.ones(len(rows), np.bool_)

    def refuse(is_bad: Array, fault: Callable[[int], str]) -> None:
        for at in np.flatnonzero(is_bad & is_good).tolist():
            span = f"{quote(table['type'][at].as_py())} from {firsts[at]} to {stops[at]}"
            reject(int(rows[at]), f"the span {span} {fault(at)}")
        is_good[is_bad] = False

    def covered(at: int) -> str:
        start = places.row_starts[rows[at]]
        return places.text[start + firsts[at] : start + stops[at]]

    lengths = np.diff(places.row_starts)[rows]
    refuse(
        (firsts < 0) | (stops > lengths) | (firsts >= stops),
        lambda at: f"is empty or outside the text, which has {lengths[at]} characters",
    )
    quoted = table["text"].to_pylist()
    refuse(
        np.array([bool(e) and e != covered(at) for at, e in enumerate(quoted)], np.bool_),
        lambda at: f"covers {quote(covered(at))}, and not {quote(quoted[at])} as it says",
    )
    overlaps = np.zeros_like(is_good)
    overlaps[1:] = (rows[1:] == rows[:-1]) & (firsts[1:] < stops[:-1])
    refuse(overlaps, lambda at: f"overlaps the one from {firsts[at - 1]} to {stops[at - 1]}")

    starts, ends, token_offsets = _token_places(text, texts, places)
    begins, finishes = (places.of(rows, each.clip(0, lengths)) for each in (firsts, stops))
    opening, closing = ends.searchsorted(begins, "right"), starts.searchsorted(finishes)
    refuse(opening >= closing, lambda at: f"covers {quote(covered(at))}, which has no token")
    is_inside = np.zeros_like(is_good)
    is_inside[is_good] = (starts[opening[is_good]] < begins[is_good]) | (
        ends[closing[is_good] - 1] > finishes[is_good]
    )
    refuse(
        is_inside,
        lambda at: (
            f"covers {quote(covered(at))}, which starts or ends inside a token "
            "(the char tokenizer has no such places)"
        ),
    )

    kinds, _, names = intern_strings(table["type"])
    opening, closing, begun = opening[is_good], closing[is_good], 1 + 2 * kinds[is_good].astype(int)
    tags = np.zeros(len(starts), np.int64)
    tags[joined_ranges(opening, closing)] = (begun + 1).repeat(closing - opening)
    tags[opening] = begun
    spelled = [_OUTSIDE, *(f"{place}-{name}" for name in names.to_pylist() for place in "BI")]
    return list_array(strings_of(spelled).take(number_array(tags)), token_offsets)
