"""How often each distinct token occurs."""

from dataclasses import dataclass

import pyarrow as pa

from lexpack.runtime.buffers import Array


@dataclass(frozen=True)
class Counts:
    """The counts that one lexicon is chosen from.

    Attributes:
        tokens: a `large_string` array of distinct tokens, in order of first appearance.
        counts: int64 occurrences of each. A token with none was seen only in uncounted rows.
        document_counts: int64 rows that hold each, where a rule needs them.
        documents: how many rows were counted.
    """

    tokens: pa.Array
    counts: Array
    document_counts: Array | None = None
    documents: int = 0
