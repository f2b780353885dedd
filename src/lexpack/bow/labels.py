"""The file of labels beside a converted corpus: a line a document, with tabs between labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from lexpack.bow.lines import open_lines
from lexpack.bow.names import companion
from lexpack.errors import InputError, quote
from lexpack.files.paths import is_stream
from lexpack.files.replacing import replacing
from lexpack.runtime.buffers import Ragged
from lexpack.runtime.progress import log


def labels_beside(corpus: Path) -> Path:
    """Return where the labels of a file or of a stored matrix belong."""
    return companion(corpus.resolve() if corpus.is_dir() else corpus, ".labels")


def label_lines(blocks: Iterable[Ragged], names: list[str]) -> Iterator[str]:
    """Yield the line of each row of label ids."""
    for name in names:
        if any(separator in name for separator in "\t\n\r"):
            raise InputError(f"The label {quote(name)} does not fit on a line. Rename the class.")
    for values, offsets in blocks:
        named = [names[id] for id in values.tolist()]
        yield from ("\t".join(named[start:stop]) for start, stop in pairwise(offsets.tolist()))


def read_labels(path: Path, documents: int, encoding: str) -> Iterator[str]:
    """Yield a line for each document, and raise at the end unless there were just as many."""
    found = 0
    with open_lines(path, encoding) as lines:
        for chunk in lines:
            for number, line in enumerate(chunk.texts(), chunk.first):
                if number <= documents:
                    yield line
                if number <= documents or line.strip():
                    found = number
    if found != documents:
        raise InputError(
            f"{path} has {found} lines of labels, for {documents} documents. "
            "Give each document one line, or remove the file."
        )


@contextmanager
def writing_labels(corpus: Path, lines: Iterable[str] | None) -> Iterator[None]:
    """Replace or remove the labels of `corpus`, if the block that writes it ends normally."""
    path = labels_beside(corpus)
    if is_stream(corpus):
        yield
        if lines is not None:
            log.warning("The labels are left out: no file can be written beside %s.", corpus)
        return
    if lines is None:
        yield
        if path.is_file():
            path.unlink()
            log.warning("Removed %s, which described the corpus that was replaced.", path)
        return
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
        yield
    log.info("The labels are in %s, a line for each document.", path)
