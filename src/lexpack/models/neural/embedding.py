"""The vectors that a network starts from, and the tokens that suit them."""

from pathlib import Path
from typing import Any

import numpy as np

from lexpack.encoding.hub import has_capitals
from lexpack.errors import InputError, option
from lexpack.models.model import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.vectors.matching import ordinary_ids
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
    if "vectors_vocab" not in options:
        # A matrix alone goes by id, so the ids must be those that `lexpack build` would give.
        return {} if _is_matrix(options) else {"lowercase": True, "max_size": _MOST_TOKENS}
    lexicon = _matrix_lexicon(options)
    tokens = lexicon.decode(np.flatnonzero(ordinary_ids(lexicon)))
    settings: dict[str, Any] = {"lowercase": not has_capitals(tokens), "max_size": _MOST_TOKENS}
    if all(len(token) == 1 for token in tokens):
        settings["tokenizer"] = "char"
    return settings


def starting_embedding(lexicon: Lexicon, options: ModelOptions, seed: int) -> Array:
    """Return a float32 row for each id: random, from a vector file, or from a saved matrix."""
    if "vectors_vocab" in options:
        vectors = _aligned(lexicon, options, seed)
    elif "vectors" not in options:
        shape = len(lexicon), _RANDOM_WIDTH
        return np.random.default_rng(seed).standard_normal(shape, np.float32) * _RANDOM_SPREAD
    elif _is_matrix(options):
        return _in_id_order(lexicon, options)
    else:
        vectors = load_vectors(options["vectors"], lexicon, seed=seed)
    log.info(f"{options['vectors']} has vectors for {vectors.coverage:.1%} of the vocabulary.")
    return vectors.matrix


def _is_matrix(options: ModelOptions) -> bool:
    return "vectors" in options and Path(options["vectors"]).suffix.lower() in SUFFIXES


def _matrix_lexicon(options: ModelOptions) -> Lexicon:
    if not _is_matrix(options):
        raise InputError(
            f"{option('vectors_vocab')} names the rows of a matrix, so {option('vectors')} must be "
            f"a file that ends in one of {', '.join(SUFFIXES)}."
        )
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
    found = (rows >= 0) & ordinary_ids(lexicon)
    if not found.any():
        raise InputError(f"{vocab_path} has none of the data's tokens. Is the tokenizer the same?")
    aligned = np.where(found[:, None], matrix[rows], np.float32(0))
    draw_missing(aligned, found, lexicon.pad_id, seed)
    return Vectors(aligned, found, lexicon)


def _in_id_order(lexicon: Lexicon, options: ModelOptions) -> Array:
    """Return a matrix that has no vocabulary, if it looks made for `lexicon`.

    The count of rows is too weak a sign: the same tokens with padding first and with padding last
    have ids two apart. lexpack writes a zero row for padding, and others put padding last.
    """
    path, pad_id = options["vectors"], lexicon.pad_id
    matrix = read_matrix(path)
    if len(matrix) != len(lexicon):
        cause = f"it has {len(matrix):,} rows for {len(lexicon):,} tokens"
    elif pad_id not in (None, len(matrix) - 1) and matrix[pad_id].any():
        cause = f"row {pad_id}, which would be padding, is not zero"
    else:
        log.info("Taking the rows of %s to be in the order of the dataset's ids.", path)
        return matrix
    raise InputError(
        f"{path} was not made for this vocabulary: {cause}. Give the vocabulary that goes with "
        f"it as {option('vectors_vocab')}."
    )
