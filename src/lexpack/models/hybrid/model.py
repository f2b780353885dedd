"""The default model's n-grams and a frozen encoder, mixed by weights learnt on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import fspath
from typing import Any, ClassVar, Self

import numpy as np

from lexpack.dataset.encoder import Encoder
from lexpack.errors import InputError
from lexpack.models.arrays import checked_array
from lexpack.models.calibration import NEVER, fit_slopes, normalised
from lexpack.models.folds import trial_folds
from lexpack.models.hybrid.embedder import (
    DEFAULT_PRETRAINED,
    Embedder,
    embedded,
    embedder_type,
    open_embedder,
)
from lexpack.models.hybrid.heads import Heads, Mixture, unit_length
from lexpack.models.inputs import Inputs
from lexpack.models.linear.ngrams import Hashed, Ngrams
from lexpack.models.logistic import label_matrix
from lexpack.models.model import Targets, Task, Trial, Validate, is_multi_label
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import track

_USUAL_SLOPES = 3.0  # Their sum.
_TEXTS_AT_ONCE = 1 << 14
_EMBEDDER = "encoder/"
_NEEDS_TEXTS = (
    "The hybrid model reads the texts themselves, and a built dataset has only their ids. "
    "Give the raw source."
)


@dataclass(frozen=True)
class Hybrid:
    """A text's logits are `slope` times its n-gram scores, plus the mixture of its embeddings.

    Attributes:
        centres: the mean of each view over the training rows.
    """

    options: ClassVar[frozenset[str]] = frozenset({"epochs", "max_length", "device", "pretrained"})

    ngrams: Ngrams
    slope: float
    embedder: Embedder
    centres: Array
    mixture: Mixture

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        return {"lowercase": True}

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> tuple[Self, Trial | None]:
        """Learn from every training row. Side fits without some rows decide the mix."""
        embedder, centres, views = _training_views(task, options)
        folds = trial_folds(task)
        ngrams, scores = Hashed(task, options.get("epochs")).fit(folds)
        truth = label_matrix(Targets.of(task.train), len(views), task.classes)
        heads = Heads.fit(views, truth, task.multi_label)
        slopes, offset, trial = _usual_slopes(len(heads.scores(views[:1]))), 0.0, None
        if folds:
            slopes, offset, trial = _mix(task, views, truth, folds, scores)
        return cls(ngrams, slopes[0], embedder, centres, heads.mixed(slopes[1:], offset)), trial

    @classmethod
    def validator(cls, task: Task, options: ModelOptions) -> Validate:
        """Embed and hash the rows once, for any number of cross-validations."""
        *_, views = _training_views(task, options)
        hashed = Hashed(task, options.get("epochs"))

        def validate(folds: list[Array], softened: Targets | None) -> Array:
            learnt = label_matrix(softened or Targets.of(task.train), len(views), task.classes)
            *_, trial = _mix(task, views, learnt, folds, hashed.cross_validate(folds, softened))
            return trial.probabilities

        return validate

    def probabilities(self, inputs: Inputs) -> Array:
        if not inputs.has_texts:
            raise InputError(_NEEDS_TEXTS)
        scores = self.ngrams.scores(inputs)
        blocks = (embedded(self.embedder, each.strings()) for each in inputs.blocks(_TEXTS_AT_ONCE))
        dense = [self.mixture(unit_length(unit_length(views) - self.centres)) for views in blocks]
        logits = self.slope * scores + np.concatenate(dense)
        return _probabilities(logits, scores, is_multi_label(self.ngrams.encoder))

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        own, weights = self.embedder.export()
        arrays = {**self.ngrams.export(), **self.mixture.export(), "centres": self.centres}
        arrays |= {_EMBEDDER + name: each for name, each in weights.items()}
        return {"slope": self.slope, "encoder": {"kind": self.embedder.kind, **own}}, arrays

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Array],
        *,
        encoder: Encoder,
        device: str | None = None,
    ) -> Self:
        own = {k.removeprefix(_EMBEDDER): arrays[k] for k in arrays if k.startswith(_EMBEDDER)}
        kind = embedder_type(settings["encoder"]["kind"])
        embedder = kind.restore(settings["encoder"], own, device)
        ngrams = Ngrams.restore(arrays, encoder)
        centres = checked_array(arrays, "centres", np.float32, *embedder.shape)
        mixture = Mixture.restore(arrays, *embedder.shape, len(ngrams.weights.intercepts))
        return cls(ngrams, float(settings["slope"]), embedder, centres, mixture)


def _training_views(task: Task, options: ModelOptions) -> tuple[Embedder, Array, Array]:
    """Return the embedder, the centre of each view, and the training rows' centred views."""
    if task.train.originals is None:
        raise InputError(_NEEDS_TEXTS)
    texts = Inputs(task.train.encoder, task.train.originals.texts).strings()
    embedder = open_embedder(fspath(options.get("pretrained", DEFAULT_PRETRAINED)), options, texts)
    views = unit_length(embedded(embedder, texts))
    centres = views.mean(0)
    views -= centres
    return embedder, centres, unit_length(views)


def _usual_slopes(heads: int) -> list[float]:
    """Return equal slopes for the n-grams and the heads. The last head only corrects the others."""
    return [*[_USUAL_SLOPES / heads] * heads, 0.0]


def _mix(
    task: Task, views: Array, learnt: Any, folds: list[Array], ngram_scores: list[Array]
) -> tuple[list[float], float, Trial]:
    """Fit the heads without each fold, and find the slopes and offset that suit the folds best."""
    held_out, targets = [], Targets.of(task.train)
    with track("Mixing", len(folds)) as advance:
        for fold, scores in zip(folds, ngram_scores, strict=True):
            rest = np.delete(np.arange(len(views)), fold)
            heads = Heads.fit(views[rest], learnt[rest], task.multi_label)
            held_out.append([scores, *heads.scores(views[fold])])
            advance(1)
    parts = np.concatenate(held_out, axis=1)
    truth = np.concatenate([targets.table(fold, task.classes) for fold in folds])
    slopes, offset = fit_slopes(list(parts), truth, _usual_slopes(len(parts) - 1), task.multi_label)
    logits = np.tensordot(np.array(slopes, np.float32), parts, 1) + offset
    return slopes, offset, Trial(_probabilities(logits, parts[0], task.multi_label), truth, "train")


def _probabilities(logits: Array, ngram_scores: Array, multi_label: bool) -> Array:
    """Normalise logits. The n-grams' scores show which labels had no training row."""
    return normalised(np.where(ngram_scores > NEVER / 2, logits, NEVER), multi_label)
