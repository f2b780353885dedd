"""What the torch models have in common: a linear output, a device, a length limit, predicting."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lexpack.batching.padding import Batch, pad_by_length
from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.errors import InputError, check_whole, option, quote
from lexpack.models.calibration import normalised
from lexpack.models.inputs import Inputs
from lexpack.runtime.buffers import Array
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

    def features(self, batch: Batch) -> Tensor:
        """Return [rows, features], which must not depend on the ids of padding."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.output(self.dropout(self.features(batch)))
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

    def apply_to(self, corpus: Corpus, function: Callable[[Batch], Tensor]) -> Array:
        """Return `forward` or `features` of each row of a corpus."""
        shards = Inputs.of_corpus(corpus, ids_only=True)
        return np.concatenate([self.apply_to_inputs(e, corpus.encoder, function) for e in shards])

    def apply_to_inputs(
        self, inputs: Inputs, encoder: Encoder, function: Callable[[Batch], Tensor]
    ) -> Array:
        """Run rows in batches of similar length, without dropout or gradients."""
        if self.training:
            self.eval()
        options: Any = {"max_length": self.max_length, "device": self.device, "include": ["rows"]}
        rows, results = [], []
        ids, firsts = inputs.sequences()
        for batch in pad_by_length(ids, encoder.columns, _TOKENS_SCORED_AT_ONCE, firsts, **options):
            with torch.no_grad():
                results.append(function(batch).cpu().numpy())
            rows.append(batch["rows"].cpu().numpy())
        return np.concatenate(results)[np.concatenate(rows).argsort()]


def arrays_of(module: nn.Module) -> dict[str, Array]:
    """Return the weights. On a CPU they share its memory, and change as it trains."""
    return {name: each.cpu().contiguous().numpy() for name, each in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: Mapping[str, Array], *, assign: bool = False) -> None:
    """Copy weights in, to new tensors if `assign`. Other names or shapes raise `ValueError`."""
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    try:
        module.load_state_dict(tensors, assign=assign)
    except RuntimeError as error:
        raise ValueError("the weights do not fit the settings") from error


class NetworkModel:
    """A trained network, as `Classifier` uses it."""

    def __init__(self, network: Network, encoder: Encoder) -> None:
        self.network = network
        self._encoder = encoder

    def probabilities(self, inputs: Inputs) -> Array:
        logits = self.network.apply_to_inputs(inputs, self._encoder, self.network.forward)
        return normalised(logits, self.network.multi_label)

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self.network.settings(), arrays_of(self.network)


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
        # `torch.manual_seed` would also reseed the GPUs that this does not use.
        torch.default_generator.manual_seed(seed % 2**64)
        if device.type != "cpu":
            with torch.accelerator.device_index(device.index):
                torch.get_device_module(device).manual_seed(seed % 2**64)
        yield
