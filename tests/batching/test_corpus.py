"""A corpus as a sequence, its pickles, and what it does with damaged shards."""

import pickle
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack

FIELDS = {
    "words": lexpack.Text("words", characters=True, start="^"),
    "ner": lexpack.Tags("ner"),
    "topic": lexpack.Label("topic"),
    "moods": lexpack.MultiLabel("moods"),
}
TABLE = {
    "words": [["ab", "c"], [], ["c", "def", "ab"]],
    "ner": [["B", "O"], [], ["O", "B", "I"]],
    "topic": ["x", "y", "x"],
    "moods": [["glad"], ["glad", "sad"], ["sad"]],
}


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | lexpack.Corpus):
        return [plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.fixture
def full(tmp_path):
    return lexpack.build(pa.table(TABLE), tmp_path / "full", fields=FIELDS)


def test_a_row_is_a_dict_of_unpadded_copies(full):
    corpus, vocab = full["train"], full.vocab
    assert (
        plain(corpus[0])
        == plain(corpus[np.int8(-3)])
        == {
            "input_ids": vocab["tokens"].encode(["^", "ab", "c"]),
            "char_ids": [vocab["characters"].encode(list(word)) for word in ("", "ab", "c")],
            "tags": [-100, vocab["tags"]["B"], vocab["tags"]["O"]],
            "labels": 0,
            "moods_labels": [0],
        }
    )
    assert type(corpus[0]["labels"]) is int and corpus[0]["input_ids"].dtype == np.int64
    corpus[0]["input_ids"][:] = 0
    assert corpus[0]["input_ids"].all()
    for row in (3, -4):
        with pytest.raises(IndexError, match=f"no row {row} among the 3"):
            corpus[row]


def test_repr_says_what_and_where(stored):
    assert repr(stored).startswith("<Corpus 'train': 101 rows of input_ids, labels, at ")
    assert repr(stored[:2]).endswith("in memory>")
    assert repr(stored.batches(8, world_size=2)) == "<Batches: 7 in epoch 0, rank 0 of 2>"


def test_whole_columns_agree_with_the_rows(stored, resharded):
    corpus, rows = resharded(stored, [0, 7, 7, 50]), plain(stored)
    assert plain(corpus) == rows
    assert corpus.column("labels").tolist() == [row["labels"] for row in rows]
    assert corpus.lengths().tolist() == [len(row["input_ids"]) for row in rows]
    split = [np.split(ids, offsets[1:-1]) for ids, offsets in corpus.blocks() if len(offsets) > 1]
    assert [ids.tolist() for block in split for ids in block] == [row["input_ids"] for row in rows]
    with pytest.raises(lexpack.InputError, match="choose from input_ids"):
        corpus.blocks("labels")


def test_blocks_are_not_copied(stored):
    first, again = next(stored.blocks()), next(stored.blocks())
    assert np.shares_memory(first.values, again.values) and not first.values.flags.writeable
    assert first.values.dtype == np.uint8


@given(st.lists(st.integers(-101, 100)), st.lists(st.integers(0, 101), max_size=5))
def test_take_copies_rows_in_the_order_given(stored, resharded, rows, cuts):
    assert plain(resharded(stored, cuts).take(rows)) == [plain(stored[row]) for row in rows]


def test_take_by_mask_and_slice(full):
    corpus = full["train"]
    assert plain(corpus.take([True, False, True])) == plain(corpus[::2]) == plain(corpus)[::2]
    assert corpus[1:].encoder.identity == full.encoder.identity
    for bad, error in [
        ([3], IndexError),
        ([0.5], ValueError),
        ([True], ValueError),
        (1, ValueError),
    ]:
        with pytest.raises(error):
            corpus.take(bad)


def test_bow_counts_each_row():
    bow = lexpack.build(["b a b", "a"], tokenizer="word")["train"].bow()
    assert [{bow.id2word[term]: count for term, count in row} for row in bow] == [
        {"a": 1, "b": 2},
        {"a": 1},
    ]


def test_a_stored_corpus_pickles_as_its_path(of_lengths, tmp_path):
    corpus = of_lengths([5] * 2000, tmp_path / "out")
    saved = pickle.dumps(corpus)
    assert len(saved) < 500
    assert plain(pickle.loads(saved)[-1]) == plain(corpus[-1])
    of_lengths([4] * 2000, tmp_path / "out", overwrite=True)
    with pytest.raises(lexpack.InputError, match="another build"):
        pickle.loads(saved)
    assert len(corpus[0]["input_ids"]) == 5


def test_a_corpus_in_memory_pickles_whole(of_lengths, stored):
    for corpus in (of_lengths([3, 0, 2]), stored[5:9]):
        copied = pickle.loads(pickle.dumps(corpus))
        assert plain(copied) == plain(corpus)
        assert copied.encoder.identity == corpus.encoder.identity


def test_a_corpus_pickles_though_its_tokenizer_does_not():
    corpus = lexpack.build(["a-b", "c"], tokenizer=lambda text: text.split("-"))["train"]
    copied = pickle.loads(pickle.dumps(corpus))
    assert plain(copied) == plain(corpus)
    with pytest.raises(lexpack.InputError, match="without its encoder"):
        copied.encoder(["a"])


def test_collate_takes_changed_rows_and_lists(stored):
    batch = stored.collate([{"input_ids": [2, 3], "labels": 1}, {"input_ids": [], "labels": 0}])
    assert plain(batch) == {
        "input_ids": [[2, 3], [0, 0]],
        "attention_mask": [[1, 1], [0, 0]],
        "labels": [1, 0],
    }
    assert stored.collate([{"input_ids": [2]}]).keys() == {"input_ids", "attention_mask"}


def test_collate_refuses_what_it_cannot_pad(full):
    corpus = full["train"]
    for rows, message in [
        ([], "one or more rows"),
        (corpus[0], "one or more rows"),
        ([{"text": "a"}], "none of this corpus's columns"),
        ([{"input_ids": [2, 256 + 2]}], "must be an id"),
        ([{"input_ids": [2, -1]}], "must be an id"),
        ([{"input_ids": []}], "start and end tokens"),
        ([{**corpus[0], "input_ids": [2]}], "same length"),
        ([corpus[0], {"labels": 0}], "Every row needs input_ids"),
    ]:
        with pytest.raises(lexpack.InputError, match=message):
            corpus.collate(rows)


def shard_of(data):
    (path,) = data.path.glob("*/*.arrow")
    return path


def overwrite(path, position, byte):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(bytes([byte]))


def buffer_position(path, name, index):
    content = pa.py_buffer(path.read_bytes())
    column = pa.ipc.open_file(content).get_batch(0).column(name)
    return column.buffers()[index].address - content.address


@pytest.mark.parametrize("name", ["input_ids", "char_ids", "tags", "labels", "moods_labels"])
def test_an_impossible_id_names_its_shard(full, name):
    path = shard_of(full)
    overwrite(path, buffer_position(path, name, -1), 200)

    def whole(corpus):
        return corpus.column(name) if name == "labels" else list(corpus.blocks(name))

    for use in (whole, lambda c: list(c.batches(2)), lambda c: c[1], lambda c: c[1:]):
        with pytest.raises(lexpack.DamagedError, match=f"{path.name} is damaged: {name} has an id"):
            use(lexpack.load(full.path)["train"])


def test_columns_that_do_not_line_up_are_refused(full):
    path = shard_of(full)
    overwrite(path, buffer_position(path, "tags", 1) + 4, 1)
    with pytest.raises(lexpack.DamagedError, match="tags has a wrong"):
        list(lexpack.load(full.path)["train"].batches(2))


def test_no_changed_byte_escapes_as_another_error(full):
    path = shard_of(full)
    original, refused = path.read_bytes(), 0
    batches = partial(
        lexpack.Corpus.batches, max_length=3, truncation="both", ngrams=2, bucket=True
    )
    for position in range(0, len(original), 4):
        overwrite(path, position, original[position] ^ 0x85)
        refused += 1
        with suppress(lexpack.DamagedError):
            list(batches(lexpack.load(full.path)["train"], 2))
            refused -= 1
        overwrite(path, position, original[position])
    assert refused > 50
