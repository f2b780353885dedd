from itertools import pairwise

import pyarrow as pa
import pytest

import lexpack
from lexpack.storage.shards import Shards


@pytest.fixture(scope="session")
def of_lengths():
    """Build a corpus in memory whose rows have these lengths."""

    def build(lengths, out=None, **options):
        rows = [
            ([f"w{(row + place) % 11}" for place in range(length)], f"class{row % 3}")
            for row, length in enumerate(lengths)
        ]
        return lexpack.build(rows, out, **options)["train"]

    return build


@pytest.fixture(scope="session")
def resharded():
    """Return the same rows, cut into shards at these positions."""

    def cut(corpus, positions):
        whole = pa.concat_batches(list(corpus.shards))
        bounds = [0, *sorted(min(each, len(corpus)) for each in positions), len(corpus)]
        shards = Shards(whole.schema, [whole[first:last] for first, last in pairwise(bounds)])
        return lexpack.Corpus(corpus.name, shards, corpus.columns, corpus.vocab, None)

    return cut


@pytest.fixture(scope="session")
def stored(of_lengths, tmp_path_factory):
    """101 rows of 1 to 17 tokens, on disk."""
    return of_lengths([1 + row * 7 % 17 for row in range(101)], tmp_path_factory.mktemp("stored"))
