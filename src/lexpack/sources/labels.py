"""Labels as they are written: class lists, and the check that a column holds classes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import filterfalse
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.schema import LABEL_SEPARATORS
from lexpack.sources import names
from lexpack.sources.chunks import TextFile
from lexpack.sources.profile import MANY_ROWS, NUMBERS, Profile
from lexpack.sources.reading import Reading, ambiguous
from lexpack.sources.source import ClassList, Sighting
from lexpack.sources.values import FLAGS, SPELLED_LIST, labels_in
from lexpack.storage.paths import Location

_MANY_CLASSES = 1000
_WHOLE = re.compile(r"([+-]?[0-9]{1,30})(?:\.0+)?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# How NumPy's savetxt and spreadsheets can write a number.
_EXPONENT = re.compile(r"[+-]?[0-9](\.[0-9]+)?[eE][+-][0-9]{2}")
# How a Chinese keyboard can type one.
_FULL_WIDTH = str.maketrans("０１２３４５６７８９－", "0123456789-")


def whole_number(name: str) -> str:
    """Return `1` for `1.0`, `1e+00` or `１`, and nothing for a label that is no whole number."""
    name = name.translate(_FULL_WIDTH)
    match = _WHOLE.fullmatch(f"{Decimal(name):f}" if _EXPONENT.fullmatch(name) else name)
    return match[1] if match else ""


def label_type(labels: Collection[str]) -> str:
    """Return `integer` or `boolean` if every label is plainly one, and otherwise `string`."""
    if all(map(_INTEGER.fullmatch, labels)):
        return "integer"
    is_boolean = all(each.casefold() in ("true", "false") for each in labels)
    return "boolean" if is_boolean and len(set(labels)) <= 2 else "string"


def typed_labels(labels: Sequence[str], kind: str) -> list[Any]:
    """Return labels as values of a `label_type`, unless one of them is not of that type."""
    if kind == "string" or label_type(labels) != kind:
        return list(labels)
    return [int(each) if kind == "integer" else each.casefold() == "true" for each in labels]


def hardly_recur(counts: Mapping[str, int]) -> bool:
    rows = sum(counts.values())
    return rows >= MANY_ROWS and 4 * len(counts) > 3 * rows


def first_score(labels: Collection[str]) -> str | None:
    """Return the first label with a fraction, if the labels are numbers."""
    words = filterfalse(names.NUMBER.fullmatch, labels)
    if not all(names.folded(word) in names.MISSING for word in words):
        return None
    numbers = filter(names.NUMBER.fullmatch, labels)
    return next((label for label in numbers if not float(label).is_integer()), None)


def are_plain_numbers(labels: Collection[str]) -> bool:
    """Tell whether labels are numbers apart from missing ones. A code such as `007` is a word."""
    is_code = (len(e) > 1 and e[0] == "0" and e.isdecimal() for e in labels)
    return Profile(list(labels)).is_numeric and not any(is_code)


def hot_width(cells: Sequence[object]) -> int:
    """Return the length of lists that have a 0 or 1 for each class, or 0 for other cells.

    A list of labels has none twice, so only `[0, 1]` and `[1, 0]` could be either.
    """
    widths = []
    for items in (labels_in(cell) for cell in cells if cell is not None):
        if not all(item.strip().casefold() in FLAGS for item in items):
            return 0
        widths.append(len(items))
    width = sorted(widths)[len(widths) // 2] if widths else 0
    return width if width > 2 or (width == 2 and 10 * widths.count(2) >= 9 * len(widths)) else 0


@dataclass(frozen=True)
class LabelCheck:
    """Checks all the distinct labels of one field against the reading.

    Attributes:
        column: the keywords that name the labels' column, and so ask for it.
        is_asked: the column was asked for, or a model was trained on it.
        is_stated: the layout itself marks the labels, so a few short ones need not recur.
        is_single: a row has one label.
        header: the column's name, if it is in a row that was guessed to be a header.
        listed: the names in the class list, which are classes whatever they look like.
    """

    column: Reading
    is_asked: bool
    is_stated: bool
    is_single: bool
    header: str | None
    listed: Collection[str]

    def __call__(self, sightings: Sequence[Sighting]) -> None:
        seen = {each.written.strip(): each for each in reversed(sightings)}
        seen = {label: seen[label] for label in reversed(seen) if label not in self.listed}
        rows = sum(each.count for each in sightings)
        are_numbers = are_plain_numbers(seen)
        for label, each in seen.items():
            if self.is_single and SPELLED_LIST.fullmatch(label):
                problem = f"{each.place}: {quote(label)} is a list of labels, unlike those above."
                raise ambiguous(problem, [{"multi_label": True}])
            if are_numbers and names.folded(label) in names.MISSING:
                raise InputError(
                    f"{each.place}: {quote(label)} marks a missing value, as the other labels are "
                    "numbers. Remove such rows or, if it is a class, give it another name."
                )
            if label == self.header:
                raise ambiguous(
                    f"{each.place}: the label {quote(label)} is also in the first row, which was "
                    "taken for a header. It may be data, or this may be a header again.",
                    [{"header": False}, {"header": True}],
                )
            if (
                names.folded(label) in names.PLAIN_LABEL
                and 20 * each.count < rows
                and not self.is_asked
            ):
                self._refuse(each.place, f"{quote(label)} seems to be part of another header")
        if not self.is_asked and seen:
            self._check_classes(seen, rows)

    def _check_classes(self, seen: Mapping[str, Sighting], rows: int) -> None:
        counts = {label: each.count for label, each in seen.items()}
        untrained = {label: count for label, count in counts.items() if not seen[label].in_train}
        words = [label for label in seen if not NUMBERS.fullmatch(label) and seen[label].in_train]
        if (score := first_score(seen)) and (rows >= MANY_ROWS or not self.is_stated):
            self.refuse_scores(seen[score].place, score)
        is_unlikely = len(seen) > _MANY_CLASSES or Profile(list(seen)[:50]).is_prose
        if self.is_single and (is_unlikely or not self.is_stated) and not self.listed:
            for part in (counts, untrained if 2 * len(untrained) > len(counts) else {}):
                if hardly_recur(part):
                    self.refuse_unique(seen[next(iter(part))].place, part)
        if words and len(words) < len(seen) and 100 * sum(map(counts.__getitem__, words)) < rows:
            self._refuse(seen[words[0]].place, f"{quote(words[0])} is a word among numbers")

    def refuse_scores(self, place: str, score: str) -> None:
        self._refuse(place, f"labels such as {quote(score)} seem to be scores and not classes")

    def refuse_unique(self, place: str, counts: Mapping[str, int]) -> None:
        first = next(iter(counts))
        are_lists = 2 * sum(bool(LABEL_SEPARATORS.search(e)) for e in counts) > len(counts)
        advice = f" (for several labels a row, give {option('multi_label')})" * are_lists
        self._refuse(
            place,
            f"labels such as {quote(first)} hardly recur, so they do not look like classes{advice}",
        )

    def _refuse(self, place: str, problem: str) -> None:
        raise ambiguous(
            f"{place}: {problem}. If each value of this column is a class, ask for it by name.",
            [self.column, {"label": False}],
        )


def read_classes(path: Location, encoding: str) -> ClassList:
    """Read one class name a line."""
    lines = re.split("[\r\n]", TextFile(path, encoding).text())
    listed = [name.strip() for name in lines if name.strip()]
    if not listed:
        raise InputError(f"{path} names no classes. Write one a line, or remove the file.")
    if len(set(listed)) < len(listed):
        twice = next(name for at, name in enumerate(listed) if name in listed[:at])
        raise InputError(f"{path} names the class {quote(twice)} twice. Write each class once.")
    for form in (r"(\d{1,9})[\s,:].+", r".+[\s,:](\d{1,9})"):
        ids = [int(found[1]) for name in listed if (found := re.fullmatch(form, name))]
        if ids != sorted(ids) and sorted(ids) == list(range(min(ids), min(ids) + len(listed))):
            raise InputError(
                f"{path} gives each class a number, in another order than that of its lines. "
                "Write only the names, one a line, in the order of their numbers."
            )
    return ClassList(tuple(listed), path)
