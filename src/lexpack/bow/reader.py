"""`read_bow`: a UCI, GibbsLDA++ or Matrix Market file, joined to its words."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from lexpack.bow.bags import Bags
from lexpack.bow.companions import (
    find_vocab,
    format_of,
    is_repository_vocab,
    is_word_map,
    looks_like_word_map,
    parse_word_map,
    read_words,
)
from lexpack.bow.coordinates import read_mm, read_uci
from lexpack.bow.corpus import BowCorpus, WordsLike
from lexpack.bow.file import open_lines
from lexpack.bow.low import LineSplitter, read_low
from lexpack.bow.matrix import Matrix
from lexpack.bow.words import distinct, lexicon_of, without_counts
from lexpack.errors import InputError, check_choice, option, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array, number_array, numbers
from lexpack.runtime.progress import log, track
from lexpack.runtime.threads import in_parallel
from lexpack.storage.files import plain_name
from lexpack.storage.paths import local_path
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.vocabulary import Vocabulary


def read_bow(
    path: StrPath,
    *,
    format: str | None = None,
    vocab: StrPath | WordsLike | None = None,
    split: LineSplitter | None = None,
    encoding: str = "utf-8",
) -> BowCorpus:
    """Read a bag-of-words file, plain or compressed, or open the folder of a stored matrix.

    The file is read once, on every core, and checked against its header before this returns.
    Empty documents are kept. Memory is bounded, as `BowCorpus` describes.

    Args:
        path: the file.
        format: `"uci"`, `"low"` (GibbsLDA++) or `"mm"` (Matrix Market). By default the name tells.
        vocab: the words: a list, a mapping, a vocabulary, or a file of any of those, such as
            `wordmap.txt`. In a `low` file other words are then left out, with a warning. By
            default the words beside `path` are used; without any, a `low` file's are sorted.
        split: for `low`, a function from a line, as `str` without its end, to its words.
        encoding: of the file and of its words.
    """
    path = local_path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() and (format, vocab, split) == (None, None, None):
        return BowCorpus.load(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; a format or words can be given only for a file.")
    format = format_of(path, format)
    if split is not None and format != "low":
        raise InputError(f"split= is for low files, and {path} is read as {format}.")

    words = find_vocab(path, format) if vocab is None else vocab
    lexicon, is_exact = (None, False) if words is None else _words(words, encoding, vocab is None)
    with track(f"Reading {path.name}"), open_lines(path, encoding) as lines:
        if format == "low":
            rows, found = read_low(lines, split)
            return _numbered(path, rows, found, lexicon, may_grow=vocab is None)
        rows, dim = (read_uci if format == "uci" else read_mm)(lines)
    if lexicon is None:
        return BowCorpus(rows, dim)

    # gensim's headers stop at the highest id in use, so more words widen the matrix. The UCI
    # repository's give the true width, and so do ours.
    source = os.fspath(words) if isinstance(words, str | os.PathLike) else "the vocabulary"
    if len(lexicon) > dim and format == "uci" and is_repository_vocab(Path(source)):
        log.info("Left out %s: %s has only %d words.", quote(lexicon.tokens[dim:]), path, dim)
        lexicon = Lexicon(lexicon.strings[:dim])
    is_exact |= format == "mm" and vocab is None
    if len(lexicon) < dim or (is_exact and len(lexicon) > dim):
        raise InputError(
            f"{path} has {dim} words, but {source} has {len(lexicon)}. "
            f"Give the words that belong to it with {option('vocab')}."
        )
    return BowCorpus(rows, len(lexicon), lexicon)


def _words(words: StrPath | WordsLike, encoding: str, is_plain: bool) -> tuple[Lexicon, bool]:
    """Also tell whether special tokens were dropped: only an equal width shows that to be right."""
    if isinstance(words, str | os.PathLike):
        path = local_path(words)
        is_text = not path.is_dir() and not plain_name(path).endswith((".json", ".pkl"))
        lines = read_words(path, encoding) if is_text else []
        if not is_plain and is_text and (is_word_map(path) or looks_like_word_map(lines)):
            return parse_word_map(path, lines), False
        is_dictionary = {line.count("\t") for line in lines[1:]} == {2}  # gensim's save_as_text.
        if is_plain or (is_text and not is_dictionary):
            return Lexicon(distinct(lines)), False
        loaded = Vocabulary.load(path)
        if is_dictionary and loaded["tokens"].pad_id is None:  # Then `<unk>` is a word of the text.
            return without_counts(loaded["tokens"]), False
        words = loaded
    if isinstance(words, Vocabulary):
        check_choice("The namespace of words", "tokens", words)
        words = words["tokens"]
    if isinstance(words, Lexicon):
        kept, _ = words.words(words.markers)
        return without_counts(kept), len(kept) < len(words)
    return lexicon_of(words), False


def _numbered(
    path: Path, rows: Matrix, found: pa.Array, lexicon: Lexicon | None, *, may_grow: bool
) -> BowCorpus:
    """Give the words of a `low` file their final ids."""
    import pyarrow.compute as pc

    lexicon = Lexicon([]) if lexicon is None else lexicon
    new_ids = lexicon.find(found).astype(np.int32)
    absent = np.flatnonzero(new_ids < 0)
    others = found.take(number_array(absent))
    if may_grow:
        order = pc.sort_indices(others)
        new_ids[absent[numbers(order)]] = len(lexicon) + np.arange(len(absent))
        lexicon = Lexicon(pa.concat_arrays([lexicon.strings, others.take(order)]))
    elif len(absent) == len(found) > 0:
        raise InputError(
            f"No word of {path}, such as {quote(found[:5].to_pylist())}, is among those given, "
            f"such as {quote(lexicon.tokens[:5])}. Check {option('vocab')}."
        )
    elif len(absent):
        examples = quote(others[:5].to_pylist())
        log.warning("Left out %d words of %s that were not given: %s.", len(absent), path, examples)
    blocks = in_parallel(lambda block: _renumbered(block, new_ids), rows)
    return BowCorpus(Matrix.of(blocks), len(lexicon), lexicon)


def _renumbered(block: Bags, new_ids: Array) -> Bags:
    ids = new_ids.take(block.ids)
    return Bags(ids, block.weights, block.offsets).where(ids >= 0)
