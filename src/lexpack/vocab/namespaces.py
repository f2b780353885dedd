"""Lexicons by name, and the patterns that say which names are unpadded."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set

from lexpack.errors import InputError, quote
from lexpack.vocab.lexicon import Lexicon

UNPADDED = ("*tags", "*labels")


class Namespaces(Mapping[str, Lexicon]):
    """The lexicon of each name, which `make` gives when it is first used.

    Attributes:
        unpadded: names, or `*suffix`, of the namespaces that get no specials when they are added.
    """

    def __init__(
        self, names: Iterable[str], make: Callable[[str], Lexicon], unpadded: object = None
    ) -> None:
        self._names, self._make = tuple(names), make
        self._made: dict[str, Lexicon] = {}
        self.unpadded = checked_patterns(unpadded)

    def __getitem__(self, namespace: str) -> Lexicon:
        if namespace not in self._made and namespace in self._names:
            self._made.setdefault(namespace, self._make(namespace))
        return self._made[namespace]

    def __contains__(self, namespace: object) -> bool:
        return namespace in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def namespaces_of(lexicons: Mapping[str, Lexicon], unpadded: object = None) -> Namespaces:
    """Wrap lexicons that are made already."""
    return Namespaces(lexicons, lexicons.__getitem__, unpadded)


def patterns_of(lexicons: Mapping[str, Lexicon]) -> tuple[str, ...]:
    """Return the patterns that some lexicons came with. A plain mapping has the default ones."""
    return lexicons.unpadded if isinstance(lexicons, Namespaces) else UNPADDED


def checked_patterns(patterns: object) -> tuple[str, ...]:
    """Return distinct patterns in a fixed order. None stands for `UNPADDED`."""
    if patterns is None:
        return UNPADDED
    if not isinstance(patterns, list | tuple | Set) or not all(type(p) is str for p in patterns):
        raise InputError(f"unpadded is {quote(patterns)}; give a list such as {list(UNPADDED)}.")
    return UNPADDED if set(patterns) == set(UNPADDED) else tuple(sorted(set(patterns)))


def matches(namespace: str, patterns: Collection[str]) -> bool:
    """Tell whether one of `patterns`, each a name or `*suffix`, takes in `namespace`."""
    return any(
        namespace.endswith(pattern[1:]) if pattern.startswith("*") else namespace == pattern
        for pattern in patterns
    )
