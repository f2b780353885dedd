"""The word of each id, in the shape that gensim's models expect."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from lexpack.bow.bags import MAX_DIM
from lexpack.bow.matrix import Matrix
from lexpack.errors import InputError, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.vocab.lexicon import Lexicon, refuse_bare_string
from lexpack.vocab.vocabulary import Vocabulary

# What gensim writes for an id that has no word.
_GAP = "---"
_MAX_GAPS = 10**7


class Words(Mapping[int, str]):
    """A corpus's `id2word`: a distinct word for each id from 0, or else the id in decimal.

    It has what gensim's models use of a `Dictionary`, and cannot be changed. Its statistics are
    those of `lexicon` if that has document counts. Otherwise they describe this corpus, and cost
    one pass over it when first used.
    """

    def __init__(self, rows: Matrix, dim: int, lexicon: Lexicon | None) -> None:
        self._rows, self._dim = rows, dim
        self._tokens = None if lexicon is None else lexicon.tokens
        self.num_docs = len(rows)
        if lexicon is not None and lexicon.document_counts is not None:
            self._statistics = lexicon.document_counts, lexicon.counts
            self.num_docs = lexicon.documents

    def __len__(self) -> int:
        return self._dim

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._dim))

    def __getitem__(self, id: int) -> str:
        if not isinstance(id, int | np.integer) or not 0 <= id < self._dim:
            raise KeyError(id)
        return str(id) if self._tokens is None else self._tokens[id]

    def __repr__(self) -> str:
        return f"<{self._dim:,} words>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave the corpus behind: gensim pickles this object with each model that it saves."""
        names = ("_dim", "_tokens", "_statistics", "num_docs")
        return {name: getattr(self, name) for name in names}

    def doc2bow(
        self, document: Iterable[str], allow_update: bool = False, return_missing: bool = False
    ) -> Any:
        """Count a list of tokens as `(id, count)` pairs in id order, leaving out unknown ones.

        Tokens are taken as they are; `Dataset.bow` tokenizes raw text. With `return_missing`, the
        count of each unknown token is returned too.
        """
        if allow_update:
            raise InputError(
                "These words cannot be changed. To add documents, use "
                "lexpack.build(texts, vocab=data.vocab, extend=True)."
            )
        counts, ids = Counter(_tokens(document)), self.token2id
        pairs = sorted((ids[word], count) for word, count in counts.items() if word in ids)
        if not return_missing:
            return pairs
        return pairs, {word: counts[word] for word in sorted(counts) if word not in ids}

    def doc2idx(self, document: Iterable[str], unknown_word_index: int = -1) -> list[int]:
        """Return the id of each token of a list, in order."""
        return [self.token2id.get(word, unknown_word_index) for word in _tokens(document)]

    def save_as_text(self, path: StrPath) -> None:
        """Write these ids and document counts for gensim's `Dictionary.load_from_text`."""
        held = self._statistics[0]
        words = Lexicon(self.values(), document_counts=held, documents=self.num_docs)
        Vocabulary({"tokens": words}).save(path, "gensim")

    @property
    def id2token(self) -> Words:
        return self

    @cached_property
    def token2id(self) -> dict[str, int]:
        return {word: id for id, word in self.items()}

    @cached_property
    def dfs(self) -> dict[int, int]:
        """How many documents hold each id that occurs."""
        return self._where_used(self._statistics[0])

    @cached_property
    def cfs(self) -> dict[int, float]:
        """The total weight of each id that occurs."""
        return self._where_used(self._statistics[1])

    @property
    def num_nnz(self) -> int:
        return int(self._statistics[0].sum())

    @property
    def num_pos(self) -> Any:
        return self._statistics[1].sum().item()

    @cached_property
    def _statistics(self) -> tuple[Array, Array]:
        documents = np.zeros(self._dim, np.int64)
        totals = np.zeros(self._dim, np.promote_types(self._rows.dtype, np.int64))
        for block in self._rows:
            np.add.at(documents, block.ids, 1)
            np.add.at(totals, block.ids, block.weights.astype(totals.dtype))
        return documents, totals

    def _where_used(self, values: Array) -> dict[int, Any]:
        used = np.flatnonzero(self._statistics[0])
        return dict(zip(used.tolist(), values[used].tolist(), strict=True))


def without_counts(lexicon: Lexicon) -> Lexicon:
    """Return the words alone, so that a corpus with them reports its own statistics."""
    return Lexicon(lexicon.strings)


def lexicon_of(words: Any) -> Lexicon:
    """Take words in id order, or a mapping of id to word or of word to id."""
    if isinstance(words, Lexicon):
        if words.special_ids:
            raise InputError(
                "This lexicon has padding or unknown tokens, so its ids are not those of bow(). "
                "Give bow().id2word for those ids, or the lexicon's .tokens for its own."
            )
        return without_counts(words)
    if isinstance(words, str | bytes | set | frozenset) or not isinstance(words, Iterable):
        raise InputError(f"The words are {quote(words)}; give a list, or a mapping of id to word.")
    listed = _in_id_order(words) if isinstance(words, Mapping) else words
    return Lexicon(distinct([_text(word) for word in listed]))


def distinct(words: list[str]) -> list[str]:
    """Add `#` and its id to each word that repeats an earlier one, so that no two ids merge."""
    taken = set(words)
    if len(taken) == len(words):
        return words
    unique: dict[str, None] = {}
    renamed = []
    for id, word in enumerate(words):
        if word in unique:
            while word in taken:
                word += f"#{id}"
            taken.add(word)
            renamed.append(word)
        unique[word] = None
    log.warning("Words that repeat an earlier one had their id added: %s.", quote(renamed))
    return list(unique)


def _in_id_order(words: Mapping[Any, Any]) -> list[Any]:
    by_id: dict[int, Any] = {}
    for key, value in words.items():
        id, word = (value, key) if isinstance(key, str | bytes) else (key, value)
        if not isinstance(id, Integral) or not 0 <= int(id) < min(len(words) + _MAX_GAPS, MAX_DIM):
            raise InputError(
                f"The word {quote(word)} has the id {quote(id)}, among {len(words)} words; "
                "number them from 0."
            )
        if by_id.setdefault(int(id), word) != word:
            raise InputError(f"{quote(by_id[int(id)])} and {quote(word)} both have the id {id}.")
    return [by_id.get(id, _GAP) for id in range(max(by_id, default=-1) + 1)]


def _tokens(document: Iterable[str]) -> list[str]:
    refuse_bare_string(document)
    return [word if isinstance(word, str) else _text(word) for word in document]


def _text(word: object) -> str:
    try:
        # gensim's UciCorpus holds its words as bytes.
        return (word if isinstance(word, bytes) else str.encode(word)).decode()  # type: ignore[arg-type]
    except TypeError, UnicodeError:
        raise InputError(f"The word {quote(word)} is not text; give each as a str.") from None
