"""What the torch models have in common: a linear output, a device, a length limit, predicting."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lexpack.batching.padding import Batch, pad_by_length
from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.errors import InputError, check_whole, option, quote
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.progress import log
from lexpack.schema import Column

_SHORTEST_DEFAULT_LENGTH = 128
_TOKENS_SCORED_AT_ONCE = 8192


class Network(nn.Module):
    """A text's features, which a subclass computes, then dropout and a linear output."""

    def __init__(
        self, features: int, dropout: float, *, classes: int, multi_label: bool, max_length: int
    ) -> None:
        super().__init__()
        check_whole("max_length", max_length, 1)
        self.multi_label, self.max_length = multi_label, max_length
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(features, classes)
        # Starting from about one label a row spares the first steps from learning how rare each is.
        nn.init.constant_(self.output.bias, -math.log(classes) if multi_label else 0.0)

    def features(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Return [rows, features], which must not depend on the ids where `mask` is 0."""
        raise NotImplementedError

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(self.features(ids, mask)))
        return logits

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups. A group's `scale` multiplies the learning rate."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def settings(self) -> dict[str, Any]:
        """Return the keywords that make a network of this shape, as JSON."""
        classes = self.output.out_features
        return {"classes": classes, "multi_label": self.multi_label, "max_length": self.max_length}

    def arrays(self) -> dict[str, Array]:
        """Return the weights. On a CPU they share its memory, and change as it trains."""
        return {
            name: tensor.cpu().contiguous().numpy() for name, tensor in self.state_dict().items()
        }

    def load_arrays(self, arrays: Mapping[str, Array], *, assign: bool = False) -> None:
        """Copy weights in, to new tensors if `assign`. Other names or shapes raise `ValueError`."""
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        try:
            self.load_state_dict(tensors, assign=assign)
        except RuntimeError as error:
            raise ValueError("the weights do not fit the settings") from error

    def score(self, corpus: Corpus) -> Iterator[tuple[Batch, Tensor]]:
        """Yield a corpus in batches of similar length, each with its logits."""
        options: Any = {"max_length": self.max_length, "device": self.device}
        for batch in corpus.batches(
            None, max_tokens=_TOKENS_SCORED_AT_ONCE, bucket=True, **options
        ):
            yield batch, self.logits(batch)

    def logits(self, batch: Batch) -> Tensor:
        """Return a batch's logits, without dropout or gradients."""
        if self.training:
            self.eval()
        with torch.no_grad():
            return self.forward(batch["input_ids"], batch["attention_mask"])


class NetworkModel:
    """A trained network, as `Classifier` uses it."""

    def __init__(self, network: Network, encoder: Encoder) -> None:
        self.network = network
        self._encoder = encoder

    def probabilities(self, ids: Ragged) -> Array:
        network, column = self.network, text_column(self._encoder)
        result = np.empty((len(ids.offsets) - 1, network.output.out_features), np.float32)
        options: Any = {"max_length": network.max_length, "device": network.device}
        for batch in pad_by_length(
            ids, column, _TOKENS_SCORED_AT_ONCE, include=["rows"], **options
        ):
            logits = network.logits(batch)
            shares = logits.sigmoid() if network.multi_label else logits.softmax(1)
            result[batch["rows"].cpu().numpy()] = shares.cpu().numpy()
        return result

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self.network.settings(), self.network.arrays()


def text_column(encoder: Encoder) -> Column:
    """Return the column that a network reads."""
    return {column.name: column for column in encoder.columns}["input_ids"]


def choose_device(name: str | None) -> torch.device:
    """Return the named device, once it has held a tensor; by default a GPU if there is one."""
    if name is None:
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise InputError(
            f"torch cannot use the device {quote(name)} here. Give {option('device')} one such as "
            "cpu or cuda:0, or leave it out."
        ) from error
    return probe.device


def choose_max_length(corpus: Corpus, given: int | None, limit: int) -> int:
    """Return `given`, or else a length of at most `limit` that truncates no row if it can."""
    lengths = corpus.lengths()
    chosen = given or min(max(int(lengths.max()), _SHORTEST_DEFAULT_LENGTH), limit)
    if longer := np.count_nonzero(lengths > chosen):
        log.warning(
            f"{longer:,} of {len(lengths):,} training rows are longer than {chosen:,} tokens, and "
            f"only their start is read; see {option('max_length')}."
        )
    return chosen


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a block, then give the caller's random numbers back."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed % 2**64)
        yield
