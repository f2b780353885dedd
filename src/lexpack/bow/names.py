"""What a bag-of-words file's name says: its format, and where its companions are."""

from pathlib import Path

from lexpack.errors import InputError, check_choice, option
from lexpack.files.opening import plain_name
from lexpack.files.paths import is_stream

FORMATS = ("uci", "low", "mm")
_ENDINGS = {".uci": "uci", ".low": "low", ".dat": "low", ".mm": "mm", ".mtx": "mm"}
_UCI_PREFIX = "docword."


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
