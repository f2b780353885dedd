"""One folder for each class, in which each file is a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lexpack.errors import InputError, quote
from lexpack.sources.chunks import TextFile
from lexpack.sources.files import TABLE_SUFFIXES, ClassFolders
from lexpack.sources.listing import files_under, parts_under
from lexpack.sources.table import Cells, Plan, Segment, Table
from lexpack.storage.files import plain_name
from lexpack.storage.paths import Location

_OPENING_COST = 4096  # Opening a file takes about as long as encoding this many bytes.


@dataclass(frozen=True)
class _Documents:
    """Some files and their classes. It is also their origin."""

    paths: Sequence[Location]
    labels: Sequence[str]
    encoding: str
    size: int

    def parse(self, plan: Plan) -> Cells:
        texts = [TextFile(path, self.encoding).text().rstrip("\n") for path in self.paths]
        return Cells({0: texts, 1: self.labels}, self)

    def locate(self, row: int) -> str:
        return str(self.paths[row])


def open_documents(part: ClassFolders, encoding: str) -> Table:
    found = [(path, folder.name) for folder in part.folders for path in files_under(folder)]
    paths, labels = [path for path, _ in found], [label for _, label in found]
    for path in paths:
        if plain_name(path).lower().endswith(TABLE_SUFFIXES) or not path.is_file():
            raise InputError(
                f"{part.root} looks like one folder for each class, with one text in each file, "
                f"but holds {quote('/'.join(parts_under(part.root, path)))}. Give a narrower "
                "folder or a glob."
            )
    sizes = [path.stat().st_size + _OPENING_COST for path in paths]

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        start = held = 0
        for stop, each in enumerate(sizes, 1):
            held += each
            if held >= size or stop == len(sizes):
                yield _Documents(paths[start:stop], labels[start:stop], encoding, held)
                start, held = stop, 0

    width = 2 if part.has_labels else 1
    classes = f", in {len(set(labels)):,} class folders" if part.has_labels else ""
    return Table(
        str(part.root),
        f"{len(paths):,} files, each one text{classes}",
        {"format": "folders"},
        ("text", "label")[:width],
        [[path.name for path in paths[:1]], labels[:1]][:width],
        segments,
        sum(sizes),
        has_own_names=True,
        files=paths,
    )
