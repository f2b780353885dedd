"""From labels as written to classes and their ids. Each rule runs once for each distinct label."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile

from lexpack.encoding.fields import Label, Target
from lexpack.errors import InputError, option, quote
from lexpack.runtime.progress import log
from lexpack.schema import LABEL_SEPARATORS
from lexpack.sources.labels import whole_number
from lexpack.sources.profile import MANY_ROWS
from lexpack.sources.reading import ambiguous
from lexpack.sources.source import ClassList, Sighting
from lexpack.vocab.lexicon import Lexicon

_INDEX = re.compile(r"-?[0-9]{1,30}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)")


def number_labels(
    sightings: Sequence[Sighting],
    field: Target,
    classes: ClassList | None = None,
    *,
    given: Lexicon | None = None,
    extend: bool = False,
    earlier: Sequence[str] = (),
    added: Iterable[str] = (),
) -> tuple[Lexicon, list[int]]:
    """Return the lexicon of classes, and the id in it of each sighting.

    A `given` lexicon keeps its ids, and gains classes only with `extend`. The `earlier` classes
    keep their ids too, unless the data has none of them.
    """
    known = [*(classes.names if classes else ()), *(given or ())]
    names = _merge_case(_cleaned(sightings, known), sightings, known, field.case)
    if isinstance(field, Label) and not field.compound:
        _refuse_several(names, sightings, known, classes)
    if classes is not None:
        names = _class_names(names, sightings, classes)
    # Reversed, so that each class keeps its first sighting.
    first = dict(zip(reversed(names), reversed(sightings), strict=True))
    trained = {name for name, seen in zip(names, sightings, strict=True) if seen.in_train}
    order = classes.names if classes else _ordered(first, trained)
    if given is not None and not extend:
        return given, _given_ids(names, first, given)

    kept = () if first.keys().isdisjoint(earlier) else earlier
    tokens = dict.fromkeys([*(given or kept), *order, *added])
    ids = {name: index for index, name in enumerate(tokens)}
    counts = [*(given.counts.tolist() if given else ()), *[0] * len(ids)][: len(ids)]
    for name, seen in zip(names, sightings, strict=True):
        counts[ids[name]] += seen.count
    if trained and (untrained := [name for name in order if name in first and name not in trained]):
        log.warning(
            "No training row has the label %s, first seen at %s.",
            ", ".join(map(quote, untrained[:5])) + ", ..." * (len(untrained) > 5),
            first[untrained[0]].place,
        )
    pad_id, unk_id = (given.pad_id, given.unk_id) if given else (None, None)
    lexicon = Lexicon(ids, counts=counts, pad_id=pad_id, unk_id=unk_id)
    return lexicon, [ids[name] for name in names]


def _cleaned(sightings: Sequence[Sighting], known: Collection[str]) -> list[str]:
    """Trim each label, and undo a spreadsheet's `1.0` where all are whole numbers.

    Numbers that all name `known` classes get those classes' own spelling.
    """
    names = [seen.written.strip() for seen in sightings]
    if "" in names:
        raise InputError(f"{sightings[names.index('')].place}: a label is empty. Fill it in.")
    wholes = list(takewhile(bool, map(whole_number, names)))
    if len(wholes) < len(names) or set(known).issuperset(names):
        return names
    spellings = {whole_number(name): name for name in known}
    if spellings.keys() >= set(wholes):
        return [spellings[whole] for whole in wholes]
    return wholes


def _merge_case(
    names: list[str], sightings: Sequence[Sighting], known: Collection[str], case: str | None
) -> list[str]:
    if case == "keep":
        return names
    listed = set(known)
    spellings = {name.casefold(): name for name in reversed([*known, *names])}
    merged = [name if name in listed else spellings[name.casefold()] for name in names]
    for name, other, seen in zip(names, merged, sightings, strict=True):
        if name != other and case is None:
            raise InputError(
                f"{seen.place}: the labels {quote(name)} and {quote(other)} differ only by letter "
                f"case. Set {option('label_case')} to merge if they are one class, or to keep."
            )
    return merged


def _refuse_several(
    names: list[str],
    sightings: Sequence[Sighting],
    known: Collection[str],
    classes: ClassList | None,
) -> None:
    listed = set(known)
    alone = listed.union(names, map(str, _positions(classes) if classes else ()))
    for name, seen in zip(names, sightings, strict=True):
        parts = [part.strip() for part in LABEL_SEPARATORS.split(name)]
        if len(parts) > 1 and name not in listed and alone.issuperset(parts):
            raise InputError(
                f"{seen.place}: {quote(name)} looks like several labels, since its parts are "
                f"labels too. Use {option('multi_label')}, or give the field as "
                "Label(compound=True) if it is a class of its own."
            )


def first_class_of(sightings: Sequence[Sighting], classes: ClassList) -> int | None:
    """Return the label that stands for a class list's first name, or None if labels are names."""
    if classes.first is not None:
        return classes.first
    names, count = _cleaned(sightings, classes.names), len(classes.names)
    numbered = [pair for pair in zip(names, sightings, strict=True) if _INDEX.fullmatch(pair[0])]
    if not numbered or set(classes.names).issuperset(names):
        return None
    # A label such as `4,27` is refused later. Its parts must not be overlooked here.
    parts = (part.strip() for name in names for part in LABEL_SEPARATORS.split(name))
    found = set(map(int, filter(_INDEX.fullmatch, parts)))
    fitting = [first for first in (0, 1) if first <= min(found) and max(found) < first + count]
    if classes.first_before in fitting:
        return classes.first_before
    if fitting == [1] and len(found) == count:
        return 1
    if fitting == [1]:
        name, seen = max(numbered, key=lambda pair: int(pair[0]))
        problem = f"{_beyond(name, seen, classes)} They may also be numbered from 1."
        raise ambiguous(problem, [{"first_class": 1}])
    if fitting == [0, 1] and sum(each.count for each in sightings) >= MANY_ROWS:
        raise ambiguous(
            f"No label is 0 or {count}, so the {count} classes in {classes.path} could be numbered "
            "from 0 or from 1.",
            [{"first_class": first} for first in fitting],
        )
    # Either a few rows fit both ways, or no way fits. Then the likelier one words the error.
    return 0 if 0 in found or fitting or len(found) <= count else 1


def _positions(classes: ClassList) -> range:
    return range(classes.first or 0, (classes.first or 0) + len(classes.names))


def _beyond(name: str, seen: Sighting, classes: ClassList) -> str:
    positions = _positions(classes)
    return (
        f"{seen.place}: the label {quote(name)} is not one of the {len(positions)} classes in "
        f"{classes.path}, which are numbered {positions[0]} to {positions[-1]}. "
        "Correct the label or the list."
    )


def _class_names(names: list[str], sightings: Sequence[Sighting], classes: ClassList) -> list[str]:
    """Replace labels that index the class list by its names."""
    listed = set(classes.names)
    if listed.issuperset(names):
        return names
    positions = _positions(classes)
    # Where some classes are named by numbers, labels must be all names or all indexes.
    is_ambiguous = any(map(_INDEX.fullmatch, listed))
    resolved = []
    for name, seen in zip(names, sightings, strict=True):
        if name in listed and not is_ambiguous:
            resolved.append(name)
        elif _INDEX.fullmatch(name) and int(name) in positions:
            resolved.append(classes.names[int(name) - positions.start])
        elif name not in listed:
            raise InputError(_beyond(name, seen, classes))
    if len(resolved) < len(names):
        raise InputError(
            f"Some labels are names in {classes.path} and others are positions in it, and numbers "
            "could be either. Write every label in one way."
        )
    return resolved


def _ordered(names: Collection[str], trained: Collection[str]) -> list[str]:
    counting = list(map(str, range(len(names))))
    if set(counting) == set(names):
        return counting
    are_numbers = all(map(_NUMBER.fullmatch, names))
    return sorted(
        names,
        key=lambda name: (name not in trained, float(name) if are_numbers else math.inf, name),
    )


def _given_ids(names: list[str], first: Mapping[str, Sighting], given: Lexicon) -> list[int]:
    for name in names:
        if name not in given:
            raise InputError(
                f"{first[name].place}: the label {quote(name)} is not among the vocabulary's, "
                f"{quote(given.tokens)}. Correct it, or add it with {option('extend')}."
            )
    return [given[name] for name in names]
