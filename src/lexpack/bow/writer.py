"""Writing a corpus and its words in another tool's format, or saying what does not fit."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from lexpack.bow.companions import (
    companion,
    format_of,
    is_word_map,
    trimmed,
    word_files,
    write_words,
)
from lexpack.bow.coordinates import write_mm, write_uci
from lexpack.bow.documents import as_counts, as_given, empty_rows
from lexpack.bow.low import write_low
from lexpack.bow.matrix import Matrix
from lexpack.bow.words import distinct
from lexpack.errors import ConflictError, InputError, check_choice, option, quote
from lexpack.runtime.buffers import Array, number_array, strings_of
from lexpack.runtime.progress import log, track
from lexpack.storage.files import is_archive, replacing
from lexpack.vocab.lexicon import Lexicon

# What cannot be in a word that others stand beside, and in one on a line of its own.
_SPACE = re.compile(r"\s|^\ufeff|^$")
_BREAK = re.compile(r"[\n\r]|^\ufeff|^$")


def files_replaced(path: Path, vocab: Path | None) -> list[Path]:
    """Return every file that `export` may write or remove."""
    return [path, *word_files(path), companion(path, ".index"), *filter(None, [vocab])]


def export(
    rows: Matrix,
    dim: int,
    lexicon: Lexicon | None,
    path: Path,
    format: str | None,
    *,
    round_weights: bool,
    replace_spaces: str | None,
    vocab: Path | None,
    empty_documents: str | None,
) -> None:
    """Write the files that `BowCorpus.write` describes."""
    format = format_of(path, format)
    if path.is_dir():
        raise ConflictError(f"{path} is a folder; a {format} corpus is a file. Give another path.")
    if is_archive(path):
        raise InputError(f"{path} names an archive. To compress, end it in .gz, .bz2, .xz or .zst.")
    ready = as_counts(rows, format, round_weights) if format != "mm" or round_weights else as_given
    rows = _rows_to_write(rows, format, round_weights, empty_documents)
    places = dict.fromkeys(word_files(path), False)
    stale = [companion(path, ".index")]  # gensim would seek to the offsets of the replaced file.
    if lexicon is None and format == "mm":
        stale += places
        places = {}
    if vocab is not None:
        if vocab.resolve() == path.resolve():
            raise InputError(f"The corpus and its words cannot both be written to {path}.")
        places[vocab] = is_word_map(vocab)

    def shares_line() -> Array:
        shared = np.full(dim, any(places.values()))
        for block in rows if format == "low" else ():
            shared[block.ids] = True
        return shared

    if lexicon is None:
        words = number_array(np.arange(dim if places else 0)).cast(pa.large_string())
    else:
        words = _writable(lexicon, shares_line, replace_spaces)

    with track(f"Writing {path.name}"), ExitStack() as files:
        for place, as_map in places.items():
            write_words(files.enter_context(replacing(place)), words, as_map=as_map)
        file = files.enter_context(replacing(path))
        if format == "low":
            write_low(file, rows, words, ready)
        else:
            (write_uci if format == "uci" else write_mm)(file, rows, dim, ready)
    for place in stale:
        if place.is_file() and place not in places:
            place.unlink()
            log.warning("Removed %s, which described the file that was replaced.", place)


def _rows_to_write(rows: Matrix, format: str, round_weights: bool, choice: str | None) -> Matrix:
    """Keep, skip or refuse the empty documents."""
    if choice is not None:
        check_choice(option("empty_documents"), choice, ("skip", "keep"))
    if choice == "keep" or (choice is None and format != "low"):
        return rows
    empty = empty_rows(rows, round_weights)
    if not len(empty):
        return rows
    found = f"{len(empty):,} of {len(rows):,} documents, at {quote(empty[:13].tolist())}"
    if choice is None:
        raise InputError(
            f"GibbsLDA++ refuses a file with an empty document, and there are no words in {found}. "
            f"Give {option('empty_documents')} the value skip to leave them out, or keep to write "
            "blank lines, which gensim and lexpack read."
        )
    log.warning("Left out %s, which have no words. Later documents move up.", found)
    kept = np.ones(len(rows), bool)
    kept[empty] = False
    return Matrix.of(
        block[np.flatnonzero(kept[first : first + len(block)])] for first, block in rows.numbered()
    )


def _writable(
    lexicon: Lexicon, shares_line: Callable[[], Array], replacement: str | None
) -> pa.Array:
    """Return words that will be read back as they are. Some share a line, as a mask tells."""
    unfit = []
    if spaced := [(id, word) for id, word in enumerate(lexicon.tokens) if _SPACE.search(word)]:
        shared = shares_line()
        unfit = [
            word
            for id, word in spaced
            if shared[id] or _BREAK.search(word) or trimmed(word) != word
        ]
    if not unfit:
        return lexicon.strings
    if replacement is None or _SPACE.search(replacement):
        raise InputError(
            f"The words {quote(unfit)} would not be read back: this format takes their white space "
            f"for a separator. Give {option('replace_spaces')} something visible, such as _, to "
            "write in its place."
        )
    log.warning("White space became %s in the words %s.", quote(replacement), quote(unfit))
    replaced = {word: _SPACE.sub(lambda _: replacement, word) for word in unfit}
    return strings_of(distinct([replaced.get(word, word) for word in lexicon.tokens]))
