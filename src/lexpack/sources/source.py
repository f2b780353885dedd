"""What a source gives to a build: splits, made of blocks, that read as Arrow columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import pyarrow as pa

from lexpack.errors import InputError
from lexpack.options import ColumnKey
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url, current_statuses

type RequestKind = Literal["text", "label", "labels", "tags", "spans"]


class Snapshot:
    """The state of each file before it was first read."""

    def __init__(self) -> None:
        self._states: dict[Location, object] = {}
        self._contents: dict[Location, bytes] = {}

    @property
    def paths(self) -> Iterable[Location]:
        return self._states.keys()

    def add(self, paths: Iterable[Location]) -> None:
        """Note the files that are not noted yet."""
        self._states |= {path: _state(path) for path in paths if path not in self._states}

    def add_small(self, path: Location) -> None:
        """Note a file's content too. A very quick edit may not change its timestamp."""
        self.add([path])
        self._contents[path] = path.read_bytes()

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """On exit, raise if a file has changed. That error replaces any error of reading."""
        try:
            yield
        except InputError, OSError:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        objects = current_statuses(each for each in self._states if isinstance(each, Url))
        for path, state in self._states.items():
            if (objects[path] if isinstance(path, Url) else _state(path)) != state or (
                path in self._contents and path.read_bytes() != self._contents[path]
            ):
                raise InputError(f"{path} changed while it was being read. Try again.")


def _state(path: Location) -> tuple[int, ...] | None:
    if isinstance(path, Url):
        return path.status()
    try:
        status = path.stat()
    except OSError:
        return None
    # A copy can keep the size and the time of modification, but not the other two.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@dataclass(frozen=True)
class Request:
    """The column that one field needs.

    Attributes:
        name: the field's name, under which `Rows.columns` holds the result.
        kind: `text` reads as strings, or as lists of strings where the source has tokens; `label`
            as strings or integers; `labels` and `tags` as lists of strings; `spans` as a
            `span_column`.
        columns: header names or positions. Several text columns are joined by a space. With none,
            the source chooses.
        is_flexible: a `label` may turn out to be several labels, or tags.
        is_second: it is the second text of a pair, so it never shares the first one's column.
    """

    name: str
    kind: RequestKind
    columns: tuple[ColumnKey, ...] = ()
    is_flexible: bool = False
    is_second: bool = False


class Origin(Protocol):
    """Finds where rows came from. It is small and picklable, and may read the file again."""

    def locate(self, row: int) -> str:
        """Describe a row of the block, as in `train.txt, line 7`."""


@dataclass(frozen=True)
class Numbered:
    """The origin of rows that are counted, such as those of a spreadsheet."""

    prefix: str
    first: int

    def locate(self, row: int) -> str:
        return f"{self.prefix} {self.first + row}"


@dataclass(frozen=True)
class Rows:
    """One block's rows.

    Attributes:
        columns: an array of valid UTF-8 without nulls for each request that it can meet.
        kept: the source's own columns, as they are, if any were asked for.
    """

    columns: Mapping[str, pa.Array]
    origin: Origin
    skipped: int = 0
    kept: Mapping[str, pa.Array] = field(default_factory=dict)


class Block(Protocol):
    """A picklable segment of a split, which any worker can read."""

    @property
    def size(self) -> int:
        """About how many of the split's bytes it stands for."""

    def read(self) -> Rows:
        """Parse the block, or raise `InputError` with the file and line."""


@dataclass(frozen=True)
class Stream:
    """Blocks that are found one after another.

    Attributes:
        blocks: yields them in order. If they come from a generator, it can do so only once.
        size: set where finding the blocks is most of the work of reading them, as in a compressed
            file. The stream is then picklable, and unpacks to about this many bytes.
    """

    blocks: Callable[[], Iterator[Block]]
    size: int | None = None


@dataclass(frozen=True)
class Split:
    """One split of a source.

    Attributes:
        streams: given a size in bytes, yields streams of blocks of about that size, in order.
        names: the requests that it meets. A split without labels lacks those.
        size: the sum of its blocks' sizes, where that is known beforehand.
    """

    streams: Callable[[int], Iterable[Stream]]
    names: frozenset[str]
    size: int | None = None

    def blocks(self, size: int) -> Iterator[Block]:
        return (block for stream in self.streams(size) for block in stream.blocks())


@dataclass(frozen=True)
class ClassList:
    """The class names of a `class.txt`, in label order.

    Attributes:
        first: the label that stands for the first name, if that is known.
        first_before: what that label was for the model that reads the source.
    """

    names: tuple[str, ...]
    path: Location
    first: int | None = None
    first_before: int | None = None


@dataclass
class Sighting:
    """A label as written: where it first is, how often it occurs, and whether training has it."""

    written: str
    origin: Origin
    row: int
    count: int = 0
    in_train: bool = False

    @property
    def place(self) -> str:
        return self.origin.locate(self.row)


@dataclass(frozen=True)
class Source:
    """A source that has been looked at but not yet read.

    Attributes:
        splits: `train`, `dev` and `test` in that order, then any others.
        requests: those that it meets, each with its columns if they were asked for or have names.
        reading: keywords that read it in the same way, and leave nothing to choose.
        label_checks: for each request for labels, a function that takes every distinct label once
            all rows are read, and raises `InputError` if they contradict the reading.
        snapshot: tells whether its files have changed since it was opened.
        files: every file that decides the rows, under a name that includes its split and survives
            moving the source. None if any rows come from memory.
        classes: the class list found beside the data.
        has_tokens: the texts are lists of tokens.
        has_known_labels: its first rows have the labels that were expected.
        notes: sentences that say which files and columns were taken.
    """

    splits: Mapping[str, Split]
    requests: tuple[Request, ...]
    reading: Mapping[str, Any]
    label_checks: Mapping[str, Callable[[Sequence[Sighting]], None]]
    snapshot: Snapshot
    files: Mapping[str, Location] | None = None
    classes: ClassList | None = None
    has_tokens: bool = False
    has_known_labels: bool = False
    notes: tuple[str, ...] = ()


def in_split_order(names: Iterable[str]) -> list[str]:
    """Put `train`, `dev` and `test` first, and keep the order of any others."""
    return sorted(names, key=lambda name: {"train": 0, "dev": 1, "test": 2}.get(name, 3))
