"""What a model was trained on, so that its training rows are never scored by mistake.

It is all checksums and hashes: no training text can be read from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.dataset import Dataset
from lexpack.dataset.hashes import id_hashes, row_hashes
from lexpack.models.model import Lessons
from lexpack.runtime.buffers import Array, row_numbers
from lexpack.sources.reading import Reading, for_table

type Splits = Mapping[str, Corpus]

MOST_SEEN_UNWARNED = 0.25

HELD_OUT = ("dev", "test")
# So few that about a fifth of all other texts match too. So it cannot identify one row.
_FILTER_BITS_A_ROW = 4


def _digest(*hashes: Array) -> str:
    """Return a checksum of rows that their order and their splits do not change."""
    return f"{sum(int(each.sum()) for each in hashes) % 2**64:016x}"


def _reading_of(splits: Splits) -> Reading:
    first = next(iter(splits.values()))
    return splits.reading if isinstance(splits, Dataset) else first.encoder.reading


def division_of(splits: Splits) -> dict[str, Any]:
    """Return the options by which rows were held out of `train`: `dev`, `test` and `seed`."""
    reading = _reading_of(splits)
    shares = {name: reading[name] for name in HELD_OUT if reading.get(name)}
    return shares and {**shares, "seed": reading.get("seed", 0)}


def _pool_of(splits: Splits, name: str) -> list[str]:
    """Return the splits that were made from the same rows as this one, by holding some out."""
    divided = ["train", *(each for each in HELD_OUT if each in division_of(splits))]
    return divided if name in divided else [name]


def _files_of(splits: Splits, name: str) -> list[str]:
    """Return the checksums of the files that a split was read from, if they are known."""
    stored = splits[name].shards.stored
    sources = (
        splits.sources if isinstance(splits, Dataset) else stored and stored.content["sources"]
    )
    own = _pool_of(splits, name)[0]
    found = (each for path, each in (sources or {}).items() if path.partition("/")[0] == own)
    sheet = for_table(_reading_of(splits), own).get("sheet", "")  # Each sheet is other data.
    return sorted({each["checksum"] + sheet for each in found if each["size"]})


def _lesson_hashes(lessons: Lessons, train: Corpus) -> Array:
    """Leave out texts with an unknown token, since many other texts have the same ids."""
    rows, column = lessons.inputs.ids(), train.columns[0]
    is_unknown = rows.values == train.encoder.vocab[column.namespace].unk_id
    return np.delete(id_hashes(rows, column.size), row_numbers(rows.offsets)[is_unknown])


@dataclass(frozen=True)
class Provenance:
    """The origin of a model's training rows.

    Attributes:
        files: the checksums of the files that they were read from, if those are known.
        division: the `dev`, `test` and `seed` that held other rows of those files out.
        rows: a checksum of the training rows.
        pool: a checksum of them together with the held-out rows.
        filter: a Bloom filter of the training rows, with one hash function.
    """

    files: list[str]
    division: dict[str, Any]
    rows: str
    pool: str
    filter: Array

    @classmethod
    def of(cls, splits: Splits, name: str, lessons: Lessons | None) -> Self:
        """Describe the split that a model is trained on. Lessons count only in the filter."""
        hashes = {
            each: row_hashes(splits[each]) for each in _pool_of(splits, name) if each in splits
        }
        seen = hashes[name]
        if lessons:
            seen = np.append(seen, _lesson_hashes(lessons, splits[name]))
        bits = np.zeros(-(-len(seen) * _FILTER_BITS_A_ROW // 8) * 8, np.bool_)
        bits[seen % len(bits)] = True
        digests = _digest(hashes[name]), _digest(*hashes.values())
        return cls(_files_of(splits, name), division_of(splits), *digests, np.packbits(bits))

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "filter"}

    def is_source_of(self, splits: Splits, name: str) -> bool:
        """Tell whether a split is the training source, or a part that was held out of it."""
        files, trained = set(_files_of(splits, name)), set(self.files)
        if files and trained:
            if files <= trained or trained <= files:
                return True
            if not self.division:
                return False  # Other files may give the same texts new labels.
        pool = [splits[each] for each in _pool_of(splits, name) if each in splits]
        return _digest(*map(row_hashes, pool)) == self.pool

    def has_same_train(self, splits: Splits) -> bool:
        """Tell whether `train` has exactly the training rows, so that the others have none."""
        return "train" in splits and _digest(row_hashes(splits["train"])) == self.rows

    def share_seen(self, hashes: Array) -> float:
        """Estimate the share of some rows that was trained on, or 0 if they are too few to tell."""
        bits = np.unpackbits(self.filter)
        matched, chance = bits[hashes % len(bits)].mean(), bits.mean()
        # Equal rows match by chance all together, so they are less evidence than their number.
        repeats = np.unique_counts(hashes).counts / len(hashes)
        if matched - chance < 4 * np.sqrt(chance * (1 - chance) * np.square(repeats).sum()):
            return 0.0
        return float((matched - chance) / (1 - chance))
