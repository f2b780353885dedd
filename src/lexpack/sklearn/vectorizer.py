"""TF-IDF matrices from lexpack's tokenizers."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.utils.validation import check_is_fitted

from lexpack.bow.bags import Bags
from lexpack.bow.ngrams import NgramVocabulary, without_types
from lexpack.encoding.fields import Text
from lexpack.encoding.interned import Interned
from lexpack.encoding.pretrained import Pretrained
from lexpack.errors import InputError, check_choice, check_whole, quote
from lexpack.runtime.buffers import Array, strings_of
from lexpack.runtime.progress import log
from lexpack.sklearn.texts import taking_texts, texts_of


class TextVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns Chinese or English texts into a sparse TF-IDF matrix.

    Given the same tokens, the matrix and its columns equal those of scikit-learn's
    `TfidfVectorizer`, and the parameters that they share mean the same.

    Args:
        tokenizer: `basic`, `char`, `word`, `jieba`, `hf:NAME_OR_PATH`, or a function.
        lowercase: whether to lower-case the tokens.
        ngrams: 2 gives 1- and 2-grams. A pair such as `(2, 3)` gives the shortest and the longest.
        min_df: the least rows that a term must be in: a whole number, or a share as a float.
        max_df: the most rows that it may be in.
        max_features: keep this many of the most frequent terms.
        stop_words: tokens to remove before n-grams are formed, or `"english"`.
        binary: count a term once a row.
        norm: `"l2"`, `"l1"` or None.
        use_idf: multiply by the inverse document frequency.
        smooth_idf: as if one more row had every term.
        sublinear_tf: use 1 + log(count).
        dtype: the matrix's floating-point type.
    """

    def __init__(
        self,
        tokenizer: Any = "basic",
        lowercase: bool = True,
        ngrams: int | tuple[int, int] = 1,
        *,
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        stop_words: Collection[str] | None = None,
        binary: bool = False,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        dtype: Any = np.float64,
    ) -> None:
        self.tokenizer = tokenizer
        self.lowercase = lowercase
        self.ngrams = ngrams
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.stop_words = stop_words
        self.binary = binary
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf
        self.dtype = dtype

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the terms and their inverse document frequencies."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the terms, and return the matrix [texts, terms]."""
        shortest, longest = (
            self.ngrams if isinstance(self.ngrams, tuple | list) else (1, self.ngrams)
        )
        check_whole("ngrams", shortest, 1)
        check_whole("ngrams", longest, shortest)
        self._tokenizer = Text(tokenizer=self.tokenizer, lowercase=self.lowercase or None).loaded
        self._check_stop_words()
        terms, counts = NgramVocabulary.of(self._tokens(X), range(shortest, longest + 1))
        matrix = self._matrix(counts, len(terms))
        if not (is_kept := self._kept(matrix)).all():
            terms, matrix = replace(terms, grams=terms.grams[is_kept]), matrix[:, is_kept]
        options = {name: getattr(self, name) for name in TfidfTransformer().get_params()}
        self._terms, self.transformer_ = terms, TfidfTransformer(**options).fit(matrix)
        self.__dict__.pop("vocabulary_", None)
        return self.transformer_.transform(matrix, copy=False)

    def transform(self, X: Any) -> Any:
        """Return the matrix [texts, terms]. Unknown terms are left out."""
        check_is_fitted(self)
        matrix = self._matrix(self._terms.count(self._tokens(X)), len(self._terms))
        return self.transformer_.transform(matrix, copy=False) if matrix.shape[0] else matrix

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return each column's term. The tokens of an n-gram are joined by spaces."""
        check_is_fitted(self)
        return np.array(self._terms.names().to_pylist(), object)

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each term."""
        return {name: column for column, name in enumerate(self.get_feature_names_out())}

    @property
    def idf_(self) -> Array:
        """The inverse document frequency of each column."""
        check_is_fitted(self)
        return self.transformer_.idf_  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        return taking_texts(super().__sklearn_tags__())

    def _check_stop_words(self) -> None:
        if isinstance(self.stop_words, str):
            check_choice("stop_words, if not a list,", self.stop_words, ["english"])
        elif words := sorted(self.stop_words if self.stop_words is not None else ()):
            tokens = set(self._all_tokens(words).types.to_pylist())
            if idle := [word for word in words if word not in tokens]:
                log.warning(
                    "The stop words %s are not tokens, so they remove nothing.", quote(idle)
                )

    def _all_tokens(self, X: Any) -> Interned:
        tokenizer, texts = self._tokenizer, texts_of(X)
        if isinstance(tokenizer, Pretrained):
            return Interned(*tokenizer.encode(texts), tokenizer.lexicon.strings)
        return tokenizer.normalise(tokenizer.tokenize(texts))

    def _tokens(self, X: Any) -> Interned:
        rows = self._all_tokens(X)
        if self.stop_words is None:
            return rows
        words = ENGLISH_STOP_WORDS if isinstance(self.stop_words, str) else self.stop_words
        return without_types(rows, strings_of(set(words)))

    def _matrix(self, counts: Bags, terms: int) -> Any:
        matrix = sparse.csr_matrix(counts.to_csr(terms, self.dtype))
        if self.binary:
            matrix.data.fill(1)
        return matrix

    def _kept(self, matrix: Any) -> Array:
        """Return which terms pass the limits. Ties are broken as scikit-learn breaks them."""
        least, most = (
            _rows(name, getattr(self, name), matrix.shape[0]) for name in ("min_df", "max_df")
        )
        is_kept = np.ones(matrix.shape[1], np.bool_)
        if least > 1 or most < matrix.shape[0]:
            rows = np.bincount(matrix.indices, minlength=matrix.shape[1])
            is_kept = (least <= rows) & (rows <= most)
        if self.max_features is not None:
            check_whole("max_features", self.max_features, 1)
            kept = np.flatnonzero(is_kept)
            totals = np.asarray(matrix.sum(axis=0)).ravel()[kept]
            is_kept[kept[(-totals).argsort()[self.max_features :]]] = False
        if not is_kept.any():
            raise InputError("No term is left. Check the texts, min_df, max_df and stop_words.")
        return is_kept


def _rows(name: str, limit: Any, rows: int) -> float:
    """Return a limit as a number of rows."""
    if isinstance(limit, Integral):
        check_whole(name, limit, 0)
        return int(limit)
    if not isinstance(limit, float | np.floating) or not 0 <= limit <= 1:
        raise InputError(f"{name} is {quote(limit)}; give a whole number, or a share from 0 to 1.")
    return float(limit) * rows
