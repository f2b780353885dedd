"""Fine-tuning a pretrained transformers encoder."""

import math
from collections.abc import Container, Mapping
from copy import deepcopy
from os import fspath
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from lexpack.batching.padding import Batch
from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.encoding.definitions import has_capitals
from lexpack.encoding.pretrained import Pretrained
from lexpack.errors import InputError, option
from lexpack.models.folds import sample_rows, trial_folds, without_rows
from lexpack.models.logistic import fit_logistic, label_matrix
from lexpack.models.model import Targets, Task, Trial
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
from lexpack.models.neural.pretrained import (
    blank_encoder,
    describe,
    length_limit,
    open_encoder,
    tokenizer_of,
)
from lexpack.models.neural.trainer import Run, fit, trial_of
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log

# The one BERT that reads both Chinese and English.
_DEFAULT_PRETRAINED = "google-bert/bert-base-multilingual-cased"
_LONGEST_DEFAULT_LENGTH = 512
_TOKENS_A_BATCH = 4096
_FEW_ROWS = 2_000
_LEAST_STEPS, _MOST_EPOCHS = 300, 20
_MOST_PROBED_ROWS = 5_000
# Low, because an output that is already sure of the training rows gives the encoder no gradient.
_PROBE_COST = 3


class TransformerNetwork(Network):
    """An encoder's last layer, averaged over the tokens: that needs no pooler and no [CLS]."""

    def __init__(self, body: Any, **common: Any) -> None:
        super().__init__(body.config.hidden_size, 0.0, **common)
        self.body = body

    def keys(self, offered: Container[str]) -> list[str]:
        """Return the keys of a batch that the encoder reads. Some encoders have no token types."""
        has_types = getattr(self.body.config, "type_vocab_size", 0) > 1
        types = ["token_type_ids"] if has_types and "token_type_ids" in offered else []
        return ["input_ids", "attention_mask", *types]

    def features(self, batch: Batch) -> Tensor:
        states: Tensor = self.body(**{key: batch[key] for key in self.keys(batch)})[0]
        real: Tensor = batch["attention_mask"].unsqueeze(2)
        return states.masked_fill(real == 0, 0).sum(1) / real.sum(1).clamp(min=1)

    def parameter_groups(self) -> list[dict[str, Any]]:
        weights = list(self.body.parameters())
        return [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": 0.01},
            {"params": [each for each in weights if each.ndim <= 1], "weight_decay": 0.0},
            # The rate is one for pretrained weights, and the output has much further to go.
            {"params": list(self.output.parameters()), "weight_decay": 0.0, "scale": 10},
        ]

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "config": describe(self.body)}


class Bert(NetworkModel):
    """Any transformers encoder with a linear output, fine-tuned whole."""

    options: ClassVar[frozenset[str]] = frozenset(
        {"epochs", "batch_size", "learning_rate", "max_length", "device", "pretrained"}
    )

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        name = fspath(options.get("pretrained", _DEFAULT_PRETRAINED))
        return {"tokenizer": f"hf:{name}", "lowercase": tokenizer_of(name).lowercase or None}

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> tuple[Self, Trial | None]:
        """Tune the encoder. A small set without dev is learnt whole, after a side run."""
        name = fspath(options.get("pretrained", _DEFAULT_PRETRAINED))
        device, encoder = choose_device(options.get("device")), task.train.encoder
        _check_tokenizer(task.train, name)
        with seeded(task.seed, device):
            body, given = open_encoder(name, text_column(encoder).size), options.get("max_length")
            limit = length_limit(body, given, _LONGEST_DEFAULT_LENGTH)
            length = choose_max_length(task.train, given, limit)
            network = TransformerNetwork(
                body, classes=task.classes, multi_label=task.multi_label, max_length=length
            ).to(device)
            schedule = _schedule(len(task.train), length, options)
            if task.dev is None and len(task.train) <= _FEW_ROWS:
                trial = _side_trial(network, task, schedule)
                _tune(network, Run(task.train, None, schedule, task.seed, task.checkpoint))
            else:
                trial = _tune(network, Run.of(task, schedule))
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
        target, common = choose_device(device), dict(settings)
        with seeded(0, target):
            network = TransformerNetwork(blank_encoder(common.pop("config")), **common)
        load_arrays(network, arrays)
        return cls(network.to(target), encoder)


def _schedule(rows: int, length: int, options: ModelOptions) -> Schedule:
    """Return how to train on so many rows. A small set gets more passes, for enough steps."""
    largest = max(_TOKENS_A_BATCH // max(length, 128), 1)
    size = options.get("batch_size", min(largest, 16 if rows <= _FEW_ROWS else 32))
    epochs = min(max(math.ceil(_LEAST_STEPS * size / rows), 3), _MOST_EPOCHS)
    return Schedule(
        epochs=options.get("epochs", epochs),
        batch_size=size,
        learning_rate=options.get("learning_rate", 5e-5),
        warm_up=0.05,
        clip=1.0,
        bucket=True,
    )


def _fit_output(network: TransformerNetwork, corpus: Corpus, seed: int) -> None:
    """Fit the output to the frozen encoder, so that its first errors do not damage the encoder.

    This is linear probing before fine-tuning (Kumar et al., 2022).
    """
    sample = corpus.take(sample_rows(len(corpus), _MOST_PROBED_ROWS, seed))
    features = network.apply_to(sample, network.features)
    centre = features.mean(0)
    scale = max(float(np.linalg.norm(features - centre, axis=1).mean()), 1e-6)
    truth = label_matrix(Targets.of(sample), len(sample), network.output.out_features)
    weights, intercepts = fit_logistic(
        (features - centre) / scale, truth, _PROBE_COST, network.multi_label
    )
    weights /= scale
    load_arrays(network.output, {"weight": weights.T, "bias": intercepts - centre @ weights})


def _tune(network: TransformerNetwork, run: Run) -> Trial | None:
    _fit_output(network, run.train, run.seed)
    return fit(network, run)


def _side_trial(network: TransformerNetwork, task: Task, schedule: Schedule) -> Trial | None:
    """Train a copy without a fifth of the rows, and return its answers for those."""
    folds = trial_folds(task)[:2]
    if not folds or sum(map(len, folds)) == len(task.train):
        return None
    rows = np.sort(np.concatenate(folds))
    log.info(f"First a run without {len(rows):,} of the rows, to estimate the accuracy.")
    copy, checkpoint = deepcopy(network), task.checkpoint
    checkpoint = checkpoint and checkpoint.with_suffix(".side" + checkpoint.suffix)
    _tune(copy, Run(without_rows(task.train, rows), None, schedule, task.seed, checkpoint))
    held_out = task.train.take(rows)
    return trial_of(copy, held_out, copy.apply_to(held_out, copy.forward))


def _check_tokenizer(corpus: Corpus, name: str) -> None:
    """Refuse ids that mean something else to the model than they do to the dataset."""
    ours = corpus.encoder.text.loaded
    tokens = tokenizer_of(name).lexicon.tokens
    if not isinstance(ours, Pretrained) or ours.lexicon.tokens != tokens:
        raise InputError(
            f"The data was not encoded with the tokenizer of {name}. Train from the raw text, "
            f"build the dataset with --tokenizer hf:{name}, or give {option('pretrained')} the "
            "model whose tokenizer it has."
        )
    if ours.lowercase or has_capitals(tokens):
        return
    cause = f"{name} knows no capitals and the data keeps them, so words that have any are unknown."
    remedy = f"Train from the raw text, or build the dataset with {option('lowercase')}."
    if any(ours.lexicon.unk_id in block.values for block in corpus.blocks()):
        raise InputError(f"{cause} {remedy}")
    log.warning("%s No training row has one, but new texts may. %s", cause, remedy)
