"""Training, storing, serving and scoring a text classifier."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pyarrow as pa

from lexpack.dataset.encoder import Texts
from lexpack.encoding.tokenizers import Function
from lexpack.errors import InputError, check_whole, option, quote
from lexpack.models import data as preparing
from lexpack.models import folder
from lexpack.models.catalog import checked_options, export_model
from lexpack.models.explanation import Explanation
from lexpack.models.inputs import Inputs
from lexpack.models.metrics import Evaluation
from lexpack.models.predictions import prediction_tables
from lexpack.models.predictor import Predictor
from lexpack.models.teaching import lessons_of
from lexpack.models.texts import open_texts
from lexpack.models.training import trained
from lexpack.options import (
    ColumnKeys,
    LayoutOptions,
    Option,
    StrPath,
    column_keys,
)
from lexpack.runtime.buffers import Array
from lexpack.storage.manifest import Stored
from lexpack.storage.paths import Location, local_path, located
from lexpack.storage.tables import check_table_path, unified, write_table


class Classifier:
    """A trained model with its encoder and label names. Get one from `train` or `load`.

    Attributes:
        labels: the labels, in the order of `predict_proba`'s columns. They are integers or booleans
            if they came as those, and otherwise strings.
        multi_label: whether a text may have several labels.
        encoder: what turns texts into the model's ids.
        reading: how its training data was read, as `Dataset.reading` has it.
        summary: the `model` name, the `seed`, the training `rows` and their `supports` by label,
            the `accuracy` on those of dev and test that the data had, and the `estimate`: its
            `accuracy`, `macro_f1` and `baseline` on `rows` of a `split` that it did not learn from.
        path: its folder or URL, or None in memory. A URL is shown without credentials.
    """

    def __init__(self, predictor: Predictor, path: Location | None = None) -> None:
        self.labels = list(predictor.labels)
        self.multi_label = predictor.decision.multi_label
        self.encoder = predictor.encoder
        self.reading = predictor.encoder.reading
        self.summary = predictor.summary
        self.path = path
        self._predictor = predictor

    @classmethod
    def train(
        cls,
        data: Any,
        out: StrPath | None = None,
        *,
        model: str = "fasttext",
        balanced: bool = False,
        teacher: Classifier | StrPath | None = None,
        unlabelled: Any = None,
        seed: int = 0,
        overwrite: bool = False,
        **options: Any,
    ) -> Self:
        """Train on the `train` split, and store the result whole or not at all.

        Args:
            data: a dataset or its path, a corpus, or any source that `lexpack.build` reads. A raw
                source is built in memory, with the settings that suit the model.
            out: the model's folder or URL, or None to keep it in memory only.
            model: `fasttext`, `hybrid`, `textcnn` or `bert`.
            balanced: aim at macro-F1, so that rare labels count as much as common ones. This
                raises the probabilities of rare labels above their true frequency.
            teacher: a model or its folder, whose answers for `unlabelled` the default model learns
                from too. It must have the data's labels.
            unlabelled: texts, in any form that `lexpack.build` reads. Those that `data` has, in any
                split, are left out.
            seed: fixes every random choice. `fasttext` is the same on any number of cores.
            overwrite: replace a model in `out`. The old one stays usable until the new is whole.
            **options: the model's own (`epochs`, `batch_size`, `learning_rate`, `max_length`,
                `device`, `vectors`, `vectors_vocab`, `pretrained`) and, for a raw source, the
                keywords of `lexpack.build`.

        Raises:
            InputError: the data cannot be learnt from, or the model does not take an option.
            ConflictError: `out` holds something else. This is found before any work is done.
        """
        if not isinstance(out, str | os.PathLike | None):
            raise InputError(
                f"The second argument is the model's folder, not {quote(out)}. Give texts and "
                "labels together, as train(zip(texts, labels)), or use TextClassifier from "
                "lexpack.sklearn."
            )
        check_whole("seed", seed, 0)
        balanced = Option("", bool).checked("balanced", balanced)
        _check_teaching(model, teacher, unlabelled)
        # The student runs on the CPU, so a device is the teacher's.
        device = options.pop("device", None) if teacher is not None else None
        own = checked_options(model, options)
        root = None if out is None else located(out)
        with folder.drafting(root, overwrite=overwrite) if root else nullcontext() as draft:
            if teacher is not None and not isinstance(teacher, Classifier):
                teacher = cls.load(teacher, device=device)
            splits = preparing.training_splits(data, model, options, int(seed))
            task = replace(preparing.task_of(splits, int(seed)), balanced=balanced)
            source = teacher._predictor if teacher else None
            if source:
                task = replace(task, lessons=lessons_of(source, unlabelled, task, splits))
            if root:
                task = replace(task, checkpoint=folder.checkpoint_path(root, model, task, own))
            predictor = trained(model, own, task, splits, source)
            return cls(predictor, folder.write_predictor(draft, predictor).root if draft else None)

    @classmethod
    def load(
        cls, path: StrPath, *, device: str | None = None, tokenizer: Function | None = None
    ) -> Self:
        """Open a model's folder, which needs neither its dataset nor a model hub. No code is run.

        Args:
            path: the folder that `train` wrote, or its URL. That is read through a local cache.
            device: where a torch model runs. By default a GPU, if there is one.
            tokenizer: the function that the data was built with, if it was.

        Raises:
            DamagedError: a file is missing or altered, or the format is newer than this lexpack.
        """
        stored = Stored.open(located(path), folder.KIND)
        return cls(folder.read_predictor(stored, tokenizer, device), stored.root)

    def predict(self, texts: Texts) -> list[Any]:
        """Return each text's likeliest label, or for a multi-label model a list of labels.

        That list has the labels of probability 0.5 or more, likeliest first. If every training row
        had a label, it has at least the likeliest. A model that was trained with `pair` takes
        tuples of two texts, here and in its other methods.
        """
        if self.multi_label:
            return [[label for label, _ in row] for row in self.rank(texts)]
        answers: list[Any] = []
        for block in self._probabilities(texts):
            answers += self._names[block.argmax(1)].tolist()
        return answers

    def predict_proba(self, texts: Texts) -> Array:
        """Return float32 [texts, labels]. A row sums to 1, unless the model is multi-label."""
        none = np.zeros((0, len(self.labels)), np.float32)
        return np.concatenate([none, *self._probabilities(texts)])

    def rank(
        self, texts: Texts, top_k: int | None = None, *, min_probability: float | None = None
    ) -> list[list[tuple[Any, float]]]:
        """Return each text's `(label, probability)` pairs, likeliest first.

        They are the `top_k` likeliest, or by default those that `predict` gives. Any below
        `min_probability` are left out.
        """
        least = _checked_limits(top_k, min_probability)
        ranked: list[list[tuple[Any, float]]] = []
        for block in self._probabilities(texts):
            best, shares, counts = self._predictor.decision.ranked(block, top_k, least)
            rows = zip(self._names[best].tolist(), shares.tolist(), counts.tolist(), strict=True)
            ranked += (list(zip(a[:count], b, strict=False)) for a, b, count in rows)
        return ranked

    def predict_table(
        self,
        source: Any,
        out: StrPath | None = None,
        *,
        keep: ColumnKeys | None = None,
        top_k: int | None = None,
        min_probability: float | None = None,
        overwrite: bool = False,
        **options: Unpack[LayoutOptions],
    ) -> pa.Table | None:
        """Answer each row of a table: its own columns, then `prediction` and `probability`.

        Args:
            source: anything that `lexpack.build` reads. It is read as the training data was,
                wherever that fits. A file that is not a table has one text a line.
            out: a `.csv`, `.tsv`, `.jsonl` or `.parquet` file to write, whole or not at all, in
                memory that does not grow with the rows. With None, an Arrow table is returned.
            keep: the columns to keep. By default, all.
            top_k: also give `prediction_2`, `probability_2` and so on. A multi-label model gives
                lists in any case, and then lists of this length.
            min_probability: a prediction below this is null, or is left out of its list.
            overwrite: replace a file at `out`.
            **options: how to read the source, such as `text` and `encoding`.

        Raises:
            InputError: the source cannot be read. Nothing is written.
            ConflictError: `out` exists. This is found before any work is done.
        """
        least = _checked_limits(top_k, min_probability)
        if out is not None:
            check_table_path(local_path(out), overwrite=overwrite)
        texts = open_texts(
            source, self.encoder, options, "all" if keep is None else column_keys(keep)
        )
        tables = prediction_tables(self._predictor, texts, top_k, least)
        if out is None:
            return pa.concat_tables(tables if texts.is_uniform else unified(tables))
        write_table(tables, local_path(out), overwrite=overwrite, are_alike=texts.is_uniform)
        return None

    def explain(self, text: str | tuple[str, str], label: Any = None) -> Explanation:
        """Return the pieces of a text with what each adds to a label's score, the largest first.

        For the default model this is exact: with `.intercept` they sum to `.score`, the logit from
        which the probability comes. For any other model a contribution is how far the log odds fall
        without that piece, which costs up to 65 predictions.

        Args:
            text: one string, or two for a model of pairs.
            label: by default the likeliest.
        """
        return self._predictor.explain(text, label)

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Store the model in a folder or at a URL, whole or not at all, as `train` does.

        Raises:
            ConflictError: the folder holds something else, or a model and `overwrite` is False.
        """
        with folder.drafting(located(path), overwrite=overwrite) as draft:
            self.path = folder.write_predictor(draft, self._predictor).root

    def export(self, folder: StrPath) -> None:
        """Write a `bert` model as a folder that sentence-transformers and transformers open.

        Raises:
            InputError: this is another kind of model.
            ConflictError: the folder exists and is not empty.
        """
        export_model(self._predictor, local_path(folder))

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
        provenance = self._predictor.provenance
        chosen = preparing.scoring_corpus(corpus, split, options, self.encoder, provenance)
        return self._predictor.score(chosen)

    def __repr__(self) -> str:
        place = f"at {self.path}" if self.path else "in memory"
        return f"<Classifier: {self.summary['model']} with {len(self.labels):,} labels, {place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._predictor, self.path)

    @cached_property
    def _names(self) -> Array:
        return np.array(self.labels, object)

    def _probabilities(self, texts: Texts) -> Iterator[Array]:
        return self._predictor.probabilities(Inputs.of(texts, self.encoder))


def _checked_limits(top_k: int | None, min_probability: float | None) -> float:
    """Return the least probability of an answer."""
    if top_k is not None:
        check_whole("top_k", top_k, 1)
    if not min_probability:
        return 0.0
    return float(Option("", most=1).checked("min_probability", min_probability))


def _check_teaching(model: str, teacher: Any, unlabelled: Any) -> None:
    if (teacher is None) != (unlabelled is None):
        given, missing = ("unlabelled", "teacher") if teacher is None else ("teacher", "unlabelled")
        raise InputError(f"{option(given)} needs {option(missing)}.")
    if teacher is not None and model != "fasttext":
        raise InputError(
            f"Only the default model learns from a teacher; leave out {option('model')}."
        )
