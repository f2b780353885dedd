"""A bag-of-words file's name, and the files of words and labels that go with it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO

import pyarrow as pa

from lexpack.bow.file import open_lines
from lexpack.bow.words import distinct
from lexpack.errors import InputError, check_choice, option, quote
from lexpack.runtime.buffers import Ragged
from lexpack.runtime.progress import log
from lexpack.storage.files import plain_name, replacing
from lexpack.storage.paths import is_stream
from lexpack.vocab.lexicon import Lexicon

FORMATS = ("uci", "low", "mm")
_ENDINGS = {".uci": "uci", ".low": "low", ".dat": "low", ".mm": "mm", ".mtx": "mm"}
_UCI_PREFIX = "docword."

_MAP_LINE = re.compile(r"([^ \t]+)[ \t]+([0-9]{1,18})")
_BATCH = 2**16


def named_format(path: Path) -> str | None:
    """Return the format that the name stands for, if any."""
    name = plain_name(path).lower()
    return _ENDINGS.get(Path(name).suffix, "uci" if name.startswith(_UCI_PREFIX) else None)


def format_of(path: Path, given: str | None) -> str:
    """Return the format that was asked for, or else the one that the name stands for."""
    chosen = named_format(path) if given is None else given
    if chosen is None:
        raise InputError(
            f"The name {path.name} does not tell its format. End it in {', '.join(_ENDINGS)}, "
            f"or choose from {', '.join(FORMATS)} with {option('format')}."
        )
    check_choice("format", chosen, FORMATS)
    return chosen


def companion(path: Path, ending: str) -> Path:
    """Name a file that goes with `path` as gensim does: `x.uci.gz` has `x.uci.vocab.gz`."""
    if path.suffix in (".gz", ".bz2"):
        return path.with_name(path.stem + ending + path.suffix)
    return path.with_name(path.name + ending)


def repository_vocab(path: Path) -> Path | None:
    """Return `vocab.X.txt` for `docword.X.txt`, compressed or not, as UCI's repository has them."""
    name = plain_name(path)
    if not name.lower().startswith(_UCI_PREFIX):
        return None
    return path.with_name(f"vocab.{name[len(_UCI_PREFIX) :]}")


def word_files(path: Path) -> list[Path]:
    """Return where the words of a corpus are written. Nothing can be beside a pipe."""
    places = () if is_stream(path) else (companion(path, ".vocab"), repository_vocab(path))
    return [place for place in places if place]


def is_repository_vocab(path: Path) -> bool:
    """Recognise a name such as `vocab.kos.txt`."""
    return plain_name(path).startswith("vocab.") and plain_name(path).count(".") > 1


def find_vocab(path: Path, format: str) -> Path | None:
    """Return the file of words that lies beside a corpus, if there is one."""
    places = [companion(path, ".vocab")]
    if listed := repository_vocab(path):
        places += [listed, listed.with_name(listed.name + path.suffix)]
    if format == "uci":  # gensim cannot compress, so its users do that to the big file alone.
        places.append(path.with_name(plain_name(path) + ".vocab"))
    return next(filter(Path.is_file, places), None)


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


def trimmed(line: str) -> str:
    """Return the word that a line holds. Blanks around it mean nothing, but a space is a word."""
    return line.strip(" \t") or line


def is_word_map(path: Path) -> bool:
    """Tell from its name whether a file is laid out as GibbsLDA++'s wordmap.txt."""
    return "wordmap" in path.name.lower()


def read_words(path: Path, encoding: str) -> list[str]:
    """Return the lines of a file, without the blank ones that end it."""
    with open_lines(path, encoding) as lines:
        words = [trimmed(line) for chunk in lines for line in chunk.texts()]
    while words and not words[-1]:
        words.pop()
    return words


def looks_like_word_map(lines: list[str]) -> bool:
    """Recognise a count, followed by that many lines of a word and its id."""
    return (
        len(lines) > 1
        and lines[0] == str(len(lines) - 1)
        and all(map(_MAP_LINE.fullmatch, lines[1:]))
    )


def parse_word_map(path: Path, lines: list[str]) -> Lexicon:
    """Return the words of a word map, whose lines come in any order."""
    count, *entries = lines or [""]
    if count != str(len(entries)):
        raise InputError(
            f"{path}, line 1: it gives {quote(count)} words, but {len(entries)} follow. "
            "Fetch it again if it was cut short, or correct that line."
        )
    words = [""] * len(entries)
    for number, line in enumerate(entries, 2):
        match = _MAP_LINE.fullmatch(line)
        if not match or int(match[2]) >= len(words) or words[int(match[2])]:
            raise InputError(
                f"{path}, line {number}: expected a word and an id of its own below {len(words)}, "
                f"but found {quote(line)}."
            )
        words[int(match[2])] = match[1]
    return Lexicon(distinct(words))


def write_words(file: IO[bytes], words: pa.Array, *, as_map: bool) -> None:
    """Write words that each fit a line."""
    if as_map:
        file.write(b"%d\n" % len(words))
    for start in range(0, len(words), _BATCH):
        batch = enumerate(words[start : start + _BATCH].to_pylist(), start)
        lines = (f"{word} {id}\n" if as_map else f"{word}\n" for id, word in batch)
        file.write("".join(lines).encode())
