"""A lexicon for each namespace."""

from collections.abc import Iterator, Mapping
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.vocab.lexicon import Lexicon


class Vocabulary(Mapping[str, Lexicon]):
    """An unchangeable mapping from each namespace, such as `tokens` or `labels`, to its lexicon."""

    def __init__(self, lexicons: Mapping[str, Lexicon] | None = None) -> None:
        self._lexicons = dict(lexicons or {})
        self._namespaces = tuple(self._lexicons)
        for namespace, lexicon in self._lexicons.items():
            if not isinstance(namespace, str) or not isinstance(lexicon, Lexicon):
                raise InputError(
                    f"A vocabulary maps names to lexicons, not {quote(namespace)} to {quote(lexicon)}."
                )

    def __getitem__(self, namespace: str) -> Lexicon:
        return self._lexicons[namespace]

    def __contains__(self, namespace: object) -> bool:
        return namespace in self._namespaces

    def __iter__(self) -> Iterator[str]:
        return iter(self._namespaces)

    def __len__(self) -> int:
        return len(self._namespaces)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name!r}: {len(lexicon):,}" for name, lexicon in self.items())
        return f"<Vocabulary {{{sizes}}}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (dict(self),)
