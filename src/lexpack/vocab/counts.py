"""Vocabularies from counts and tokens that are already Python objects."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lexpack.errors import InputError, check_whole, quote
from lexpack.options import VocabOptions
from lexpack.runtime.buffers import Array, strings_of
from lexpack.vocab.lexicon import Lexicon, checked_strings
from lexpack.vocab.namespaces import Namespaces, namespaces_of, patterns_of
from lexpack.vocab.rules import Rules, check_options, rules_for
from lexpack.vocab.selection import Counts, select

_NOTHING = Counts(strings_of(()), np.zeros(0, np.int64), np.zeros(0, np.int64))
_TOKENS_AT_ONCE = 2**16


def given_counts(counts: Mapping[str, Any]) -> dict[str, Counts]:
    """Check `{token: count}` or `{namespace: {token: count}}`."""
    if not isinstance(counts, Mapping):
        raise InputError(f"The counts are {quote(counts)}; give a mapping from token to count.")
    is_named = all(isinstance(each, Mapping) for each in counts.values())
    named = counts if is_named else {"tokens": counts}
    return {name: Counts(checked_strings(each), _whole(each)) for name, each in named.items()}


def _whole(counts: Mapping[str, Any]) -> Array:
    values = list(counts.values())
    if not set(map(type, values)) <= {int} or min(values, default=0) < 0:
        for token, count in counts.items():
            check_whole(f"The count of {quote(token)}", count, 0)
    if max(values, default=0) >= 2**62:
        raise InputError(f"The count of {quote(max(counts, key=counts.__getitem__))} is too large.")
    return np.array(values, np.int64)


def count_documents(documents: Iterable[Iterable[str]]) -> Counts:
    """Count tokens, and the documents that hold each, in one pass."""
    totals: Counter[str] = Counter()
    holders: Counter[str] = Counter()
    # A call of `Counter.update` costs as much as counting a short document, so they are joined.
    tokens: list[str] = []
    distinct: list[str] = []
    size = 0
    for document in documents:
        start, size = len(tokens), size + 1
        try:
            if isinstance(document, str):
                raise TypeError
            tokens += document
            distinct += set(tokens[start:])
        except TypeError as error:
            raise InputError(
                f"Document {size} is {quote(document)}, not a list of tokens. "
                "For raw text, use lexpack.build_vocab."
            ) from error
        if len(tokens) >= _TOKENS_AT_ONCE:
            totals.update(tokens)
            holders.update(distinct)
            tokens, distinct = [], []
    totals.update(tokens)
    holders.update(distinct)
    return Counts(
        checked_strings(totals),
        np.fromiter(totals.values(), np.int64),
        np.fromiter(map(holders.get, totals), np.int64),
        size,
    )


def choose_lexicons(
    counts: Mapping[str, Counts], options: VocabOptions, base: Mapping[str, Lexicon] | None
) -> Namespaces:
    """Select a lexicon for each namespace that has counts or is named by `add_tokens`."""
    additions = options.get("add_tokens")
    changing = dict.fromkeys([*counts, *(additions if isinstance(additions, Mapping) else ())])
    changing = changing or {"tokens": None}
    check_options(options, changing)
    base = {} if base is None else base
    lexicons, inherits = dict(base), options.get("unpadded") is None
    if inherits:
        options = {**options, "unpadded": patterns_of(base)}
    for namespace in changing:
        earlier = base.get(namespace)
        padded = earlier.unk_id is not None if earlier is not None and inherits else None
        rules = rules_for(namespace, options, padded=padded)
        lexicons[namespace] = _select(counts.get(namespace, _NOTHING), rules, earlier)
    return namespaces_of(lexicons, options["unpadded"])


def append(base: Lexicon, other: Lexicon) -> Lexicon:
    """Return `base`, followed by the ordinary tokens that only `other` has, in their order."""
    other, ordinary = other.with_document_counts(), other.is_ordinary()
    tokens = tuple(token for token, is_kept in zip(other, ordinary, strict=True) if is_kept)
    held = None if other.document_counts is None else other.document_counts[ordinary]
    counts = Counts(strings_of(tokens), other.counts[ordinary], held, other.documents)
    # First the tokens, in the order of `other`; then their counts, which would have reordered them.
    padded = other.unk_id is not None
    grown = _select(_NOTHING, Rules(padded, add_tokens=tokens), base)
    return _select(counts, Rules(padded), grown)


def _select(counts: Counts, rules: Rules, base: Lexicon | None) -> Lexicon:
    """Keep any document counts that are at hand, whether or not a rule asks for them."""
    if counts.document_counts is not None:
        rules = replace(rules, keeps_document_counts=True)
    return select(counts, rules, base)[0]
