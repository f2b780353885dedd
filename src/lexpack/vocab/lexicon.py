"""The tokens of one namespace, and their ids."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from lexpack.errors import InputError, check_whole, quote
from lexpack.runtime.buffers import Array, number_array, read_only, strings_of

if TYPE_CHECKING:
    from lexpack.runtime.interner import Interner

PAD = "<PAD>"
UNK = "<UNK>"

_IGNORED = -100


class Lexicon(Mapping[str, int]):
    """An unchangeable mapping from each token to its id. Ids run from 0 without gaps.

    Args:
        tokens: distinct tokens in id order. An Arrow array is trusted to be distinct, and becomes
            Python strings only when a token is first looked up.
        counts: how often each occurred; all 0 if left out.
        pad_id: the id of the token that fills batches.
        unk_id: the id that stands for every token outside the lexicon.
        document_counts: how many documents hold each, where that was counted.
        documents: how many documents those counts are out of.

    Attributes:
        strings: the tokens in id order, as an Arrow `large_string` array.
        counts: int64 occurrences in id order; 0 for padding and unknown.
        markers: in a dataset's lexicon, the ids that open or close every row, such as `[CLS]`.
    """

    markers: tuple[int, ...] = ()

    def __init__(
        self,
        tokens: Iterable[str] | pa.Array,
        *,
        counts: ArrayLike | None = None,
        pad_id: int | None = None,
        unk_id: int | None = None,
        document_counts: ArrayLike | None = None,
        documents: int = 0,
    ) -> None:
        if isinstance(tokens, pa.Array):
            is_large = tokens.type == pa.large_string()
            self.strings = tokens if is_large else tokens.cast(pa.large_string())
        else:
            refuse_bare_string(tokens)
            self.tokens = list(tokens)
            self.strings = checked_strings(self.tokens)
            self._ids = _numbered(self.tokens)
        self.counts = _checked_counts(counts, len(self))
        self.pad_id = self._checked_id("pad_id", pad_id)
        self.unk_id = self._checked_id("unk_id", unk_id)
        self.document_counts = (
            None if document_counts is None else _checked_counts(document_counts, len(self))
        )
        check_whole("documents", documents, 0)
        self.documents = int(documents)

    @cached_property
    def tokens(self) -> list[str]:
        """The tokens in id order. The list is shared: copy it before changing it."""
        return self.strings.to_pylist()  # type: ignore[no-any-return]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return _numbered(self.tokens)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Return the ids of a text's tokens.

        A token that is absent, or that spells the padding token, is unknown. Where there is no
        unknown id, an absent token raises `InputError`.
        """
        refuse_bare_string(tokens)
        ids, unk_id, pad_id = self._ids, self.unk_id, self.pad_id
        if unk_id is not None:
            found = (ids.get(token, unk_id) for token in tokens)
            return [unk_id if each == pad_id else each for each in found]
        try:
            return [ids[token] for token in tokens]
        except KeyError as error:
            raise InputError(
                f"{quote(error.args[0])} is not one of {quote(self.tokens)}, "
                "and this lexicon has no unknown token."
            ) from None

    def decode(self, ids: Iterable[Any]) -> list[Any]:
        """Return the token of each id, padding included. `ids` may be an array or a tensor.

        A batch gives a list for each row. -100, which marks a place without a tag, is left out.
        """
        listed = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        if listed and (isinstance(listed[0], list | tuple) or getattr(listed[0], "ndim", 0)):
            return list(map(self.decode, listed))
        if _IGNORED in listed:
            listed = [each for each in listed if each != _IGNORED]
        tokens = self.tokens
        with suppress(IndexError, TypeError):
            if min(listed, default=0) >= 0:
                return [tokens[each] for each in listed]
        wrong = (e for e in listed if not hasattr(e, "__index__") or not 0 <= e < len(tokens))
        raise InputError(f"{quote(next(wrong))} is not an id: they run from 0 to {len(self) - 1}.")

    def find(self, strings: pa.Array) -> Array:
        """Return the int64 id of each string of an Arrow array, or -1. Makes no Python strings."""
        return self.interner.find_strings(strings)

    @cached_property
    def interner(self) -> Interner:
        """The tokens as a hash table that kernels can search. It is made when first used."""
        from lexpack.runtime.interner import Interner  # Opening a dataset needs no Numba.

        return Interner.of(self.strings)

    @property
    def special_ids(self) -> list[int]:
        """The ids of padding and unknown, where it has them."""
        return [each for each in (self.pad_id, self.unk_id) if each is not None]

    def is_ordinary(self) -> Array:
        """Return a new mask of the ids that stand for text: all but padding and unknown."""
        mask = np.ones(len(self), np.bool_)
        mask[self.special_ids] = False
        return mask

    def words(self, markers: Iterable[int] = ()) -> tuple[Lexicon, Array]:
        """Leave out padding, unknown and `markers`, as a bag of words does, and number from 0.

        Returns those tokens with their counts, and the int32 new id of each old one, or -1.
        """
        kept = self.is_ordinary()
        kept[list(markers)] = False
        words = Lexicon(
            self.strings.take(number_array(np.flatnonzero(kept))),
            counts=self.counts[kept],
            document_counts=None if self.document_counts is None else self.document_counts[kept],
            documents=self.documents,
        )
        return words, np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)

    def with_document_counts(self) -> Lexicon:
        """Return the same tokens with `document_counts`, if those are known or can be counted.

        A dataset's lexicon that lacks them counts them, once, in a pass over the dataset's rows.
        """
        return self

    def attributes(self) -> dict[str, Any]:
        """Return the keywords that make this lexicon from its tokens."""
        names = ("counts", "pad_id", "unk_id", "document_counts", "documents")
        return {name: getattr(self, name) for name in names}

    def __getitem__(self, token: str) -> int:
        return self._ids[token]

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.strings)

    def __repr__(self) -> str:
        return f"<Lexicon of {len(self):,} tokens: {quote(self.strings[:13].to_pylist())}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Lexicon, **self.attributes()), (self.strings,)

    def _checked_id(self, name: str, value: int | None) -> int | None:
        if value is None:
            return None
        check_whole(name, value, 0)
        if value >= len(self):
            raise InputError(f"{name} is {value}, but there are only {len(self)} tokens.")
        return int(value)


def refuse_bare_string(tokens: object) -> None:
    """Refuse one string where several are meant: it would be read a character at a time."""
    if isinstance(tokens, str | bytes):
        raise InputError(f"Give a list of tokens, not the one string {quote(tokens)}.")


def checked_strings(tokens: Iterable[str]) -> pa.Array:
    """Copy a collection of users' tokens into Arrow, and name any that is not text."""
    try:
        return strings_of(tokens)
    except UnicodeEncodeError as error:
        raise InputError(f"The token {quote(error.object)} is not valid Unicode.") from None
    except TypeError:
        wrong = next(token for token in tokens if not isinstance(token, str))
        raise InputError(f"A token must be a string, and {quote(wrong)} is not.") from None


def _numbered(tokens: list[str]) -> dict[str, int]:
    ids = dict(zip(tokens, range(len(tokens)), strict=True))
    if len(ids) < len(tokens):
        token, times = Counter(tokens).most_common(1)[0]
        raise InputError(f"The token {quote(token)} occurs {times} times; each needs one id.")
    return ids


def _checked_counts(counts: ArrayLike | None, size: int) -> Array:
    if counts is None or size == 0:
        return read_only(np.zeros(size, np.int64))
    with suppress(ValueError):
        given = np.asarray(counts)
        if given.shape == (size,) and given.dtype.kind in "iu":
            whole = given.astype(np.int64, copy=False)
            if whole.min() >= 0:
                return read_only(whole)
    raise InputError(
        f"The counts are {quote(counts)}; give a whole number of 0 or more for each of the "
        f"{size:,} tokens."
    )
