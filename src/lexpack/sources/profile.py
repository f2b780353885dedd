"""What some cells of a column say about it. Layouts, headers and columns are all judged by this."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

from lexpack.sources import names
from lexpack.sources.values import is_sequence

MANY_ROWS = 20
"""With fewer rows than this, labels that do not recur prove nothing."""

NUMBERS = re.compile(rf"{names.NUMBER.pattern}([,; ]\s*\d+\s*)*")
# Thai, Lao, Burmese, Khmer and the scripts of East Asia put no spaces between words.
_SPACED_SCRIPTS = re.compile("[^\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\U0003ffff]+")


@dataclass(frozen=True, eq=False)
class Profile:
    """The first cells of a column. Each measure is taken when it is first needed."""

    cells: Sequence[Any]

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self.cells))

    @cached_property
    def filled(self) -> list[str]:
        """The cells that hold something, as strings."""
        spelled: Iterable[str] = self.cells
        if self.types != {str}:
            present = (each for each in self.cells if each is not None and each == each)
            spelled = (" ".join(map(str, e)) if is_sequence(e) else str(e) for e in present)
        return list(filter(None, map(str.strip, spelled)))

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.filled)

    @property
    def variety(self) -> float:
        """The number of distinct cells, as a share of all."""
        return len(self.counts) / max(len(self.filled), 1)

    @property
    def lone_share(self) -> float:
        """The share of cells that occur only once."""
        return sum(count == 1 for count in self.counts.values()) / max(len(self.filled), 1)

    @cached_property
    def length(self) -> float:
        return sum(map(len, self.filled)) / max(len(self.filled), 1)

    @cached_property
    def words(self) -> float:
        """The mean number of words. Three characters of a script without spaces add one."""
        cells = self.filled[:50]
        text = " ".join(cell[:100] for cell in cells)
        return (len(text.split()) + len(_SPACED_SCRIPTS.sub("", text)) / 3) / max(len(cells), 1)

    @property
    def is_prose(self) -> bool:
        return self.words > 2.6 and not self.is_numeric and not self.has_span_tags

    @property
    def is_phrase(self) -> bool:
        return self.words > 1.7

    @cached_property
    def is_numeric(self) -> bool:
        words = filterfalse(NUMBERS.fullmatch, self.filled)
        are_missing = all(names.folded(word) in names.MISSING for word in words)
        return are_missing and any(map(NUMBERS.fullmatch, self.filled))

    @property
    def is_row_number(self) -> bool:
        rows = len(self.filled)
        return rows >= 10 and any(self.filled == list(map(str, range(e, e + rows))) for e in (0, 1))

    @cached_property
    def has_span_tags(self) -> bool:
        """Whether its cells are tags of words, such as `O B-PER I-PER`."""
        tags = " ".join(self.filled[:20]).split()
        return len(tags) > len(self.filled[:20]) and all(map(names.SPAN_TAG.fullmatch, set(tags)))

    def share(self, form: re.Pattern[str]) -> float:
        """Return the share of cells that have a form."""
        fitting = sum(count for cell, count in self.counts.items() if form.fullmatch(cell))
        return fitting / max(len(self.filled), 1)

    def holds(self, labels: Collection[str]) -> bool:
        """Tell whether most cells are among `labels`, or are well-known labels such as `spam`."""
        known = sum(count for cell, count in self.counts.items() if cell in labels)
        return 2 * known > len(self.filled) or self.share(names.COMMON_LABEL) >= 0.8


def columns_of(rows: Sequence[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """Turn the rows that have `width` fields into columns."""
    # If none has, they stand in for the sample, and the first block will say what is wrong.
    fitting = [row for row in rows if len(row) == width]
    fitting = fitting or [[*row, *["?"] * width][:width] for row in rows]
    return list(zip(*fitting, strict=True)) if fitting else [()] * width


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the most common number of fields, among rows of several if there are any."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return min(counts, key=lambda width: (-counts[width], width), default=1)
