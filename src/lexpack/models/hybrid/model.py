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
from lexpack.models.hybrid.embedder import Embedder, embedded, embedder_type, open_embedder
from lexpack.models.hybrid.heads import Heads, Mixture, unit_length
from lexpack.models.inputs import Inputs
from lexpack.models.linear.ngrams import Ngrams
from lexpack.models.logistic import label_matrix
from lexpack.models.model import Targets, Task, Trial, is_multi_label
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import track

DEFAULT_PRETRAINED = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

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
        if task.train.originals is None:
            raise InputError(_NEEDS_TEXTS)
        texts = Inputs(task.train.encoder, task.train.originals.texts).strings()
        name = fspath(options.get("pretrained", DEFAULT_PRETRAINED))
        embedder = open_embedder(name, options, texts)
        views = unit_length(embedded(embedder, texts))
        centres = views.mean(0)
        views -= centres
        unit_length(views)

        folds = trial_folds(task)
        ngrams, ngram_scores = Ngrams.fit(task, folds, options.get("epochs"))
        truth = label_matrix(Targets.of(task.train), len(views), task.classes)
        held_out = []
        with track("Mixing", len(folds) + 1) as advance:
            for fold, scores in zip(folds, ngram_scores, strict=True):
                rest = np.delete(np.arange(len(views)), fold)
                side_fit = Heads.fit(views[rest], truth[rest], task.multi_label)
                held_out.append([scores, *side_fit.scores(views[fold])])
                advance(1)
            heads = Heads.fit(views, truth, task.multi_label)

        # The last head only corrects the others, so it is not expected to count.
        count = len(heads.scores(views[:1]))
        slopes, offset, trial = [*[_USUAL_SLOPES / count] * count, 0.0], 0.0, None
        if folds:
            parts = np.concatenate(held_out, axis=1)
            answers = truth[np.concatenate(folds)].toarray() > 0
            slopes, offset = fit_slopes(list(parts), answers, slopes, task.multi_label)
            logits = np.tensordot(np.array(slopes, np.float32), parts, 1) + offset
            trial = Trial(_probabilities(logits, parts[0], task.multi_label), answers, "train")
        return cls(ngrams, slopes[0], embedder, centres, heads.mixed(slopes[1:], offset)), trial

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


def _probabilities(logits: Array, ngram_scores: Array, multi_label: bool) -> Array:
    """Normalise logits. The n-grams' scores show which labels had no training row."""
    return normalised(np.where(ngram_scores > NEVER / 2, logits, NEVER), multi_label)
