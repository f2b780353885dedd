"""A trained model with its decision: probabilities for texts, and scores for labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.errors import InputError, option
from lexpack.models.data import match_labels
from lexpack.models.decision import Decision
from lexpack.models.inputs import Inputs
from lexpack.models.metrics import Evaluation
from lexpack.models.model import Model, Targets, is_multi_label, lexicon_of
from lexpack.models.provenance import Provenance
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import track

_SCORES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Predictor:
    """All that a model's folder holds. `Classifier` is its public face.

    Attributes:
        summary: JSON about its training, as `Classifier.summary` has it.
        provenance: None for a model of lexpack 0.1.0, which does not record its training rows.
    """

    model: Model
    encoder: Encoder
    decision: Decision
    summary: dict[str, Any]
    provenance: Provenance | None

    @cached_property
    def labels(self) -> list[str]:
        return lexicon_of("labels", self.encoder).tokens

    def probabilities(self, inputs: Inputs) -> Iterator[Array]:
        """Yield blocks of rows, so that many texts with many labels take bounded memory."""
        for block in inputs.blocks(max(_SCORES_AT_ONCE // len(self.labels), 1)):
            yield self.decision.shifted(self.model.probabilities(block))

    def score(self, corpus: Corpus) -> Evaluation:
        if is_multi_label(corpus.encoder) and not self.decision.multi_label:
            raise InputError(
                "The data has several labels a row, and the model gives one. "
                f"Train it with {option('multi_label')}."
            )
        targets = Targets.of(corpus)
        labels, matches = match_labels(corpus, targets.labels, self.encoder)

        def blocks() -> Iterator[Array]:
            with track("Scoring", len(corpus)) as advance:
                for inputs in Inputs.of_corpus(corpus):
                    for block in self.probabilities(inputs):
                        yield block
                        advance(len(block))

        matched = targets._replace(labels=matches[targets.labels])
        return Evaluation.of(labels, self.decision, blocks(), matched)
