"""Which pieces of a text decided a model's answer."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lexpack.encoding.tokenizers import Tokenizer
from lexpack.runtime.buffers import Array, string_bytes, strings_of
from lexpack.runtime.folding import fold

type Span = tuple[int, int]

_MOST_TRIALS = 64
_REACH = 1000  # How many bytes may lie between two tokens.
_MARK = re.compile("^(##|▁|g\N{COMBINING DOT ABOVE})".encode())
_BASIC = Tokenizer("basic")


class Explanation(list[tuple[str, float]]):
    """`(piece of the text, contribution)` pairs, from most for the label to most against it.

    Attributes:
        label: the label that is explained.
        spans: where each piece starts and ends in the text, or in a pair that a space joins.
        intercept: the part of the score that no piece accounts for.
        score: `intercept` plus all contributions. For the default model it is the label's logit,
            and for the others its log odds.
    """

    label: Any
    spans: list[Span]
    intercept: float
    score: float


def explanation_of(
    text: str, label: Any, spans: Sequence[Span], amounts: Sequence[float], score: float
) -> Explanation:
    """Sort the pieces. Neighbours that come from one character, as in `½`, become one piece."""
    pieces: list[tuple[int, int, float]] = []
    for (start, end), amount in zip(spans, amounts, strict=True):
        if pieces and (start < pieces[-1][1] or start == end):
            start, before, earlier = pieces.pop()
            end, amount = max(end, before), amount + earlier
        pieces.append((start, end, amount))
    pieces.sort(key=lambda piece: -piece[2])
    result = Explanation((text[start:end], amount) for start, end, amount in pieces)
    result.label, result.spans = label, [(start, end) for start, end, _ in pieces]
    result.score, result.intercept = score, score - sum(amounts)
    return result


def token_spans(text: str, tokens: Iterable[bytes]) -> list[Span]:
    """Find folded tokens, in order, in a text. One that it lacks gets an empty span."""
    folded, bounds = fold(string_bytes(strings_of(text)))
    content, places, cursor = folded.tobytes(), [], 0
    for token in tokens:
        # A subword may carry a mark of its place in the word, which is not in the text.
        for spelling in (token, _MARK.sub(b"", token)):
            if (found := content.find(spelling, cursor, cursor + len(spelling) + _REACH)) >= 0:
                places.append((found, cursor := found + len(spelling)))
                break
        else:
            places.append((cursor, cursor))
    starts, ends = np.array(places, np.int64).reshape(-1, 2).T
    firsts, lasts = bounds.searchsorted(starts, "right") - 1, bounds.searchsorted(ends)
    return list(zip(np.minimum(firsts, lasts).tolist(), lasts.tolist(), strict=True))


def by_removal(
    parts: Sequence[str], label: Any, log_odds: Callable[[list[list[str]]], Array]
) -> Explanation:
    """Explain any model by how far the log odds fall without each word, or run of words.

    `parts` is one text, or the two of a pair. Spans count as if a space joined those.
    """
    words = [_word_spans(part) for part in parts]
    step = max(-(-sum(map(len, words)) // _MOST_TRIALS), 1)
    spans, trials, base = [], [list(parts)], 0
    for side, (part, own) in enumerate(zip(parts, words, strict=True)):
        for at in range(0, len(own), step):
            start, end = own[at][0], own[at : at + step][-1][1]
            spans.append((base + start, base + end))
            trials.append([*parts[:side], part[:start] + part[end:], *parts[side + 1 :]])
        base += len(part) + 1
    whole, *without = log_odds(trials).tolist()
    return explanation_of(" ".join(parts), label, spans, [whole - each for each in without], whole)


def _word_spans(text: str) -> list[Span]:
    folded = fold(string_bytes(strings_of([text])))
    starts, ends, (_, count) = _BASIC.splitter.spans(folded)
    content = folded.values.tobytes()
    return token_spans(text, (content[a:b] for a, b in zip(starts[:count], ends, strict=False)))
