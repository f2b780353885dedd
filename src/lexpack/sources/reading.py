"""The reading of a source, and how each part of it is chosen.

A reading is a dict of the keywords in `ReadOptions`. Options fix parts of it. For each other part
the candidates are listed, and those that fit the data are kept. With exactly one left, the build
goes on. Otherwise it stops, and prints each candidate as flags to paste.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lexpack.errors import InputError, quote
from lexpack.options import as_flags

type Reading = Mapping[str, Any]

COLUMN_OPTIONS = ("text", "pair", "label", "tags", "split_column")
_MOST_SHOWN = 12


class Replay(NamedTuple):
    """How a model's training data was read, and the labels that it had."""

    reading: Reading
    labels: Sequence[str]


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is looked at.

    Attributes:
        given: the options that the user gave for it. They always hold.
        earlier: the reading of the source's first table, or of a model's training data. It holds
            wherever this table fits it.
        asked: the names and dotted paths of the columns that were asked for.
        names: the column names to expect, folded. A row of them is a header.
        labels: the labels to expect. A row with one of them is data.
    """

    given: Reading = field(default_factory=dict)
    earlier: Reading = field(default_factory=dict)
    asked: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()


def narrowed[T](candidates: Iterable[T], *tests: Callable[[T], object]) -> list[T]:
    """Apply tests from the surest down. Each keeps the candidates that pass it, if any does."""
    kept = list(candidates)
    for test in tests:
        if len(kept) > 1:
            kept = list(filter(test, kept)) or kept
    return kept


def ambiguous(problem: str, candidates: Iterable[Reading]) -> InputError:
    """Return the error that states a problem, then each way out of it on a line of its own."""
    ways = list({as_flags(each): each for each in candidates if each}.items())[:_MOST_SHOWN]
    if not ways:
        return InputError(problem)
    keywords = ", ".join(f"{name}={quote(value)}" for name, value in ways[0][1].items())
    which = "one of these lines" if len(ways) > 1 else "this line"
    lines = "".join(f"\n  {flags}" for flags, _ in ways)
    return InputError(f"{problem} Add {which} to the command (in Python, as {keywords}):{lines}")


def for_table(reading: Reading, split: str, name: str | None = None) -> dict[str, Any]:
    """Return a reading as it applies to one file. Mappings are by `SPLIT` or `SPLIT/NAME`."""
    chosen = {
        key: value.get(f"{split}/{name}", value.get(split)) if isinstance(value, Mapping) else value
        for key, value in reading.items()
    }
    return {key: value for key, value in chosen.items() if value is not None}


def combined(readings: Iterable[tuple[str, str, Reading]]) -> dict[str, Any]:
    """Join the readings of files, given with their splits and names, the reverse of `for_table`."""
    values: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for split, name, reading in readings:
        for key, value in reading.items():
            values[key][split][name] = value
    whole = {}
    for key, splits in values.items():
        by_part: dict[str, Any] = {}
        for split, files in splits.items():
            named = {f"{split}/{name}": value for name, value in files.items()}
            by_part |= {split: next(iter(files.values()))} if _are_equal(files) else named
        whole[key] = next(iter(by_part.values())) if _are_equal(by_part) else by_part
    return whole


def _are_equal(values: Mapping[str, Any]) -> bool:
    return len(set(map(repr, values.values()))) == 1  # Plain equality takes 0 for False.
