"""Opening a transformers model, by name or from a folder, without running code of its own."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from lexpack.errors import InputError, option, quote
from lexpack.runtime.progress import log


def open_encoder(name: str) -> Any:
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


def blank_encoder(description: Mapping[str, Any]) -> Any:
    """Return an untrained model of the kind that `describe` gave. It reads no file."""
    config = _config_from(description)
    return transformers.AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)


def describe(model: Any) -> dict[str, Any]:
    """Return a model's configuration, as JSON."""
    return _inert(model.config.to_dict())


def longest_input(model: Any) -> int | None:
    """Return how many tokens the model has positions for, or None if it has no limit."""
    positions = getattr(model.config, "max_position_embeddings", 0)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa and its kin number positions from there.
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
