"""A convolutional classifier, and the word vectors that it starts from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from lexpack.batching.padding import Batch
from lexpack.dataset.encoder import Encoder
from lexpack.encoding.definitions import has_capitals
from lexpack.errors import InputError, check_whole, option
from lexpack.models.model import Task, Trial
from lexpack.models.neural.convolution import pool_distinct, pool_padded
from lexpack.models.neural.learner import Schedule
from lexpack.models.neural.network import (
    Network,
    NetworkModel,
    choose_device,
    choose_max_length,
    load_arrays,
    seeded,
    text_column,
)
from lexpack.models.neural.trainer import Run, fit
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.vectors.matrix import Vectors, draw_missing, load_vectors
from lexpack.vectors.saved import SUFFIXES, read_matrix
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.vocabulary import Vocabulary

_LONGEST_DEFAULT_LENGTH = 2048

# Adam moves every row of the embedding at every step, so a step's cost follows the vocabulary.
_MOST_TOKENS = 50_000
_RANDOM_WIDTH = 200
_RANDOM_SPREAD = 0.1


class ConvolutionalNetwork(Network):
    """Filters of several widths over an embedding, each pooled by its maximum, then ReLU."""

    def __init__(
        self,
        embedding: Tensor,
        *,
        widths: Sequence[int] = (2, 3, 4),
        filters: int = 256,
        **common: Any,
    ) -> None:
        for size in (filters, *widths):
            check_whole("a size of the filters", size, 1)
        super().__init__(len(widths) * filters, 0.5, **common)
        dimensions = embedding.shape[1]
        self.embedding = nn.Parameter(embedding)
        self.banks = nn.ParameterList(
            torch.randn(width, filters, dimensions) / (3 * width * dimensions) ** 0.5
            for width in widths
        )
        self.bias = nn.Parameter(torch.zeros(len(widths) * filters))

    def features(self, batch: Batch) -> Tensor:
        ids, mask = batch["input_ids"], batch["attention_mask"]
        pool = pool_distinct if ids.device.type == "cpu" else pool_padded
        return (pool(ids, mask, self.embedding, self.banks) + self.bias).relu()

    def parameter_groups(self) -> list[dict[str, Any]]:
        others = [each for each in self.parameters() if each is not self.embedding]
        # A token's vector has a gradient only in batches that hold it, so it takes longer steps.
        return [
            {"params": [self.embedding], "weight_decay": 0.0, "scale": 3},
            {"params": others, "weight_decay": 0.0},
        ]

    def settings(self) -> dict[str, Any]:
        widths = [len(bank) for bank in self.banks]
        return {**super().settings(), "widths": widths, "filters": self.banks[0].shape[1]}


def schedule_for(rows: int, options: ModelOptions) -> Schedule:
    """Return how to train on so many rows. A small set gets small batches, for enough steps."""
    return Schedule(
        epochs=options.get("epochs", 20),
        batch_size=options.get("batch_size", min(max(rows // 100, 16), 128)),
        learning_rate=options.get("learning_rate", 1e-3),
        smoothing=0.1,
        average=True,
    )


class TextCNN(NetworkModel):
    """A convolutional classifier, from random or pretrained word vectors."""

    options: ClassVar[frozenset[str]] = frozenset(ModelOptions.__annotations__) - {"pretrained"}

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        return settings_for_vectors(options)

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> tuple[Self, Trial | None]:
        device, encoder = choose_device(options.get("device")), task.train.encoder
        lexicon = encoder.vocab[text_column(encoder).namespace]
        length = choose_max_length(task.train, options.get("max_length"), _LONGEST_DEFAULT_LENGTH)
        with seeded(task.seed, device):
            network = ConvolutionalNetwork(
                torch.tensor(starting_embedding(lexicon, options, task.seed)),
                classes=task.classes,
                multi_label=task.multi_label,
                max_length=length,
            )
            trial = fit(network.to(device), Run.of(task, schedule_for(len(task.train), options)))
        return cls(network, encoder), trial

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Array],
        *,
        encoder: Encoder,
        device: str | None = None,
    ) -> Self:
        # Tensors on the meta device have shapes and no memory, whatever size the settings claim.
        with torch.device("meta"):
            embedding = torch.empty(text_column(encoder).size, arrays["embedding"].shape[1])
            network = ConvolutionalNetwork(embedding, **settings)
        load_arrays(network, arrays, assign=True)
        return cls(network.to(choose_device(device), torch.float32), encoder)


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
