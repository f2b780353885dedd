"""Finding the likeliest tokens of words, by Viterbi's method over a trie of the vocabulary.

A step in the trie must wait for the one before it. So all the positions of a window take turns, one
step each, and the processor overlaps their look-ups.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import first_positions
from lexpack.encoding.subwords.gaps import GONE
from lexpack.runtime.buffers import Array, code_points, pooled, string_bytes
from lexpack.runtime.interner import Interner
from lexpack.runtime.jit import inline, kernel, prefetch
from lexpack.runtime.perfect import perfect_hash, slot_of

MARK = ord("▁")
"""Begins every word, and stands nowhere else."""

_UNKNOWN_PENALTY = 10.0
_BITS = 21  # Of a code point, and of a node.
MOST_NODES = 2**_BITS - 2
_UNKNOWN, _ROOT = MOST_NODES, MOST_NODES + 1
_WINDOW = 256
_SCORED = np.dtype([("packed", np.int64), ("score", np.float64)], align=True)


class Trie(NamedTuple):
    """A vocabulary, read backwards. Each of its tokens, and each ending of one, is a node.

    Attributes:
        pilots: those of a perfect hash of the edges.
        edges: each packs a parent, a character and their child, and has the `score` of that child.
            The score is minus infinity for a node that is no token.
        ids: the id of each node that is a token.
        longest: the characters of the longest token.
    """

    pilots: Array
    edges: Array
    ids: Array
    longest: int
    unk_id: int
    unk_score: float


def trie_of(tokens: pa.Array, scores: Array, unk_id: int) -> Trie:
    """Index tokens with their log probabilities. Of equal tokens, the last counts."""
    data, bounds = string_bytes(tokens)
    firsts = np.flatnonzero(data >> 6 != 2)
    codes = code_points(data.tobytes().decode())
    owners = np.searchsorted(bounds, firsts, "right") - 1
    # An ending begins at each character of each token, and equal ones are one node.
    nodes = Interner(len(tokens)).add(data, firsts, bounds[owners + 1])
    is_last, is_whole = np.diff(owners, append=-1) != 0, firsts == bounds[owners]
    parents, new = np.where(is_last, _ROOT, np.roll(nodes, -1)), first_positions(nodes)
    keys = parents[new].astype(np.int64) << _BITS | codes[new]
    pilots, size, slots = perfect_hash(keys)
    edges, ids = np.full(size, np.array((-1, -np.inf), _SCORED)), np.zeros(len(new), np.int32)
    crosses_words = (~is_last & (np.roll(codes, -1) == MARK))[new]
    edges["packed"][slots] = np.where(crosses_words, -1, keys << _BITS | np.arange(len(new)))
    edges["score"][slots[nodes[is_whole]]] = scores[owners[is_whole]]
    ids[nodes[is_whole]] = owners[is_whole]
    longest = int(np.bincount(owners).max(initial=1))
    return Trie(pilots, edges, ids, longest, unk_id, float(scores.min()) - _UNKNOWN_PENALTY)


def segmented(codes: Array, trie: Trie) -> Array:
    """Segment words that lie end to end. A token's id is at its start, and `GONE` elsewhere."""
    best, choices = pooled(len(codes), np.float64), pooled(len(codes), np.int64)
    work, matches = np.empty((4, _WINDOW), np.int64), np.empty((trie.longest + 1, _WINDOW), _SCORED)
    _find_best(codes, trie, work, matches, best, choices)
    ids = pooled(len(codes), np.int32)
    ids.fill(GONE)
    _trace_back(codes, trie, choices, ids)
    return ids


@inline
def _match(codes: Any, base: int, size: int, trie: Any, work: Any, matches: Any) -> None:
    """List the tokens that end with each character of a window, from the shortest up.

    A match packs its length and its node. A character that is no token matches as an unknown one.
    """
    counts, places, keys, slots = work[0], work[1], work[2], work[3]
    for place in range(size):
        counts[place], places[place], keys[place] = 0, place, _ROOT
    length = 1
    while size:
        for each in range(size):
            # The text begins with a mark, and no token goes on past one.
            code = codes[np.uint64(max(base + places[each] + 1 - length, 0))]
            key = keys[each] = keys[each] << _BITS | code
            slot = slots[each] = slot_of(key, trie.pilots, len(trie.edges))
            prefetch(trie.edges, slot)
        kept = np.uint64(0)
        for each in range(size):
            at, edge = np.uint64(places[each]), trie.edges[np.uint64(slots[each])]
            is_child, node = edge.packed >> _BITS == keys[each], edge.packed & _ROOT
            match = matches[np.uint64(counts[at]), at]
            match.packed, match.score = length << _BITS | node, edge.score
            counts[at] += is_child & (edge.score > -np.inf)
            places[kept], keys[kept] = at, node
            kept += np.uint64(is_child)
        if length == 1:
            for each in range(size):
                if not counts[each]:
                    match, counts[each] = matches[0, each], 1
                    match.packed, match.score = 1 << _BITS | _UNKNOWN, trie.unk_score
        size, length = np.int64(kept), length + 1  # type: ignore[assignment]


@kernel
def _find_best(
    codes: Array, trie: Any, work: Array, matches: Array, best: Array, choices: Array
) -> None:
    """Write the best score of a word before each character, and the best token to end with it.

    With the scores -1 for `▁`, -2 for `a` and -2.5 for `▁a`, the `a` of `▁a` gets `▁a`. Of equal
    scores, the longest token wins.
    """
    top = 0.0
    for base in range(0, len(codes), _WINDOW):
        size = min(_WINDOW, len(codes) - base)
        _match(codes, base, size, trie, work, matches)
        for place in range(size):
            last = base + place
            best[np.uint64(last)] = top * (codes[np.uint64(last)] != MARK)
            top, choice = -np.inf, 0
            for rank in range(work[0, place]):
                match = matches[rank, place]
                score = best[np.uint64(last + 1 - (match.packed >> _BITS))] + match.score
                choice = max(choice, match.packed * (score >= top))
                top = max(top, score)
            choices[np.uint64(last)] = choice


@kernel
def _trace_back(codes: Array, trie: Any, choices: Array, ids: Array) -> None:
    """Follow `choices` from the end. Two unknown characters in one word give one id."""
    end = len(codes)
    while end:
        start, node = end - (choices[end - 1] >> _BITS), choices[end - 1] & _ROOT
        token = ids[start] = trie.unk_id if node == _UNKNOWN else trie.ids[node]
        if token == trie.unk_id and end < len(ids) and ids[end] == token and codes[end] != MARK:
            ids[end] = GONE
        end = start
