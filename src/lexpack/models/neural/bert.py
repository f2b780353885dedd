"""Fine-tuning a pretrained transformers encoder."""

from collections.abc import Mapping
from os import fspath
from typing import Any, ClassVar, Self

from torch import Tensor

from lexpack.dataset.corpus import Corpus
from lexpack.encoding.definitions import has_capitals
from lexpack.encoding.encoder import Encoder
from lexpack.encoding.hub import find_definition
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.errors import InputError, option
from lexpack.models.model import Task
from lexpack.models.neural import pretrained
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
from lexpack.models.targets import text_field
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log

# The one BERT that reads both Chinese and English.
_DEFAULT_PRETRAINED = "google-bert/bert-base-multilingual-cased"
_LONGEST_DEFAULT_LENGTH = 512
_TOKENS_A_BATCH = 4096


class TransformerNetwork(Network):
    """An encoder's last layer, averaged over the tokens: that needs no pooler and no [CLS]."""

    def __init__(self, body: Any, **common: Any) -> None:
        super().__init__(body.config.hidden_size, 0.1, **common)
        self.body = body

    def features(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.body(input_ids=ids, attention_mask=mask)[0]
        real = mask.unsqueeze(2)
        return states.masked_fill(real == 0, 0).sum(1) / real.sum(1).clamp(min=1)

    def parameter_groups(self) -> list[dict[str, Any]]:
        weights = list(self.body.parameters())
        return [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": 0.01},
            {"params": [each for each in weights if each.ndim <= 1], "weight_decay": 0.0},
            # The output starts from nothing, and the rate is one for weights that are nearly right.
            {"params": list(self.output.parameters()), "weight_decay": 0.0, "scale": 10},
        ]

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "config": pretrained.describe(self.body)}


class Bert(NetworkModel):
    """Any transformers encoder with a linear output, fine-tuned whole."""

    options: ClassVar[frozenset[str]] = frozenset(
        {"epochs", "batch_size", "learning_rate", "max_length", "device", "pretrained"}
    )

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        name = fspath(options.get("pretrained", _DEFAULT_PRETRAINED))
        is_cased = has_capitals(_tokenizer_of(name).lexicon.tokens)
        return {"tokenizer": f"hf:{name}", "lowercase": None if is_cased else True}

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> Self:
        name = fspath(options.get("pretrained", _DEFAULT_PRETRAINED))
        device, encoder = choose_device(options.get("device")), task.train.encoder
        _check_tokenizer(task.train, name)
        with seeded(task.seed, device):
            body = pretrained.open_encoder(name)
            if len(body.get_input_embeddings().weight) < text_column(encoder).size:
                raise InputError(f"The tokenizer of {name} has more tokens than its model knows.")
            length = _max_length(task, options, pretrained.longest_input(body))
            network = TransformerNetwork(
                body, classes=task.classes, multi_label=task.multi_label, max_length=length
            )
            recipe = Recipe(
                epochs=options.get("epochs", 3),
                batch_size=options.get("batch_size", max(_TOKENS_A_BATCH // max(length, 128), 1)),
                learning_rate=options.get("learning_rate", 5e-5),
                warm_up=0.05,
                clip=1.0,
                bucket=True,
            )
            fit(network.to(device), task, recipe)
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
        target, common = choose_device(device), dict(settings)
        with seeded(0, target):
            network = TransformerNetwork(pretrained.blank_encoder(common.pop("config")), **common)
        network.load_arrays(arrays)
        return cls(network.to(target), encoder)


def _max_length(task: Task, options: ModelOptions, positions: int | None) -> int:
    given = options.get("max_length")
    if given and positions and given > positions:
        raise InputError(
            f"{option('max_length')} is {given:,}, but the model reads at most {positions:,}."
        )
    limit = min(positions or _LONGEST_DEFAULT_LENGTH, _LONGEST_DEFAULT_LENGTH)
    return choose_max_length(task.train, given, limit)


def _tokenizer_of(name: str) -> Pretrained:
    return from_json(find_definition(name))


def _check_tokenizer(corpus: Corpus, name: str) -> None:
    """Refuse ids that mean something else to the model than they do to the dataset."""
    ours = text_field(corpus.encoder).loaded
    tokens = _tokenizer_of(name).lexicon.tokens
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
