"""One folder for each class, in which each file is a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.files.opening import plain_name
from lexpack.runtime.progress import log
from lexpack.sources.chunks import MAX_ROW_BYTES, TextFile, too_long, undecodable
from lexpack.sources.folders import class_folders, in_order, is_hidden
from lexpack.sources.tables import Cells, Piece, Plan, Reading, Table
from lexpack.sources.values import column_of

_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".arrow", ".xlsx")
_OPENING_COST = 4096  # Opening a file takes about as long as encoding this many bytes.


def _text(file: TextFile) -> str:
    data = bytearray()
    for part in file.stream(2**18):
        data += part
        if len(data) > MAX_ROW_BYTES:
            raise too_long(str(file.path))
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        raise undecodable(file.path, error) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n")


@dataclass(frozen=True)
class _Documents:
    """Some files and their classes. It is also their origin."""

    paths: Sequence[Path]
    labels: Sequence[str]
    encoding: str
    size: int

    def parse(self, plan: Plan) -> Cells:
        texts = [_text(TextFile(path, self.encoding)) for path in self.paths]
        return Cells({0: column_of(texts, self), 1: column_of(self.labels, self)}, self)

    def locate(self, row: int) -> str:
        return str(self.paths[row])


def _files_under(folder: Path) -> Iterator[Path]:
    for path in in_order([each for each in folder.iterdir() if not is_hidden(each)]):
        yield from _files_under(path) if path.is_dir() else [path]


def open_documents(folder: Path, reading: Reading) -> Table:
    paths: list[Path] = []
    labels: list[str] = []
    for each in class_folders(folder):
        if not (files := list(_files_under(each))):
            log.warning("%s is empty, so it is not a class.", each)
        paths += files
        labels += [each.name] * len(files)
    for path in paths:
        if plain_name(path).lower().endswith(_TABLES) or not path.is_file():
            raise InputError(
                f"{folder} looks like one folder for each class, with one text in each file, but "
                f"holds {quote(str(path.relative_to(folder)))}. Give a narrower folder or a glob."
            )
    sizes = [path.stat().st_size + _OPENING_COST for path in paths]

    def pieces(plan: Plan, size: int) -> Iterator[Piece]:
        start = held = 0
        for stop, each in enumerate(sizes, 1):
            held += each
            if held >= size or stop == len(sizes):
                yield _Documents(paths[start:stop], labels[start:stop], reading.encoding, held)
                start, held = stop, 0

    layout = f"{len(paths):,} files, each one text, in {len(set(labels)):,} class folders"
    sample = [[path.name for path in paths[:1]], labels[:1]]
    return Table(str(folder), layout, ("text", "label"), sample, pieces, sum(sizes), files=paths)
