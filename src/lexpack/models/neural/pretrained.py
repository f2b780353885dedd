"""Opening a pretrained transformers encoder, without running any code that comes with it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from lexpack.encoding.definitions import has_capitals
from lexpack.encoding.hub import find_definition
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.errors import InputError, option, quote
from lexpack.runtime.progress import log

# Models with a decoder whose encoder stands alone, as it does in sentence-t5 and GTR.
_T5_FAMILY = ("t5", "mt5", "umt5")


def tokenizer_of(name: str) -> Pretrained:
    """Return a model's tokenizer. It lower-cases if the vocabulary has no capitals."""
    definition = find_definition(name)
    own = from_json(definition)
    return own if own.lowercase or has_capitals(own.lexicon.tokens) else from_json(definition, True)


def length_limit(model: Any, given: int | None, usual: int) -> int:
    """Return how many tokens of a text to read: `given`, or `usual` if the model reads so many."""
    positions = _longest_input(model)
    if given and positions and given > positions:
        raise InputError(
            f"{option('max_length')} is {given:,}, but the model reads at most {positions:,}."
        )
    return given or min(positions or usual, usual)


def open_encoder(name: str, tokens: int) -> Any:
    """Return a model without its head, in float32. Its tokenizer has so many tokens."""
    with _opening(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder and config.model_type not in _T5_FAMILY:
            raise ValueError("it has a decoder; give an encoder such as BERT or RoBERTa")
        model, report = _auto_class(config).from_pretrained(
            name,
            config=_config_from(config.to_dict()),
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
    if len(model.get_input_embeddings().weight) < tokens:
        raise InputError(f"The tokenizer of {name} has more tokens than its model knows.")
    # The optimiser's state takes each weight's layout, and safetensors stores only contiguous ones.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.contiguous()
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        log.warning("%s lacks the weights %s, so they start at random.", name, quote(missing))
    return model


def blank_encoder(description: Mapping[str, Any]) -> Any:
    """Return an untrained model of the kind that `describe` gave. It reads no file."""
    config = _config_from(description)
    return _auto_class(config).from_config(config, dtype=torch.float32, trust_remote_code=False)


def describe(model: Any) -> dict[str, Any]:
    """Return a model's configuration, as JSON."""
    return _inert(model.config.to_dict())


def _longest_input(model: Any) -> int | None:
    """Return how many tokens the model has positions for, or None if it has no limit."""
    positions = getattr(model.config, "max_position_embeddings", 0)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # Models such as RoBERTa number positions from there.
    return positions if positions > 0 else None


def _auto_class(config: Any) -> Any:
    is_t5 = config.model_type in _T5_FAMILY
    return transformers.AutoModelForTextEncoding if is_t5 else transformers.AutoModel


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
