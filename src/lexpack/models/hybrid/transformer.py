"""A frozen transformer's layers, each averaged over a text's tokens."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch

from lexpack.batching.padding import Batch, pad_by_length
from lexpack.encoding.interned import take_rows
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.errors import check_whole
from lexpack.models.folds import sample_rows
from lexpack.models.hybrid.int8 import quantised
from lexpack.models.neural import pretrained
from lexpack.models.neural.network import arrays_of, choose_device, load_arrays, seeded
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array, number_array
from lexpack.runtime.progress import track
from lexpack.runtime.threads import map_ordered
from lexpack.schema import Column

_DEFAULT_LENGTH = 256  # Sentence encoders are trained on no more, and the n-grams read the rest.
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384  # In a batch. On a CPU, it should stay in the cache.
_MANY_TEXTS = 100
_COMPARED_TEXTS = 32
_MOST_ERROR = 0.03  # Of the variance between texts. Some encoders have outliers that 8 bits ruin.


class TransformerEmbedder:
    """Gives three views: the lower layers, the upper layers, and the last layer.

    The last layer has a text's meaning. The others keep more of its form and its tone.
    """

    kind = "transformer"

    def __init__(self, tokenizer: Pretrained, body: Any, max_length: int, int8: bool) -> None:
        check_whole("max_length", max_length, 1)
        self._tokenizer, self._body, self._max_length = tokenizer, body.eval(), max_length
        self._int8 = int8
        self._runner = (quantised(body) if int8 else None) or body
        self.shape = 3, int(body.config.hidden_size)

    @classmethod
    def open(cls, name: str, options: ModelOptions, texts: pa.Array) -> Self:
        """It uses 8-bit arithmetic if that hardly changes the embeddings of some of the texts."""
        device = choose_device(options.get("device"))
        tokenizer = pretrained.tokenizer_of(name)
        with seeded(0, device):
            body = pretrained.open_encoder(name, len(tokenizer.lexicon)).to(device)
        length = pretrained.length_limit(body, options.get("max_length"), _DEFAULT_LENGTH)
        exact, quick = (cls(tokenizer, body, length, int8) for int8 in (False, True))
        if quick._runner is body:
            return exact
        sample = texts.take(number_array(sample_rows(len(texts), _COMPARED_TEXTS, 0)))
        true = exact(sample)
        spread = np.square(true - true.mean(0)).sum(axis=(0, 2))
        error = np.square(quick(sample) - true).sum(axis=(0, 2))
        return quick if (error <= _MOST_ERROR * spread).all() else exact

    def __call__(self, texts: pa.Array) -> Array:
        views = np.empty((len(texts), *self.shape), np.float32)
        are_many = len(texts) >= _MANY_TEXTS
        with track("Embedding", len(texts)) if are_many else nullcontext(int) as advance:
            for rows, block in self._each(self._batches(texts), are_many):
                views[rows] = block
                advance(len(rows))
        return views

    def _batches(self, texts: pa.Array) -> Iterator[Batch]:
        """Yield batches by length. On a CPU they have no padding, which would only cost time."""
        tokenizer, device = self._tokenizer, self._body.device
        ids, lexicon = tokenizer.encode(texts, with_specials=True), tokenizer.lexicon
        ends: Any = {"head": len(tokenizer.template.head), "tail": len(tokenizer.template.tail)}
        column = Column("input_ids", "tokens", "tokens", len(lexicon), lexicon.pad_id or 0, **ends)
        options: Any = {"max_length": self._max_length, "device": device, "include": ["rows"]}
        is_cpu = device.type == "cpu"
        groups = np.diff(ids.offsets).clip(0, self._max_length) * is_cpu
        for rows in (np.flatnonzero(groups == each) for each in np.unique(groups)):
            size = _CPU_TOKENS if is_cpu else _GPU_TOKENS
            for batch in pad_by_length(take_rows(ids, rows), [column], size, **options):
                yield {**batch, "rows": rows[batch["rows"].cpu().numpy()]}

    def _each(self, batches: Iterable[Batch], are_many: bool) -> Iterator[tuple[Array, Array]]:
        """Embed batches. On a CPU, a batch for each core is quicker than all cores on each."""
        threads = torch.get_num_threads()
        if not are_many or self._body.device.type != "cpu":
            yield from map(self._embed, batches)
            return
        try:
            with ThreadPoolExecutor(
                threads, initializer=torch.set_num_threads, initargs=(1,)
            ) as pool:
                yield from map_ordered(pool, self._embed, batches)
        finally:
            torch.set_num_threads(threads)

    def _embed(self, batch: Batch) -> tuple[Array, Array]:
        ids, mask = batch["input_ids"], batch["attention_mask"]
        with torch.inference_mode():
            output = self._runner(input_ids=ids, attention_mask=mask, output_hidden_states=True)
            shares = (mask / mask.sum(1, keepdim=True).clamp(min=1)).unsqueeze(1)
            means = torch.cat(
                [shares @ each for each in (*output.hidden_states[:-1], output[0])], 1
            )
            middle = (means.shape[1] - 1) // 2
            views = means[:, : max(middle, 1)].mean(1), means[:, middle:-1].mean(1), means[:, -1]
            # A text without tokens has no attention to share out, which gives NaN.
            return batch["rows"], torch.stack(views, 1).nan_to_num().cpu().numpy()

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        config = pretrained.describe(self._body)
        settings = {"max_length": self._max_length, "int8": self._int8, "config": config}
        definition = np.frombuffer(self._tokenizer.definition.encode(), np.uint8)
        return settings, {**arrays_of(self._body), "tokenizer.json": definition}

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, Array], device: str | None
    ) -> Self:
        target, weights = choose_device(device), dict(arrays)
        tokenizer = from_json(weights.pop("tokenizer.json").tobytes())
        with seeded(0, target):
            body = pretrained.blank_encoder(settings["config"])
        load_arrays(body, weights)
        return cls(tokenizer, body.to(target), settings["max_length"], bool(settings["int8"]))
