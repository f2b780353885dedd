"""A trained model with its decision: probabilities for texts, and scores for labelled rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.errors import InputError, option, quote
from lexpack.models.answers import Answers
from lexpack.models.data import label_positions, match_labels
from lexpack.models.decision import Decision
from lexpack.models.explanation import Explanation, by_removal, explanation_of, token_spans
from lexpack.models.inputs import Inputs
from lexpack.models.linear.fasttext import FastText
from lexpack.models.linear.single import single_scorer
from lexpack.models.metrics import Evaluation
from lexpack.models.model import Model, Targets, is_multi_label, lexicon_of
from lexpack.models.provenance import Provenance
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import track
from lexpack.sources.labels import typed_labels
from lexpack.sources.values import text_of

_SCORES_AT_ONCE = 1 << 22
_LEAST_SHARE = 1e-12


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
    def names(self) -> list[str]:
        return lexicon_of("labels", self.encoder).tokens

    @cached_property
    def labels(self) -> list[Any]:
        """The labels, of the type that they came as."""
        return self._typed(self.names)

    def probabilities(self, inputs: Inputs) -> Iterator[Array]:
        """Yield blocks of rows, so that many texts with many labels take bounded memory."""
        for block in inputs.blocks(max(_SCORES_AT_ONCE // len(self.names), 1)):
            yield self.decision.shifted(self.model.probabilities(block))

    def quick_ranker(self) -> Callable[[str, int | None], list[tuple[Any, float]] | None]:
        """Return what ranks one text's labels as `Classifier.rank` does, in microseconds.

        It gives None for any text or model that would take longer.
        """
        if not isinstance(self.model, FastText):
            return lambda text, top_k: None
        score, calibration = single_scorer(self.model.ngrams), self.model.calibration
        decision, labels = self.decision, self.labels

        def rank(text: str, top_k: int | None) -> list[tuple[Any, float]] | None:
            if (scores := score(text)) is None:
                return None
            shares = decision.shifted(calibration(scores))
            count = top_k or (
                np.count_nonzero(decision.chosen(shares)) if decision.multi_label else 1
            )
            best = [shares.argmax()] if count == 1 else (-shares[0]).argsort(kind="stable")[:count]
            return [(labels[at], shares.item(at)) for at in best]

        return rank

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
        answers = Answers.of(self._typed(labels), self.decision, blocks(), matched)
        return Evaluation(answers, corpus, self.explain)

    def explain(self, text: Any, label: Any = None) -> Explanation:
        """See `Classifier.explain`."""
        has_pairs = self.encoder.text.pair is not None
        if not has_pairs and not isinstance(text, str):
            raise InputError(f"explain takes one text, not {quote(text)}.")
        inputs = Inputs.of([text], self.encoder)
        if label is None:
            at = int(next(self.probabilities(inputs)).argmax())
        elif (at := self._position(label)) < 0:
            raise InputError(f"The model has no label {quote(label)}, only {quote(self.labels)}.")
        if isinstance(self.model, FastText) and not self.model.ngrams.spellings:
            tokens, amounts, logit = self.model.contributions(inputs, at)
            logit += 0 if self.decision.shifts is None else float(self.decision.shifts[at])
            spans = token_spans(text, tokens)
            return explanation_of(text, self.labels[at], spans, amounts.tolist(), logit)

        def log_odds(trials: list[list[str]]) -> Array:
            texts = trials if has_pairs else [each for (each,) in trials]
            table = np.concatenate(list(self.probabilities(Inputs.of(texts, self.encoder))))
            own = table[:, at]
            rest = 1 - own if self.decision.multi_label else np.delete(table, at, 1).sum(1)
            ratios: Array = np.log(own.clip(_LEAST_SHARE) / rest.clip(_LEAST_SHARE))
            return ratios

        return by_removal(
            list(map(text_of, text)) if has_pairs else [text], self.labels[at], log_odds
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The exported form is small: it has no look-up tables, and its weights are narrow.
        others = self.encoder, self.decision, self.summary, self.provenance
        return _unpickled, (type(self.model), *self.model.export(), *others)

    def _typed(self, names: list[str]) -> list[Any]:
        return typed_labels(names, self.summary.get("label_type", "string"))

    def _position(self, label: Any) -> int:
        if label in self.labels:
            return self.labels.index(label)
        return int(label_positions([str(label)], self.encoder)[0])


def _unpickled(
    kind: type[Model], settings: Any, arrays: Any, encoder: Encoder, *others: Any
) -> Predictor:
    return Predictor(kind.restore(settings, arrays, encoder=encoder), encoder, *others)
