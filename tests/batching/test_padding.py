"""What a batch holds, against a model in plain Python."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lexpack

words = st.text("abcé新", min_size=1, max_size=5)
records = st.fixed_dictionaries(
    {
        "tagged": st.lists(st.tuples(words, st.sampled_from(["O", "B", "I"])), max_size=40),
        "title": st.lists(words, max_size=6),
        "topic": st.sampled_from(["x", "y", "z"]),
        "moods": st.lists(st.sampled_from(["glad", "sad", "mad"]), min_size=1, unique=True),
    }
)
ANCHOR = {"tagged": [("a", "O")], "title": ["a"], "topic": "x", "moods": ["glad"]}


def build(rows, start, end, specials):
    table = pa.table(
        {
            "words": [[word for word, _ in row["tagged"]] for row in rows],
            "ner": [[tag for _, tag in row["tagged"]] for row in rows],
            **{name: [row[name] for row in rows] for name in ("title", "topic", "moods")},
        }
    )
    fields = {
        "words": lexpack.Text("words", characters=True, start=start, end=end),
        "title": lexpack.Text("title"),
        "ner": lexpack.Tags("ner"),
        "topic": lexpack.Label("topic"),
        "moods": lexpack.MultiLabel("moods"),
    }
    return lexpack.build(table, fields=fields, specials=specials)


def cut(items, room, truncation):
    if room is None or len(items) <= room:
        return items
    front = {"head": room, "tail": 0, "both": (room + 1) // 2}[truncation]
    return items[:front] + items[len(items) - (room - front) :]


def padded(rows, filler, width=None):
    width = width or max(1, *map(len, rows))
    return [(row + [filler] * width)[:width] for row in rows]


def ngram_id(ids, buckets):
    state = 0x243F6A8885A308D3
    for token in reversed(ids):
        state = (state ^ token) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 32
    return 1 + ((state >> 32) * (buckets - 1) >> 32)


def text_model(prefix, ids, pad_id, width, options):
    sizes, buckets = range(2, options["ngrams"] + 1), options["ngram_buckets"]
    ngrams = [
        [
            [ngram_id(row[end - n : end], buckets) if n <= end else 0 for n in sizes]
            for end in range(1, len(row) + 1)
        ]
        for row in ids
    ]
    return {
        f"{prefix}input_ids": padded(ids, pad_id, width),
        f"{prefix}attention_mask": padded([[1] * len(row) for row in ids], 0, width),
        f"{prefix}ngram_ids": padded(ngrams, [0] * len(sizes), width),
        f"{prefix}lengths": [len(row) for row in ids],
    }


def model(rows, vocab, start, end, options):
    limit, truncation = options["max_length"], options["truncation"]
    width = limit if options["padding"] == "max_length" else None
    tokens, characters = vocab["tokens"], vocab["characters"]
    room = limit and limit - len(start) - len(end)
    kept = [cut(row["tagged"], room, truncation) for row in rows]
    texts = [[*start, *(word for word, _ in row), *end] for row in kept]
    titles = [tokens.encode(cut(row["title"], limit, truncation)) for row in rows]
    tags = [[-100] * len(start) + [vocab["tags"][tag] for _, tag in row] for row in kept]
    batch = text_model("", list(map(tokens.encode, texts)), tokens.pad_id, width, options)
    width_now = len(batch["input_ids"][0])
    texts = [[""] * len(start) + [word for word, _ in row] for row in kept]
    depth = options["char_width"] or max([1, *(len(word) for row in texts for word in row)])
    spelled = [
        padded([characters.encode(list(word)) for word in row], characters.pad_id, depth)
        for row in texts
    ]
    return {
        **batch,
        **text_model("title_", titles, tokens.pad_id, width, options),
        "char_ids": padded(spelled, [characters.pad_id] * depth, width_now),
        "tags": padded(tags, -100, width_now),
        "labels": [vocab["labels"][row["topic"]] for row in rows],
        "moods_labels": [[mood in row["moods"] for mood in vocab["moods_labels"]] for row in rows],
    }


@st.composite
def shapes(draw):
    padding = draw(st.sampled_from(["longest", "max_length"]))
    limits = st.integers(3, 36)
    return {
        "padding": padding,
        "max_length": draw(limits if padding == "max_length" else st.none() | limits),
        "truncation": draw(st.sampled_from(["head", "tail", "both"])),
        "char_width": draw(st.none() | st.integers(1, 7)),
        "ngrams": draw(st.integers(2, 4)),
        "ngram_buckets": draw(st.sampled_from([2, 1000, 2**18, 2**32])),
    }


@given(
    rows=st.lists(records, max_size=8),
    start=st.sampled_from([(), ("^",), ("^", "&")]),
    end=st.sampled_from([(), ("$",)]),
    specials=st.sampled_from(["first", "last"]),
    cuts=st.lists(st.integers(0, 9), max_size=4),
    size=st.integers(1, 5),
    options=shapes(),
)
def test_batches_and_collate_match_the_model(
    resharded, rows, start, end, specials, cuts, size, options
):
    rows = [*rows, ANCHOR]
    data = build(rows, start, end, specials)
    corpus = resharded(data["train"], cuts)
    for batch in corpus.batches(size, shuffle=True, seed=0, include=["rows", "lengths"], **options):
        chosen = batch.pop("rows")
        expected = model([rows[row] for row in chosen], data.vocab, start, end, options)
        items = [corpus[row] for row in chosen]
        for made in (batch, corpus.collate(items, include=["lengths"], device=None, **options)):
            assert {name: array.tolist() for name, array in made.items()} == expected
            for name, array in made.items():
                assert array.dtype == (np.float32 if name == "moods_labels" else np.int64)


@pytest.mark.parametrize("distinct", [254, 255, 65_534, 65_535])
def test_ids_at_the_edge_of_each_stored_type(distinct):
    corpus = lexpack.build([[f"w{n}" for n in range(distinct)]], specials="last")["train"]
    (batch,) = corpus.batches(1, max_length=distinct + 1, padding="max_length")
    assert batch["input_ids"][0].tolist() == [*range(distinct), distinct + 1]


def test_a_batch_of_empty_texts_has_one_column_of_padding(of_lengths):
    batch = next(iter(of_lengths([0, 0, 3]).batches(2)))
    assert batch["input_ids"].tolist() == batch["attention_mask"].tolist() == [[0], [0]]


def test_every_array_owns_its_memory(stored):
    batches = list(stored.batches(8, include=["rows", "lengths"], ngrams=2))
    for array in (array for batch in batches for array in batch.values()):
        assert array.flags.owndata and array.flags.writeable and array.flags.c_contiguous


def test_ngram_ids_are_pinned():
    (batch,) = lexpack.build(["abc"], tokenizer="char")["train"].batches(1, ngrams=3)
    assert batch["input_ids"].tolist() == [[2, 3, 4]]
    assert batch["ngram_ids"].tolist() == [[[0, 0], [255895, 0], [149035, 244109]]]


def test_ngrams_collide_no_more_than_chance():
    names = [f"w{n}" for n in range(200)]
    corpus = lexpack.build([[a, b] for a in names for b in names])["train"]
    (batch,) = corpus.batches(len(corpus), ngrams=2)
    by_chance = 2**18 * (1 - np.exp(-len(corpus) / 2**18))
    assert len(np.unique(batch["ngram_ids"][:, 1])) > 0.99 * by_chance


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        torch.device("cpu"),
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")
        ),
    ],
)
def test_tensors_equal_the_arrays(stored, device):
    tensors = list(stored.batches(8, device=device, include=["rows"]))
    for made, arrays in zip(tensors, stored.batches(8, include=["rows"]), strict=True):
        assert type(made) is dict and made.keys() == arrays.keys()
        for name, tensor in made.items():
            assert tensor.device.type == torch.device(device).type and tensor.dtype == torch.int64
            assert tensor.tolist() == arrays[name].tolist()


def test_other_devices_get_a_plain_copy(stored):
    assert next(iter(stored.batches(8, device="meta")))["input_ids"].is_meta


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batch_size": 2.0}, "batch_size is 2.0"),
        ({"batch_size": None}, "give max_tokens"),
        ({"max_length": 0}, "max_length is 0"),
        ({"max_tokens": -1}, "max_tokens is -1"),
        ({"padding": True}, "longest, max_length"),
        ({"padding": "max_length"}, "give max_length"),
        ({"truncation": "left"}, "head, tail, both"),
        ({"ngrams": 0}, "ngrams is 0"),
        ({"ngram_buckets": 1}, "ngram_buckets is 1"),
        ({"ngram_buckets": 2**33}, "at most"),
        ({"include": ["length"]}, "lengths, rows"),
        ({"device": "gpu"}, "device is 'gpu'"),
        ({"seed": -1}, "seed is -1"),
        ({"seed": 2**64}, "below"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
        ({"world_size": 0}, "world_size is 0"),
        ({"shuffle": True, "world_size": 2}, "needs a seed"),
    ],
)
def test_a_bad_option_is_refused_at_the_call(stored, options, message):
    with pytest.raises(lexpack.InputError, match=message):
        stored.batches(**{"batch_size": 2, **options})


def test_max_length_must_hold_the_start_and_end_tokens():
    corpus = build([ANCHOR], ("^", "&"), ("$",), "first")["train"]
    with pytest.raises(lexpack.InputError, match="3 start and end tokens"):
        corpus.batches(1, max_length=2)
