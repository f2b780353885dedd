"""Static embeddings in model2vec's format: a text's vector is the mean of its tokens' vectors."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy
from safetensors import SafetensorError
from scipy import sparse

from lexpack.encoding.hub import files_of, json_object
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.errors import InputError, check_whole, option
from lexpack.models.arrays import checked_array
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array, offsets_from

_DEFAULT_LENGTH = 512  # As in model2vec.


def is_static(name: str) -> bool:
    """Tell a model2vec folder from a transformer's, whose configuration names its architecture."""
    config = files_of(name)("config.json")
    return config is not None and json_object(config).get("model_type") in (None, "model2vec")


class StaticEmbedder:
    """Averages a table's rows. Token `i` has `weights[i]` times row `mapping[i]`."""

    kind = "static"

    def __init__(self, tokenizer: Pretrained, arrays: Mapping[str, Array], max_length: int) -> None:
        check_whole("max_length", max_length, 1)
        tokens = len(tokenizer.lexicon)
        arrays = {"weights": np.ones(tokens), "mapping": np.arange(tokens), **arrays}
        self._stored = {name: arrays[name] for name in ("embeddings", "weights", "mapping")}
        table = checked_array(arrays, "embeddings", np.float64, None, None).astype(np.float32)
        self._weights = checked_array(arrays, "weights", np.float64, tokens).astype(np.float32)
        self._mapping = checked_array(arrays, "mapping", np.int64, tokens, below=len(table))
        if self._mapping.min() < 0:
            raise ValueError("mapping has a negative value")
        self._tokenizer, self._table, self._max_length = tokenizer, table, max_length
        self.shape = 1, table.shape[1]

    @classmethod
    def open(cls, name: str, options: ModelOptions, texts: pa.Array) -> Self:
        if options.get("device", "cpu") != "cpu":
            raise InputError(f"Static embeddings run on the CPU; leave out {option('device')}.")
        definition, weights = map(files_of(name), ("tokenizer.json", "model.safetensors"))
        try:
            if definition is None or weights is None:
                raise ValueError("it lacks tokenizer.json or model.safetensors")
            arrays = safetensors.numpy.load_file(weights)
            length = options.get("max_length", _DEFAULT_LENGTH)
            return cls(from_json(definition.read_bytes()), arrays, length)
        except (LookupError, SafetensorError, TypeError, ValueError) as error:
            raise InputError(f"Cannot open {name} as a model2vec model: {error!r}") from error

    def __call__(self, texts: pa.Array) -> Array:
        ids, offsets = self._tokenizer.encode(texts)
        places = np.arange(len(ids)) - offsets[:-1].repeat(np.diff(offsets))
        is_read = (places < self._max_length) & (ids != self._tokenizer.lexicon.unk_id)
        ids, offsets = ids[is_read], offsets_from(is_read)[offsets]
        cells = self._weights[ids], self._mapping[ids], offsets
        sums = sparse.csr_array(cells, (len(texts), len(self._table))) @ self._table
        means: Array = sums / np.diff(offsets).clip(1).astype(np.float32)[:, None]
        return means[:, None]

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        definition = np.frombuffer(self._tokenizer.definition.encode(), np.uint8)
        return {"max_length": self._max_length}, {**self._stored, "tokenizer.json": definition}

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, Array], device: str | None
    ) -> Self:
        return cls(from_json(arrays["tokenizer.json"].tobytes()), arrays, settings["max_length"])
