"""A lexicon for each namespace."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Unpack

from lexpack.errors import InputError, quote
from lexpack.options import StrPath, VocabOptions
from lexpack.runtime.progress import log
from lexpack.storage.paths import local_path, located
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.namespaces import Namespaces, patterns_of

type Documents = Iterable[Iterable[str]]


class Vocabulary(Namespaces):
    """An unchangeable mapping from each namespace, such as `tokens`, to its lexicon.

    Attributes:
        unpadded: names, or `*suffix`, of the namespaces that get no specials when they are added
            later. It is saved with the vocabulary, and changes no lexicon that is here already.
    """

    def __init__(
        self,
        lexicons: Mapping[str, Lexicon] | None = None,
        *,
        unpadded: Collection[str] | None = None,
    ) -> None:
        if not isinstance(lexicons, Namespaces):  # Those are read only when they are used.
            lexicons = dict(lexicons or {})
            for name, lexicon in lexicons.items():
                if not isinstance(name, str) or not isinstance(lexicon, Lexicon):
                    raise InputError(
                        f"Give a Lexicon for each name, not {quote(lexicon)} for {quote(name)}."
                    )
        patterns = patterns_of(lexicons) if unpadded is None else unpadded
        super().__init__(lexicons, lexicons.__getitem__, patterns)

    # Imports are inside the methods, so that opening a dataset loads neither them nor Numba.

    @staticmethod
    def from_counts(
        counts: Mapping[str, int] | Mapping[str, Mapping[str, int]],
        *,
        base: Vocabulary | None = None,
        **options: Unpack[VocabOptions],
    ) -> Vocabulary:
        """Choose tokens from `{token: count}`, or from `{namespace: {token: count}}`.

        Ties keep the mapping's order. With `base`, its ids stay and the new tokens follow them.
        """
        from lexpack.vocab.counts import choose_lexicons, given_counts

        return Vocabulary(choose_lexicons(given_counts(counts), options, base))

    @staticmethod
    def from_tokens(
        documents: Documents | Mapping[str, Documents],
        *,
        base: Vocabulary | None = None,
        **options: Unpack[VocabOptions],
    ) -> Vocabulary:
        """Count lists of tokens, or a mapping from namespace to those, and go on as `from_counts`.

        The documents are read once and not kept. For raw text, use `lexpack.build_vocab`.
        """
        from lexpack.vocab.counts import choose_lexicons, count_documents

        named = documents if isinstance(documents, Mapping) else {"tokens": documents}
        counts = {namespace: count_documents(each) for namespace, each in named.items()}
        return Vocabulary(choose_lexicons(counts, options, base))

    def extended(self, other: Vocabulary) -> Vocabulary:
        """Return this vocabulary with the tokens and namespaces that only `other` has appended.

        No id moves, counts are added, and the specials of `other` never become ordinary tokens.
        The result has the `unpadded` patterns of both.
        """
        from lexpack.vocab.counts import append

        shared = {name: append(self[name], other[name]) for name in other if name in self}
        return Vocabulary({**self, **other, **shared}, unpadded=self.unpadded + patterns_of(other))

    @staticmethod
    def load(
        path: StrPath,
        *,
        format: str | None = None,
        namespace: str = "tokens",
        pad_token: str | None = None,
        unk_token: str | None = None,
    ) -> Vocabulary:
        """Read a vocabulary file, an AllenNLP folder or archive, or a dataset or model folder.

        Every token keeps the id that the file gives it, and nothing in the file is ever run.

        Args:
            path: what to read. A file may be compressed.
            format: `lexpack`, `allennlp`, `lines`, `pickle` or `gensim`; recognised if left out.
            namespace: what to call the one lexicon of a format that has no namespaces.
            pad_token: how the file spells padding, if in no usual way.
            unk_token: the same for unknown.
        """
        from lexpack.vocab.formats.files import read

        return Vocabulary(read(located(path), format, namespace, pad_token, unk_token))

    def save(
        self, path: StrPath, format: str | None = None, *, namespace: str | None = None
    ) -> None:
        """Write every token with its id, or refuse and name a token that the format cannot hold.

        The `gensim` format is the exception. It goes with bags of words, so it has their words and
        ids: padding, unknown and the tokens that open or close rows are left out.

        Args:
            path: where to write. An earlier file stays until the new one is whole.
            format: as for `load`. If left out, `pickle` for `.pkl`, `lines` for `.txt` and
                otherwise `lexpack`, which is JSON and holds everything.
            namespace: write only this one. A format that holds only one takes `tokens` by default.
        """
        from lexpack.vocab.formats.files import write

        write(self, local_path(path), format, namespace)

    @staticmethod
    def resume(path: StrPath, make: Callable[[], Vocabulary]) -> Vocabulary:
        """Load the vocabulary at `path`; if there is none yet, call `make` and save its result.

        A restarted run so keeps the ids of its checkpoints, even if its data has changed.
        """
        if local_path(path).exists():
            log.info("Resuming with the vocabulary in %s.", path)
            return Vocabulary.load(path)
        vocab = make()
        vocab.save(path, "lexpack")
        return vocab

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name!r}: {len(lexicon):,}" for name, lexicon in self.items())
        return f"<Vocabulary {{{sizes}}}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Vocabulary, unpadded=self.unpadded), (dict(self),)
