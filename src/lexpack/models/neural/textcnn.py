"""TextCNN: Kim, "Convolutional Neural Networks for Sentence Classification" (2014)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from lexpack.encoding.encoder import Encoder
from lexpack.errors import check_whole
from lexpack.models.model import Task
from lexpack.models.neural.convolution import pool_distinct, pool_padded
from lexpack.models.neural.embedding import settings_for_vectors, starting_embedding
from lexpack.models.neural.learner import Recipe
from lexpack.models.neural.network import (
    Network,
    NetworkModel,
    choose_device,
    choose_max_length,
    seeded,
    text_column,
)
from lexpack.models.neural.training import fit
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array

_LONGEST_DEFAULT_LENGTH = 2048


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

    def features(self, ids: Tensor, mask: Tensor) -> Tensor:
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


def recipe_for(rows: int, options: ModelOptions) -> Recipe:
    """Return how to train on so many rows. A small set gets small batches, for enough steps."""
    return Recipe(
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
    def train(cls, task: Task, options: ModelOptions) -> Self:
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
            fit(network.to(device), task, recipe_for(len(task.train), options))
        return cls(network, encoder)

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
        network.load_arrays(arrays, assign=True)
        return cls(network.to(choose_device(device), torch.float32), encoder)
