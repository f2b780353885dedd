"""What a source gives to a build: splits, made of blocks, that read as Arrow columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import pyarrow as pa

ColumnKey = str | int
Kind = Literal["text", "label", "labels", "tags"]


@dataclass(frozen=True)
class Request:
    """The column that one field needs.

    Attributes:
        name: the field's name, under which `Rows.columns` holds the result.
        kind: `text` reads as strings, or as lists of strings where the source has tokens; `label`
            as strings; `labels` and `tags` as lists of strings.
        columns: header names or positions. Several text columns are joined by a space. With none,
            the source chooses.
    """

    name: str
    kind: Kind
    columns: tuple[ColumnKey, ...] = ()


class Origin(Protocol):
    """Finds where rows came from. It is small and picklable, and may read the file again."""

    def locate(self, row: int) -> str:
        """Describe a row of the block, as in `train.txt, line 7`."""


@dataclass(frozen=True)
class Rows:
    """One block's rows: an array of valid UTF-8 without nulls for each request that it can meet."""

    columns: Mapping[str, pa.Array]
    origin: Origin
    skipped: int = 0


class Block(Protocol):
    """A picklable piece of a split, which any worker can read."""

    @property
    def size(self) -> int:
        """About how many of the split's bytes it stands for."""

    def read(self) -> Rows:
        """Parse the block, or raise `InputError` with the file and line."""


@dataclass(frozen=True)
class Split:
    """One split of a source.

    Attributes:
        blocks: given a size in bytes, yields blocks of about that size, in order. A split that
            reads a generator can do so only once.
        names: the requests that it meets. A split without labels lacks those.
        size: the sum of its blocks' sizes, where that is known beforehand.
    """

    blocks: Callable[[int], Iterator[Block]]
    names: frozenset[str]
    size: int | None = None


@dataclass(frozen=True)
class ClassList:
    """The class names of a `class.txt`, in label order."""

    names: tuple[str, ...]
    path: Path


@dataclass(frozen=True)
class Source:
    """A source that has been looked at but not yet read.

    Attributes:
        splits: `train`, `dev` and `test` in that order, then any others.
        requests: those asked for, or those that the source chose.
        files: every file that decides the rows, under a name that includes its split and survives
            moving the source. None if any rows come from memory.
        classes: the class list found beside the data.
        notes: sentences that say which files and columns were taken.
    """

    splits: Mapping[str, Split]
    requests: tuple[Request, ...]
    files: Mapping[str, Path] | None = None
    classes: ClassList | None = None
    notes: tuple[str, ...] = field(default=())


def in_split_order(names: Iterable[str]) -> list[str]:
    """Put `train`, `dev` and `test` first, and keep the order of any others."""
    return sorted(names, key=lambda name: {"train": 0, "dev": 1, "test": 2}.get(name, 3))
