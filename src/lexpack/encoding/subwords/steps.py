"""Reading the parts of a `tokenizer.json`."""

from collections.abc import Mapping
from typing import Any


def steps_of(definition: Mapping[str, Any], stage: str) -> list[Mapping[str, Any]]:
    """Return the steps of the `normalizer` or the `pre_tokenizer`, with sequences flattened."""
    return _flattened(definition.get(stage))


def _flattened(step: Mapping[str, Any] | None) -> list[Mapping[str, Any]]:
    if step is None or step["type"] != "Sequence":
        return [] if step is None else [step]
    inner = step.get("normalizers") or step.get("pretokenizers") or ()
    return [each for part in inner for each in _flattened(part)]


def added_tokens(
    definition: Mapping[str, Any], *, normalized: bool | None = None
) -> list[Mapping[str, Any]]:
    """Return the added tokens: all, or those that are looked for before or after normalising."""
    listed = definition.get("added_tokens", ())
    return [each for each in listed if normalized in (None, each["normalized"])]


def model_ids(definition: Mapping[str, Any]) -> dict[str, int]:
    """Return the id of each of the model's own tokens. Unigram lists them with their scores."""
    vocab = definition["model"]["vocab"]
    return dict(vocab) if isinstance(vocab, dict) else {e[0]: at for at, e in enumerate(vocab)}
