"""What `Classifier` asks of a model, and what it gives one to train on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

if TYPE_CHECKING:
    from lexpack.dataset.corpus import Corpus
    from lexpack.encoding.encoder import Encoder
    from lexpack.options import ModelOptions
    from lexpack.runtime.buffers import Array, Ragged

_MOST_HELD_OUT = 10_000


@dataclass(frozen=True)
class Task:
    """One training job. Its corpora have the columns `input_ids` and `labels`, and have rows.

    Attributes:
        train: the whole training split.
        dev: the dataset's dev split, if it has one.
        classes: how many labels there are. Some may have no row in `train`.
        multi_label: whether a row has a list of labels.
        seed: fixes every random choice.
        checkpoint: a file, in a folder that exists, for whatever lets an interrupted run go on.
            Its name changes with the data, the model, the seed and the options, so a file found
            there is this very job's. It is deleted once the model is saved. None where the model
            is not to be saved.
    """

    train: Corpus
    dev: Corpus | None
    classes: int
    multi_label: bool
    seed: int
    checkpoint: Path | None

    def split(self) -> tuple[Corpus, Corpus]:
        """Return the rows to learn from and the rows to stop on. Neither is empty.

        Without a dev split, a random tenth of `train` is held out, up to 10,000 rows. Fewer than
        ten rows serve as both.
        """
        if self.dev is not None:
            return self.train, self.dev
        held = min(len(self.train) // 10, _MOST_HELD_OUT)
        if not held:
            return self.train, self.train
        rows = np.random.default_rng(self.seed).permutation(len(self.train))
        return self.train.take(np.sort(rows[held:])), self.train.take(np.sort(rows[:held]))


class Model(Protocol):
    """A trained function from token ids to label probabilities.

    Attributes:
        options: the keys of `ModelOptions` that it takes. `Classifier` refuses the others, and has
            checked that the numbers are positive.
    """

    options: ClassVar[frozenset[str]]

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        """Return the keywords of `lexpack.build` that suit a raw source. The user's own win."""

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> Self:
        """Train a model. `task.train.encoder` and `.vocab` say what the ids stand for."""

    def probabilities(self, ids: Ragged) -> Array:
        """Return float32 [rows, classes] for any number of unpadded rows, empty ones included.

        The ids are of any unsigned type and inside the vocabulary. A row sums to 1, unless the
        task was multi-label: then each label has its own probability, and 0.5 or more predicts it.
        """

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return everything that `restore` needs: JSON settings, and arrays for safetensors."""

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Array],
        *,
        encoder: Encoder,
        device: str | None = None,
    ) -> Self:
        """Rebuild an exported model, without the network or the files that it was trained from.

        `device` is given only to models that have that option. Parts that do not fit together
        raise `ValueError`, `TypeError` or `LookupError`, which are reported as damage.
        """
