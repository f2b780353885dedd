"""The vectors that a network starts from, and the tokens that suit them."""

from pathlib import Path
from typing import Any

import numpy as np

from lexpack.encoding.definitions import has_capitals
from lexpack.errors import InputError, option
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.vectors.matrix import Vectors, draw_missing, load_vectors
from lexpack.vectors.saved import SUFFIXES, read_matrix
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.vocabulary import Vocabulary

# Adam moves every row of the embedding at every step, so a step's cost follows the vocabulary.
_MOST_TOKENS = 50_000
_RANDOM_WIDTH = 200
_RANDOM_SPREAD = 0.1


def settings_for_vectors(options: ModelOptions) -> dict[str, Any]:
    """Return the keywords of `lexpack.build` that give tokens like those that have vectors."""
    if not _has_matrix(options):
        return {"lowercase": True, "max_size": _MOST_TOKENS}
    lexicon = _matrix_lexicon(options)
    tokens = lexicon.decode(np.flatnonzero(lexicon.is_ordinary()))
    settings: dict[str, Any] = {"lowercase": not has_capitals(tokens), "max_size": _MOST_TOKENS}
    if all(len(token) == 1 for token in tokens):
        settings["tokenizer"] = "char"
    return settings


def starting_embedding(lexicon: Lexicon, options: ModelOptions, seed: int) -> Array:
    """Return a float32 row for each id: random, from a vector file, or from a saved matrix."""
    if _has_matrix(options):
        vectors = _aligned(lexicon, options, seed)
    elif "vectors" not in options:
        shape = len(lexicon), _RANDOM_WIDTH
        return np.random.default_rng(seed).standard_normal(shape, np.float32) * _RANDOM_SPREAD
    else:
        vectors = load_vectors(options["vectors"], lexicon, seed=seed)
    log.info(f"{options['vectors']} has vectors for {vectors.coverage:.1%} of the vocabulary.")
    return vectors.matrix


def _has_matrix(options: ModelOptions) -> bool:
    """Tell whether a matrix is given. Alone it is refused: its size cannot vouch for its order."""
    is_matrix = "vectors" in options and Path(options["vectors"]).suffix.lower() in SUFFIXES
    if is_matrix and "vectors_vocab" not in options:
        raise InputError(
            f"{options['vectors']} does not say which token each row is for. Give the dataset or "
            f"vocabulary that it was made for as {option('vectors_vocab')}."
        )
    if not is_matrix and "vectors_vocab" in options:
        raise InputError(
            f"{option('vectors_vocab')} names the rows of a matrix, so {option('vectors')} must be "
            f"a file that ends in one of {', '.join(SUFFIXES)}."
        )
    return is_matrix


def _matrix_lexicon(options: ModelOptions) -> Lexicon:
    vocab = Vocabulary.load(options["vectors_vocab"])
    if "tokens" not in vocab:
        raise InputError(f"{options['vectors_vocab']} has no namespace called tokens.")
    return vocab["tokens"]


def _aligned(lexicon: Lexicon, options: ModelOptions, seed: int) -> Vectors:
    """Move each row of a matrix from its token's id there to that token's id in `lexicon`."""
    theirs = _matrix_lexicon(options)
    path, vocab_path = options["vectors"], options["vectors_vocab"]
    matrix = read_matrix(path)
    if len(matrix) != len(theirs):
        raise InputError(
            f"{path} has {len(matrix):,} rows, but {vocab_path} has {len(theirs):,} tokens. Give "
            "the vocabulary that the matrix was made for."
        )
    rows = np.array([theirs.get(token, -1) for token in lexicon.tokens])
    found = (rows >= 0) & lexicon.is_ordinary()
    if not found.any():
        raise InputError(f"{vocab_path} has none of the data's tokens. Is the tokenizer the same?")
    aligned = np.where(found[:, None], matrix[rows], np.float32(0))
    draw_missing(aligned, found, lexicon.pad_id, seed)
    return Vectors(aligned, found, lexicon)
