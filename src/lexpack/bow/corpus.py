"""`BowCorpus`: documents as `(id, weight)` pairs, a sparse matrix or a dense one."""

from __future__ import annotations  # `inspect.signature` would look for names that are not loaded.

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from lexpack.bow.bags import MAX_DIM, TASK_ENTRIES, Bags
from lexpack.bow.documents import as_counts, blocks_of, empty_rows, is_matrix, token_ids
from lexpack.bow.matrix import KIND, Matrix, store
from lexpack.bow.tokens import OrderedRows, TokenLists
from lexpack.bow.words import Words, lexicon_of, without_counts
from lexpack.errors import InputError, check_whole, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.progress import log
from lexpack.runtime.threads import in_parallel
from lexpack.storage.drafts import publishing
from lexpack.storage.manifest import Stored
from lexpack.storage.paths import Location, local_path
from lexpack.vocab.lexicon import Lexicon

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Document = list[tuple[int, Any]]
type Several = slice | Sequence[int] | Array
type WordsLike = Mapping[Any, Any] | Iterable[str]


class BowCorpus(Sequence[Document]):
    """A read-only sequence of documents, each a list of `(id, weight)`: gensim's corpus protocol.

    Get one from `Corpus.bow`, `Dataset.bow`, `read_bow`, or `create`, `load` and `from_documents`
    here. Within a document ids are distinct and no weight is zero. A stored corpus is mapped; any
    other keeps 64 MB in memory and the rest in a temporary file. What you read is your own copy.

    Attributes:
        dim: the width of the matrix. Every id is below it.
    """

    def __init__(
        self,
        rows: Matrix,
        dim: int,
        lexicon: Lexicon | None = None,
        ordered: OrderedRows | None = None,
    ) -> None:
        self.matrix, self.dim, self._lexicon, self._ordered = rows, dim, lexicon, ordered

    @classmethod
    def from_documents(
        cls, documents: Any, *, dim: int | None = None, id2word: WordsLike | None = None
    ) -> BowCorpus:
        """Take any iterable of documents, or a SciPy or NumPy matrix, without storing it.

        A generator is read once. Weights keep their exact values; those of a repeated id are added.

        Args:
            documents: lists of `(id, weight)`, or a matrix with a row for each document.
            dim: the width. By default that of the words or the matrix, else the highest id + 1.
            id2word: words in id order, or a mapping of id to word such as gensim's `Dictionary`.
                By default those that `documents` carries, if any.
        """
        lexicon = _lexicon_carried_by(documents) if id2word is None else lexicon_of(id2word)
        if dim is None:
            dim = _width_of(documents) if lexicon is None else len(lexicon)
        if dim is not None:
            check_whole("dim", dim, 0)
            if dim > MAX_DIM:
                raise InputError(f"dim is {dim}, and lexpack holds up to {MAX_DIM} columns.")
            if lexicon is not None and len(lexicon) != dim:
                raise InputError(f"dim is {dim}, but there are {len(lexicon)} words, one a column.")
        if isinstance(documents, BowCorpus):
            documents.verify()  # A copy's new checksums must not vouch for damaged rows.
            if dim == documents.dim and id2word is None:
                return documents
            documents = documents.matrix
        rows = Matrix.of(blocks_of(documents, dim))
        if dim is None:
            dim = max((int(block.ids.max(initial=-1)) for block in rows), default=-1) + 1
        return cls(rows, int(dim), lexicon)

    @classmethod
    def from_ids(
        cls,
        blocks: Iterable[Ragged],
        lexicon: Lexicon,
        markers: Iterable[int] = (),
        *,
        extended: bool = False,
    ) -> BowCorpus:
        """Count rows of token ids as `Corpus.bow` does, without padding, unknown and `markers`.

        The other tokens are numbered from 0 in the order of `lexicon`, whether or not they occur.
        The blocks are kept, not copied, for `token_lists`. If these rows `extended` the lexicon,
        `id2word` has its statistics, which include the earlier documents.
        """
        words, new_ids = lexicon.words(markers)
        if extended and words.document_counts is None:
            log.warning(
                "The vocabulary that these rows extended had no document counts, so id2word "
                "describes only these rows. Extend a dataset's vocabulary, or make it with "
                "--min-docs 1 (min_docs=1 in Python)."
            )
        ordered = OrderedRows(list(blocks), new_ids)

        def count(part: Ragged) -> Bags:
            return Bags.counted(new_ids.take(part.values), part.offsets)

        rows = Matrix.of(in_parallel(count, ordered.parts()))
        return cls(rows, len(words), words if extended else without_counts(words), ordered)

    @classmethod
    def create(
        cls,
        path: StrPath,
        documents: Any,
        *,
        dim: int | None = None,
        shard_size: int = 4096,
        dense: bool = False,
        overwrite: bool = False,
        id2word: WordsLike | None = None,
    ) -> BowCorpus:
        """Store documents in the folder `path`, whole or not at all, and open them.

        `documents`, `dim` and `id2word` are as in `from_documents`. Each shard but the last has
        `shard_size` rows, kept sparse unless `dense`; reading is the same either way.
        """
        check_whole("shard_size", shard_size, 1)
        with publishing(local_path(path), KIND, overwrite=overwrite) as draft:
            given = cls.from_documents(documents, dim=dim, id2word=id2word)
            rows = store(
                draft, given.matrix, given.dim, given.lexicon, int(shard_size), bool(dense)
            )
        return cls(rows, rows.dim)

    @classmethod
    def load(cls, path: StrPath) -> BowCorpus:
        """Open a stored matrix without reading its rows."""
        rows = Matrix.open(Stored.open(local_path(path), KIND))
        return cls(rows, rows.dim)

    def __len__(self) -> int:
        return len(self.matrix)

    def __iter__(self) -> Iterator[Document]:
        for block in self.matrix:
            yield from block.pairs(self.dtype)

    @overload
    def __getitem__(self, rows: int) -> Document: ...
    @overload
    def __getitem__(self, rows: Several) -> list[Document]: ...
    def __getitem__(self, rows: int | Several) -> Document | list[Document]:
        documents = list(self._take(rows).pairs(self.dtype))
        return documents[0] if _is_one(rows) else documents

    def __repr__(self) -> str:
        place = f" at {self.path}" if self.path else ""
        return f"<BowCorpus of {len(self):,} documents and {self.dim:,} words{place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return BowCorpus, (self.matrix, self.dim, self._lexicon, self._ordered)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of documents, and of words."""
        return len(self), self.dim

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the weights: int64 for whole numbers, else float32 or float64 as given."""
        return self.matrix.dtype

    @property
    def path(self) -> Location | None:
        """The folder of a stored matrix."""
        return stored.root if (stored := self.matrix.shards.stored) else None

    @cached_property
    def lexicon(self) -> Lexicon | None:
        """The id of each word, or None where the columns have no words."""
        return self.matrix.lexicon() if self.path else self._lexicon

    @cached_property
    def id2word(self) -> Words:
        """The word of each id, for gensim's `id2word=` and `dictionary=`."""
        return Words(self.matrix, self.dim, self.lexicon)

    def sparse(self, rows: int | Several | None = None) -> csr_array[Any, tuple[int, int]]:
        """Return the chosen documents, or all, as a CSR array with sorted indices.

        It always has two dimensions, as scikit-learn expects: an integer gives one row.
        """
        block = Bags.join(list(self.matrix)) if rows is None else self._take(rows)
        matrix = block.to_csr(self.dim, self.dtype)
        matrix.sort_indices()
        return matrix

    def dense(self, rows: int | Several | None = None) -> Array:
        """Return the chosen documents, or all, as an array. An integer gives shape `(dim,)`."""
        positions = self._positions(slice(None) if rows is None else rows)
        matrix = self.matrix.take_dense(positions, self.dim)
        return matrix[0] if _is_one(rows) else matrix

    def blocks(self) -> Iterator[Bags]:
        """Yield all documents in order, as flat `ids`, `weights` and `offsets`. These are views."""
        return iter(self.matrix)

    def token_lists(self, *, round_weights: bool = False) -> TokenLists:
        """Return each document as a list of words, for any number of loops, as `Word2Vec` needs.

        A corpus from `Corpus.bow` or `Dataset.bow` gives the words in the order of the text, less
        the unknown ones. Any other has no order to give, and repeats each word by its count.
        """
        words = self.id2word.values()
        if self._ordered is not None:
            return TokenLists(self._ordered.word_ids, words, len(self))
        ready = as_counts(self.matrix, "token lists", round_weights)
        return TokenLists(partial(token_ids, self.matrix, ready, TASK_ENTRIES), words, len(self))

    def empty_rows(self, *, round_weights: bool = False) -> Array:
        """Return the positions of the documents without words, as `write` would find them."""
        return empty_rows(self.matrix, round_weights)

    def write(
        self,
        path: StrPath,
        format: str | None = None,
        *,
        round_weights: bool = False,
        replace_spaces: str | None = None,
        vocab: StrPath | None = None,
        empty_documents: str | None = None,
    ) -> None:
        """Write a `uci`, `low` or `mm` file, and the words beside it, replacing both.

        The name gives the format unless `format` does, and asks for compression with .gz, .bz2, .xz
        or .zst. What the format cannot hold is refused, and then no file has changed.

        Args:
            path: the file to write.
            format: `"uci"`, `"low"` (GibbsLDA++) or `"mm"` (Matrix Market).
            round_weights: round each weight to the nearest whole number, as `uci` and `low` need.
            replace_spaces: what to write for the white space in a word that cannot be held.
            vocab: a further file for the words. The name `wordmap.txt` gives GibbsLDA++'s layout.
            empty_documents: `"skip"` leaves out the documents at `empty_rows`, and `"keep"` writes
                them. By default they are kept, but stop a `low` file: GibbsLDA++ refuses them.
        """
        from lexpack.bow.writer import export  # Reading rows needs no Numba.

        self.verify()
        export(
            self.matrix,
            self.dim,
            self.lexicon,
            local_path(path),
            format,
            round_weights=round_weights,
            replace_spaces=replace_spaces,
            vocab=None if vocab is None else local_path(vocab),
            empty_documents=empty_documents,
        )

    def reshard(self, rows: int) -> BowCorpus:
        """Regroup a stored matrix into shards of `rows` rows, and return this corpus.

        The old shards stay until the new are in place, so a crash leaves one whole version, and
        whoever has the old one open goes on reading it.
        """
        check_whole("rows", rows, 1)
        if self.path is None:
            raise InputError("This corpus has no shards. Store it with BowCorpus.create first.")
        with publishing(self.path, KIND, overwrite=True) as draft:
            # Opened under the lock, so that what was stored since we loaded is not undone.
            stored = Stored.open(self.path, KIND)
            stored.verify()
            now = Matrix.open(stored)
            new = store(draft, now, now.dim, now.lexicon(), int(rows), now.is_dense)
        self.__dict__ = vars(BowCorpus(new, new.dim))
        return self

    def verify(self) -> None:
        """Check a stored matrix against its checksums, raising `DamagedError` if it has changed."""
        if stored := self.matrix.shards.stored:
            stored.verify()

    def _take(self, rows: int | Several) -> Bags:
        return self.matrix.take(self._positions(rows))

    def _positions(self, rows: int | Several) -> Array:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        chosen = np.asarray(rows)
        if chosen.dtype == bool and chosen.shape == (len(self),):
            return np.flatnonzero(chosen)
        is_whole = chosen.dtype.kind in "iu" or type(rows) is int or not chosen.size
        if chosen.ndim > 1 or isinstance(rows, tuple) or not is_whole:
            raise TypeError(f"Choose rows by integer, slice, list or mask, not by {quote(rows)}.")
        chosen = chosen.reshape(-1)
        outside = chosen[(chosen < -len(self)) | (chosen >= len(self))]
        if len(outside):
            raise IndexError(f"There is no document {outside[0]} in a corpus of {len(self)}.")
        return chosen.astype(np.int64) % max(len(self), 1)


def _is_one(rows: Any) -> bool:
    return rows is not None and not isinstance(rows, slice) and np.ndim(rows) == 0


def _lexicon_carried_by(documents: Any) -> Lexicon | None:
    if isinstance(documents, BowCorpus):
        return documents.lexicon
    for name in ("id2word", "dictionary"):
        words = getattr(documents, name, None)
        if isinstance(words, Mapping) and words:
            return lexicon_of(words)
    return None


def _width_of(documents: Any) -> int | None:
    if is_matrix(documents):
        return int(documents.shape[-1])
    return getattr(documents, "num_terms", None)
