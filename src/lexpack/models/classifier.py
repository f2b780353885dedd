"""Training, storing, serving and scoring a text classifier."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder, Texts
from lexpack.encoding.tokenizers import Function
from lexpack.errors import InputError, check_whole, option
from lexpack.models import data as preparing
from lexpack.models import folder
from lexpack.models.catalog import checked_options, model_type
from lexpack.models.metrics import Evaluation
from lexpack.models.model import Model, Targets, is_multi_label, lexicon_of
from lexpack.models.provenance import Provenance
from lexpack.options import ModelOptions, StrPath, declared
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.progress import track
from lexpack.storage.manifest import Stored
from lexpack.storage.paths import local_path

_SCORES_AT_ONCE = 1 << 22


class Classifier:
    """A trained model with its encoder and label names. Get one from `train` or `load`.

    Attributes:
        labels: the label names, in the order of `predict_proba`'s columns.
        multi_label: whether a text may have several labels.
        encoder: what turns texts into the model's ids.
        reading: how its training data was read, as `Dataset.reading` has it.
        summary: the `model` name, the `seed`, the training `rows`, and the `accuracy` on those of
            the dev and test splits that the data had.
        path: its folder, or None in memory.
    """

    def __init__(
        self,
        model: Model,
        encoder: Encoder,
        summary: Mapping[str, Any],
        provenance: Provenance | None,
        path: Path | None = None,
    ) -> None:
        self.labels = list(lexicon_of("labels", encoder))
        self.multi_label = is_multi_label(encoder)
        self.encoder = encoder
        self.reading = encoder.reading
        self.summary = dict(summary)
        self.path = path
        self._model, self._provenance = model, provenance
        self._is_always_labelled = bool(summary["always_labelled"])

    @classmethod
    def train(
        cls,
        data: Any,
        out: StrPath | None = None,
        *,
        model: str = "fasttext",
        seed: int = 0,
        overwrite: bool = False,
        **options: Any,
    ) -> Self:
        """Train on the `train` split, and store the result whole or not at all.

        Args:
            data: a dataset or its path, a corpus, or any source that `lexpack.build` reads. A raw
                source is built in memory, with the settings that suit the model.
            out: the model's folder, or None to keep it in memory only.
            model: `fasttext`, `textcnn` or `bert`.
            seed: fixes every random choice. `fasttext` is the same on any number of cores.
            overwrite: replace a model in `out`. The old one stays usable until the new is whole.
            **options: the model's own (`epochs`, `batch_size`, `learning_rate`, `max_length`,
                `device`, `vectors`, `vectors_vocab`, `pretrained`) and, for a raw source, the
                keywords of `lexpack.build`.

        Raises:
            InputError: the data cannot be learnt from, or the model does not take an option.
            ConflictError: `out` holds something else. This is found before any work is done.
        """
        check_whole("seed", seed, 0)
        seed, kind, own = int(seed), model_type(model), checked_options(model, options)
        building = {
            key: value
            for key, value in options.items()
            if key not in declared(ModelOptions) and value is not None
        }
        root = None if out is None else local_path(out)
        with folder.drafting(root, overwrite=overwrite) if root else nullcontext() as draft:
            splits = preparing.built_splits(data, building)
            splits = splits or preparing.raw_splits(data, kind, own, seed, building)
            task = preparing.task_of(splits, seed)
            if root:
                task = replace(task, checkpoint=folder.checkpoint_path(root, model, task, own))
            summary = {
                "model": model,
                "seed": seed,
                "rows": len(task.train),
                "always_labelled": bool(task.train.lengths("labels").all()),
            }
            provenance = Provenance.of(splits, preparing.training_name(splits))
            trained = cls(kind.train(task, own), task.train.encoder, summary, provenance)
            trained.summary["accuracy"] = {
                name: trained.evaluate(corpus).accuracy
                for name, corpus in splits.items()
                if name in ("dev", "test") and corpus is not task.train
                if preparing.is_scorable(corpus)
            }
            if draft:
                stored = folder.write_model(
                    draft, trained._model, trained.encoder, trained.summary, provenance
                )
                trained.path = stored.root
        return trained

    @classmethod
    def load(
        cls, path: StrPath, *, device: str | None = None, tokenizer: Function | None = None
    ) -> Self:
        """Open a model's folder, which needs neither its dataset nor the network. No code is run.

        Args:
            path: the folder that `train` wrote.
            device: where a torch model runs. By default a GPU, if there is one.
            tokenizer: the function that the data was built with, if it was.

        Raises:
            DamagedError: a file is missing or altered, or the format is newer than this lexpack.
        """
        stored = Stored.open(local_path(path), folder.KIND)
        encoder = Encoder.read(stored, tokenizer)
        model = folder.read_model(stored, encoder, device)
        others = ("settings", "reading", "provenance")
        summary = {key: value for key, value in stored.content.items() if key not in others}
        with stored.interpreting():
            return cls(model, encoder, summary, folder.read_provenance(stored), stored.root)

    def predict(self, texts: Texts) -> list[Any]:
        """Return each text's likeliest label, or for a multi-label model a list of labels.

        That list has the labels of probability 0.5 or more, likeliest first. If every training row
        had a label, it has at least the likeliest.
        """
        if self.multi_label:
            return [[label for label, _ in row] for row in self.rank(texts)]
        answers: list[str] = []
        for block in self._probabilities(self._encode(texts)):
            answers += self._names[block.argmax(1)].tolist()
        return answers

    def predict_proba(self, texts: Texts) -> Array:
        """Return float32 [texts, labels]. A row sums to 1, unless the model is multi-label."""
        none = np.zeros((0, len(self.labels)), np.float32)
        return np.concatenate([none, *self._probabilities(self._encode(texts))])

    def rank(self, texts: Texts, top_k: int | None = None) -> list[list[tuple[str, float]]]:
        """Return each text's `(label, probability)` pairs, likeliest first.

        They are the `top_k` likeliest, or by default those that `predict` gives.
        """
        if top_k is not None:
            check_whole("top_k", top_k, 1)
        ranked: list[list[tuple[str, float]]] = []
        for block in self._probabilities(self._encode(texts)):
            counts = self._chosen(block).sum(1) if top_k is None else np.full(len(block), top_k)
            width = int(counts.max())
            best = block.argmax(1)[:, None] if width == 1 else (-block).argsort(1, "stable")
            best = best[:, :width]
            names, shares = self._names[best].tolist(), np.take_along_axis(block, best, 1).tolist()
            rows = zip(names, shares, counts.tolist(), strict=True)
            ranked += (list(zip(a[:count], b, strict=False)) for a, b, count in rows)
        return ranked

    def evaluate(self, corpus: Any, *, split: str | None = None, **options: Any) -> Evaluation:
        """Score labelled data. Labels are matched by name; one that the model lacks is missed.

        Of the source that the model was trained on, it scores only the rows that were held out.

        Args:
            corpus: a corpus, a dataset or its path, or any source that `lexpack.build` reads.
            split: which split to score. By default test, dev, or the only one. Training rows are
                scored only if it is `train`.
            **options: how to read a raw source, as for `lexpack.build`.

        Raises:
            InputError: the data was built with another vocabulary or tokenizer than the model's,
                has none of its labels, or is what it was trained on.
        """
        chosen = preparing.scoring_corpus(corpus, split, options, self.encoder, self._provenance)
        return self._score(chosen)

    def __repr__(self) -> str:
        place = f"at {self.path}" if self.path else "in memory"
        return f"<Classifier: {self.summary['model']} with {len(self.labels):,} labels, {place}>"

    @cached_property
    def _names(self) -> Array:
        return np.array(self.labels, object)

    def _encode(self, texts: Texts) -> Ragged:
        if isinstance(texts, list) and len(texts) == 1 and isinstance(texts[0], str):
            ids = self.encoder.ids(texts[0])  # What a server asks for, by a quicker path.
            return Ragged(ids.astype(np.uint32), np.array([0, len(ids)]))
        return self.encoder.encode(texts)

    def _probabilities(self, ids: Ragged) -> Iterator[Array]:
        """Yield blocks of rows, so that many texts with many labels take bounded memory."""
        step = max(_SCORES_AT_ONCE // len(self.labels), 1)
        for start in range(0, len(ids.offsets) - 1, step):
            offsets = ids.offsets[start : start + step + 1]
            block = Ragged(ids.values[offsets[0] : offsets[-1]], offsets - offsets[0])
            yield self._model.probabilities(block)

    def _chosen(self, probabilities: Array) -> Array:
        """Return which labels are predicted for each row."""
        chosen = (probabilities >= 0.5) & self.multi_label
        if self._is_always_labelled:
            chosen[np.arange(len(chosen)), probabilities.argmax(1)] = True
        return chosen

    def _score(self, corpus: Corpus) -> Evaluation:
        if is_multi_label(corpus.encoder) and not self.multi_label:
            raise InputError(
                "The data has several labels a row, and the model gives one. "
                f"Train it with {option('multi_label')}."
            )
        rows, own = Targets.of(corpus)
        labels, matches = preparing.match_labels(corpus, own, self.encoder)
        targets = Targets(rows, matches[own])

        def blocks() -> Iterator[Array]:
            with track("Scoring", len(corpus)) as advance:
                for ids in corpus.blocks():
                    for block in self._probabilities(ids):
                        yield block
                        advance(len(block))

        def tables() -> Iterator[tuple[Array, Array, Array]]:
            start = 0
            for block in blocks():
                truth = targets.table(np.arange(start, start + len(block)), len(labels))
                margin = ((0, 0), (0, len(labels) - len(self.labels)))
                yield truth, np.pad(self._chosen(block), margin), block.argmax(1)
                start += len(block)

        if self.multi_label:
            return Evaluation.multi_label(labels, tables())
        predicted = np.concatenate([block.argmax(1) for block in blocks()])
        return Evaluation.single_label(labels, targets.labels, predicted)
