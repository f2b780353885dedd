"""From a dataset to bags of words and their labels, and back."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from lexpack.bow.companions import label_lines
from lexpack.bow.corpus import BowCorpus
from lexpack.bow.documents import as_counts, token_ids
from lexpack.bow.words import distinct
from lexpack.dataset.build import build, store_batches
from lexpack.dataset.dataset import load
from lexpack.errors import InputError, check_choice, quote
from lexpack.runtime.buffers import Ragged, list_array, narrowest, number_array
from lexpack.runtime.progress import log
from lexpack.vocab.lexicon import PAD, UNK, Lexicon
from lexpack.vocab.vocabulary import Vocabulary

_SHARD_TOKENS = 2**22


def from_dataset(path: Path, split: str | None) -> tuple[BowCorpus, Iterable[str] | None]:
    """Return one split as bags of words, and a line of labels for each row if it has any."""
    data = load(path)
    if split is None:
        split = next(iter(data)) if len(data) == 1 else "train"
        if len(data) > 1 and split in data:
            log.info("Taking train, of the splits %s. --split chooses another.", quote(list(data)))
    check_choice("--split", split, list(data))
    corpus = data[split]
    column = next((each for each in corpus.columns if each.kind in ("label", "labels")), None)
    if column is None:
        return corpus.bow(), None
    blocks: Iterable[Ragged] = (
        corpus.blocks(column.name)
        if column.kind == "labels"
        else [Ragged(corpus.column(column.name), np.arange(len(corpus) + 1))]
    )
    return corpus.bow(), label_lines(blocks, data.vocab[column.namespace].tokens)


def to_dataset(
    corpus: BowCorpus,
    lines: Iterable[str] | None,
    out: Path,
    *,
    multi_label: bool,
    round_weights: bool,
    overwrite: bool,
) -> None:
    """Store rows that repeat each word by its count. Their `bow()` has this corpus's ids."""

    def labels_of(line: str) -> str | list[str]:
        if multi_label:
            return [name for name in line.split("\t") if name.strip()]
        if "\t" in line.strip():
            raise InputError(f"{quote(line)} is several labels; use --multi-label.")
        return line

    corpus.verify()
    words = distinct([PAD, UNK, *corpus.id2word.values()])
    totals = {} if round_weights else corpus.id2word.cfs  # Totals of fractions are not counts.
    counts = [0, 0, *(int(totals.get(id, 0)) for id in range(corpus.dim))]
    vocab = Vocabulary({"tokens": Lexicon(words, counts=counts, pad_id=0, unk_id=1)})
    # A build of rows of one empty token checks and numbers the labels, and gives the encoder.
    blank = [[""]] * len(corpus)
    rows = blank if lines is None else list(zip(blank, map(labels_of, lines), strict=True))
    labelled = build(rows, tokenizer="word", vocab=vocab, multi_label=multi_label)
    shards = labelled["train"].shards
    labels = pa.Table.from_batches(shards, shards.schema).drop_columns("input_ids")

    def batches() -> Iterator[pa.RecordBatch]:
        first, ready = 0, as_counts(corpus.matrix, "token lists", round_weights)
        for ids, offsets in token_ids(corpus.matrix, ready, _SHARD_TOKENS):
            tokens = list_array(number_array((ids + 2).astype(narrowest(len(words)))), offsets)
            others = (each[first : first + len(tokens)].combine_chunks() for each in labels.columns)
            yield pa.RecordBatch.from_arrays([tokens, *others], schema=shards.schema)
            first += len(tokens)

    store_batches(batches(), labelled, out, overwrite)
