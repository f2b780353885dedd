"""Choosing a lexicon from counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, numbers, read_only, string_bytes, strings_of
from lexpack.runtime.jit import kernel
from lexpack.runtime.spans import gather
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.rules import Rules

_BUCKETS = 1024
# Marks count as letters, since Thai vowels are marks. U+FE0F only gives an emoji its colour.
_LETTER = r"\pL|\p{Mc}|[^\P{Mn}\x{FE0F}]"
_DIGIT = r"\pN"


@dataclass(frozen=True)
class Counts:
    """The counts that one lexicon is chosen from.

    Attributes:
        tokens: a `large_string` array of distinct tokens, in order of first appearance.
        counts: int64 occurrences of each. A token with none was seen only in uncounted rows.
        document_counts: int64 rows that hold each, where a rule needs them.
        documents: how many rows were counted.
    """

    tokens: pa.Array
    counts: Array
    document_counts: Array | None = None
    documents: int = 0


def select(counts: Counts, rules: Rules, base: Lexicon | None = None) -> tuple[Lexicon, Array]:
    """Return a lexicon, and the uint32 id in it of each of `counts.tokens`.

    Tokens are filtered, ordered by descending count with ties by first appearance, and limited to
    `max_size`; additions follow. One that is left out, or equals a special token, is unknown.

    With `base`, the tokens that the rules choose and `base` lacks are appended to it. It keeps its
    ids and its specials, and its counts are added to the new ones.
    """
    before, after = _specials(rules, base)
    pad_id, unk_id = before.pad_id, before.unk_id
    reserved = {e.strings[at].as_py() for e in (before, after) for at in e.special_ids}
    spelled = _among(counts.tokens, reserved)
    order = _chosen(counts, rules, spelled)
    added = strings_of(token for token in _additions(rules) if token not in reserved)

    if base is not None:
        order = order[base.find(_take(counts.tokens, order)) < 0]
        added = _take(added, np.flatnonzero(base.find(added) < 0))
    counted = _take(counts.tokens, order)
    if len(added):
        added = _take(added, np.flatnonzero(Lexicon(counted).find(added) < 0))
    strings = pa.concat_arrays([before.strings, counted, added, after.strings])
    if len(after):
        unk_id, pad_id = len(strings) - 2, len(strings) - 1

    ids = np.full(len(counts.tokens), unk_id or 0, np.uint32)
    ids[order] = np.arange(len(before), len(before) + len(order), dtype=np.uint32)
    # Counted tokens may also be in the base, or among the additions.
    for first_id, listed in ((0, base), (len(before) + len(order), Lexicon(added))):
        if listed:
            places = listed.find(counts.tokens)
            if unk_id is not None:
                places[spelled] = -1
            ids[places >= 0] = first_id + places[places >= 0]

    return _with_counts(
        Lexicon(strings, pad_id=pad_id, unk_id=unk_id), ids, counts, rules, base
    ), ids


def _with_counts(
    lexicon: Lexicon, ids: Array, counts: Counts, rules: Rules, base: Lexicon | None
) -> Lexicon:
    """Give a new lexicon the counts of its tokens, added to those of `base`."""

    def placed(new: Array, old: Array) -> Array:
        totals = np.zeros(len(lexicon), np.int64)
        totals[ids] = new
        if lexicon.unk_id is not None:
            totals[lexicon.unk_id] = 0
        totals[: len(old)] += old
        return read_only(totals)

    old = Lexicon((), document_counts=()) if base is None else base
    lexicon.counts = placed(counts.counts, old.counts)
    if rules.needs_document_counts and counts.document_counts is not None:
        old = old.with_document_counts()
        if old.document_counts is not None:
            lexicon.document_counts = placed(counts.document_counts, old.document_counts)
            lexicon.documents = counts.documents + old.documents
    return lexicon


def _specials(rules: Rules, base: Lexicon | None) -> tuple[Lexicon, Lexicon]:
    """Return what comes before the chosen tokens, and what comes after them."""
    nothing = Lexicon(())
    if base is not None:
        if rules.padded != (base.unk_id is not None):
            held, needed = ("no", "one") if rules.padded else ("an", "none")
            raise InputError(
                f"{base!r} has {held} unknown token, so it cannot be extended as a namespace that "
                f"has {needed}. The unpadded option says which namespaces have none."
            )
        return base, nothing
    if not rules.padded:
        return nothing, nothing
    if rules.specials == "first":
        return Lexicon([rules.pad_token, rules.unk_token], pad_id=0, unk_id=1), nothing
    return nothing, Lexicon([rules.unk_token, rules.pad_token], unk_id=0, pad_id=1)


def _among(strings: pa.Array, words: Iterable[str]) -> Array:
    """Tell which strings are among some distinct words."""
    wanted, (data, offsets) = Lexicon(strings_of(words)), string_bytes(strings)
    # Length and first byte rule out nearly every string, so a plain build compiles no look-up.
    is_among = np.isin(_signatures(strings), _signatures(wanted.strings), kind="table")
    if len(at := np.flatnonzero(is_among)):
        is_among[at] = wanted.interner.find(data, offsets[at], offsets[at + 1]) >= 0
    return is_among


def _signatures(strings: pa.Array) -> Array:
    data, offsets = string_bytes(strings)
    lengths = np.diff(offsets).astype(np.uint16)
    firsts = data.take(offsets[:-1], mode="clip") if len(data) else 0
    signatures: Array = lengths << 8 | np.asarray(firsts, np.uint16) * (lengths > 0)
    return signatures


def _chosen(counts: Counts, rules: Rules, spelled: Array) -> Array:
    """Return the positions of the counted tokens to keep, in id order."""
    if not rules.padded:
        return _descending(counts.counts, np.ones(len(counts.tokens), bool))

    among = partial(_among, counts.tokens)
    occurs = (counts.counts > 0) & ~spelled
    allowed, frequent, scores = occurs.copy(), counts.counts >= rules.min_count, counts.counts
    if rules.needs_document_counts:
        if counts.document_counts is None:
            raise InputError(
                "min_docs, max_doc_fraction and rank_by need the documents, not only their counts."
            )
        frequent &= counts.document_counts >= rules.min_docs
        allowed &= counts.document_counts <= int(rules.max_doc_fraction * counts.documents)
        if rules.rank_by == "documents":
            scores = counts.document_counts
    if rules.stop_words:
        allowed &= ~among(rules.stop_words)
    allowed &= _passes_spelling_rules(counts.tokens, rules)
    if rules.pretrained_words is not None and rules.pretrained_mode == "restrict":
        allowed &= among(rules.pretrained_words)
    elif rules.pretrained_words:
        frequent |= among(rules.pretrained_words)
    allowed &= frequent
    if not rules.keep_tokens:
        return _descending(scores, allowed)[: rules.max_size]
    kept = occurs & among(rules.keep_tokens)
    room = None if rules.max_size is None else max(rules.max_size - int(kept.sum()), 0)
    kept[_descending(scores, allowed & ~kept)[:room]] = True
    return _descending(scores, kept)


def _passes_spelling_rules(tokens: pa.Array, rules: Rules) -> Array:
    """Tell which tokens the rules about punctuation, digits and length keep."""
    passes = np.ones(len(tokens), bool)
    if not (rules.drop_punctuation or rules.drop_digits or rules.min_token_length > 1):
        return passes
    import pyarrow.compute as pc

    has_letter, has_digit = (
        numbers(pc.match_substring_regex(tokens, pattern).cast(pa.uint8())).view(bool)
        for pattern in (_LETTER, _DIGIT)
    )
    if rules.drop_punctuation:
        passes &= has_letter | has_digit
    if rules.drop_digits:
        passes &= has_letter | ~has_digit
    if rules.min_token_length > 1:  # The default keeps the empty token too.
        passes &= numbers(pc.utf8_length(tokens)) >= rules.min_token_length
    return passes


def _descending(scores: Array, allowed: Array) -> Array:
    """Sort the allowed positions by descending score, keeping ties in order."""
    order = np.empty(np.count_nonzero(allowed), np.intp)
    cursors = np.zeros(_BUCKETS, np.int64)
    _bucket_sort(read_only(scores.astype(np.int64, copy=False)), allowed, cursors, order)
    frequent = order[: cursors[-1]]
    frequent[:] = frequent[np.argsort(-scores[frequent], kind="stable")]
    return order


@kernel
def _bucket_sort(scores: Array, allowed: Array, cursors: Array, order: Array) -> None:
    """Sort positions by descending score: [1, 3, 1] gives [1, 0, 2].

    The few high scores share the last bucket. They come first, and the caller sorts them.
    """
    last = np.uint64(len(cursors) - 1)
    for place in range(len(scores)):
        cursors[min(np.uint64(scores[place]), last)] += allowed[place]
    start = 0
    for bucket in range(len(cursors) - 1, -1, -1):
        start, cursors[bucket] = start + cursors[bucket], start
    for place in range(len(scores)):
        if allowed[place]:
            score = min(np.uint64(scores[place]), last)
            order[np.uint64(cursors[score])] = place
            cursors[score] += 1


def _additions(rules: Rules) -> dict[str, None]:
    added = None if rules.add_pretrained < 0 else rules.add_pretrained
    leading = (rules.pretrained_words or ())[:added]
    passing = compress(leading, _passes_spelling_rules(strings_of(leading), rules))
    stopped = set(rules.stop_words)
    return dict.fromkeys([*rules.add_tokens, *(word for word in passing if word not in stopped)])


def _take(strings: pa.Array, places: Array) -> pa.Array:
    """Gather strings, as `Array.take` would after importing `pyarrow.compute`."""
    data, offsets = string_bytes(strings)
    return gather(data, offsets.take(places), offsets[1:].take(places))
