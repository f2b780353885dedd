"""Fine-tuning a pretrained transformers encoder, without running any code that comes with it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import fspath
from typing import Any, ClassVar, Self

import torch
import transformers
from torch import Tensor

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.encoding.definitions import has_capitals
from lexpack.encoding.hub import find_definition
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.errors import InputError, option, quote
from lexpack.models.model import Task, text_field
from lexpack.models.neural.network import (
    Network,
    NetworkModel,
    choose_device,
    choose_max_length,
    seeded,
    text_column,
)
from lexpack.models.neural.trainer import Schedule, fit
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
        return {**super().settings(), "config": _describe(self.body)}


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
            body = _open_encoder(name)
            if len(body.get_input_embeddings().weight) < text_column(encoder).size:
                raise InputError(f"The tokenizer of {name} has more tokens than its model knows.")
            length = _max_length(task, options, _longest_input(body))
            network = TransformerNetwork(
                body, classes=task.classes, multi_label=task.multi_label, max_length=length
            )
            schedule = Schedule(
                epochs=options.get("epochs", 3),
                batch_size=options.get("batch_size", max(_TOKENS_A_BATCH // max(length, 128), 1)),
                learning_rate=options.get("learning_rate", 5e-5),
                warm_up=0.05,
                clip=1.0,
                bucket=True,
            )
            fit(network.to(device), task, schedule)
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
            network = TransformerNetwork(_blank_encoder(common.pop("config")), **common)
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


def _open_encoder(name: str) -> Any:
    """Return a model without its head, in float32."""
    with _opening(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise ValueError("it has a decoder; give an encoder such as BERT or RoBERTa")
        model, report = transformers.AutoModel.from_pretrained(
            name,
            config=_config_from(config.to_dict()),
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
    # The optimiser's state takes each weight's layout, and safetensors stores only contiguous ones.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.contiguous()
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        log.warning("%s lacks the weights %s, so they start at random.", name, quote(missing))
    return model


def _blank_encoder(description: Mapping[str, Any]) -> Any:
    """Return an untrained model of the kind that `_describe` gave. It reads no file."""
    config = _config_from(description)
    return transformers.AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)


def _describe(model: Any) -> dict[str, Any]:
    """Return a model's configuration, as JSON."""
    return _inert(model.config.to_dict())


def _longest_input(model: Any) -> int | None:
    """Return how many tokens the model has positions for, or None if it has no limit."""
    positions = getattr(model.config, "max_position_embeddings", 0)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # Models such as RoBERTa number positions from there.
    return positions if positions > 0 else None


def _config_from(description: Mapping[str, Any]) -> Any:
    return transformers.AutoConfig.for_model(**_inert(description))


def _inert(description: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the settings, at any depth, that name a path, or code for transformers to fetch."""

    def is_inert(key: str) -> bool:
        names_code = key in ("auto_map", "quantization_config") or key.endswith("_implementation")
        return not (names_code or key.startswith("_"))

    kept: dict[str, Any] = json.loads(
        json.dumps(description),
        object_hook=lambda entries: {key: entries[key] for key in filter(is_inert, entries)},
    )
    return kept


@contextmanager
def _opening(name: str) -> Iterator[None]:
    """Turn failures into one message, and silence the loading bar and table of unused weights."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    # Unlike disable_progress_bar, this leaves the bar of a download. Early versions lack it.
    set_hook = getattr(transformers.logging, "set_tqdm_hook", lambda hook: None)
    hook = set_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    try:
        yield
    except Exception as error:  # The hub, the tokenizers and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot open the pretrained model {name}: {cause}. {option('pretrained')} takes a hub "
            "name or a folder, of a model that needs no code of its own."
        ) from error
    finally:
        set_hook(hook)
        transformers.logging.set_verbosity(verbosity)
