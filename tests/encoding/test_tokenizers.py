"""The compiled tokenizers against plain-Python models of them."""

import re
import string
import unicodedata
from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack.runtime.interner import _key
from lexpack.runtime.jit import kernel

AWKWARD = (
    "aAbB zZ09,.!$'\t\n\x00\x0b\x1c\x85\xa0\u2028\u3000中文，。あア한éÉİıΣσςßẞȺ\u0301\u200d😀𠀀"
)
texts = st.lists(st.text(AWKWARD, max_size=30), min_size=1, max_size=12)


def stands_alone(character):
    is_mark = character in string.punctuation or unicodedata.category(character)[0] == "P"
    return is_mark or character in "中文あア𠀀"


def basic(text):
    tokens = []
    for word in text.split():
        for alone, run in groupby(word, stands_alone):
            joined = "".join(run)
            tokens += joined if alone else [joined]
    return tokens


MODELS = {"basic": basic, "char": list, "word": str.split}


def rows(data, split="train"):
    return [data.vocab["tokens"].decode(row["input_ids"]) for row in data[split]]


@pytest.mark.parametrize("name", MODELS)
@given(texts=texts, lowercase=st.booleans())
def test_tokens_order_and_counts_match_the_model(name, texts, lowercase):
    data = lexpack.build([(text, "x") for text in texts], tokenizer=name, lowercase=lowercase)
    expected = [[t.lower() if lowercase else t for t in MODELS[name](text)] for text in texts]
    assert rows(data) == expected
    ranked = Counter(token for row in expected for token in row).most_common()
    lexicon = data.vocab["tokens"]
    assert list(zip(lexicon.tokens, lexicon.counts, strict=True))[2:] == ranked


@given(texts=texts, stretch=st.integers(1, 60))
def test_text_that_begins_in_chinese_matches_the_model(texts, stretch, shrink):
    shrink(least_chinese=3, stretch=stretch)
    texts = ["中文，", *texts, *texts]
    data = lexpack.build([(text, "x") for text in texts])
    assert rows(data) == list(map(basic, texts))
    ranked = Counter(token for row in rows(data) for token in row).most_common()
    assert data.vocab["tokens"].tokens[2:] == [token for token, _ in ranked]


@pytest.mark.parametrize("name", MODELS)
@given(train=texts, new=texts, lowercase=st.booleans())
def test_every_way_of_encoding_new_text_agrees_with_a_build(name, train, new, lowercase):
    source = {"train": [(t, "x") for t in train], "test": [(t, "x") for t in new]}
    data = lexpack.build(source, tokenizer=name, lowercase=lowercase, max_size=6)
    expected = [row["input_ids"].tolist() for row in data["test"]]
    assert [data.encoder.ids(text).tolist() for text in new] == expected
    ids, offsets = data.encoder.encode(new)
    assert [ids[a:b].tolist() for a, b in pairwise(offsets)] == expected
    for limit in (None, 3):
        for start, stop in ((0, len(new)), (0, 1)):
            batch = next(iter(data["test"][start:stop].batches(len(new), max_length=limit)))
            served = data.encoder(new[start:stop], max_length=limit)
            assert served.keys() == {"input_ids", "attention_mask"}
            assert all(served[key].tolist() == batch[key].tolist() for key in served)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("lowercase", [False, True])
def test_every_kind_of_piece_at_every_place_across_two_windows(name, lowercase):
    # Text is compared 64 bytes at a time, and a row's window reaches into the next row.
    pieces = [" ", ",", "é", "中", "𠀀", "😀", "\u3000", "\x00", "İΣ", "  .", "~"]
    texts = [
        "A" * before + piece + "z" * after
        for before in range(135)
        for piece in pieces
        for after in (0, 1, 64)
    ]
    data = lexpack.build([(text, "x") for text in texts], tokenizer=name, lowercase=lowercase)
    expected = [[t.lower() if lowercase else t for t in MODELS[name](text)] for text in texts]
    assert rows(data) == expected
    assert list(map(data.encoder.tokenize, texts)) == expected


@pytest.mark.parametrize("name", MODELS)
@given(parts=st.lists(st.tuples(st.text(AWKWARD, max_size=3), st.integers(1, 70)), max_size=12))
def test_long_texts_match_the_model(name, parts):
    text = "".join(part * times for part, times in parts)
    data = lexpack.build([(text, "x"), (text[::-1], "x")], tokenizer=name)
    assert rows(data) == [MODELS[name](text), MODELS[name](text[::-1])]
    assert data.encoder.tokenize(text) == MODELS[name](text)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("size", [2**15, 2**15 + 1, 2**17, 2**17 + 1])
def test_rows_that_fill_their_scratch_space(name, size):
    texts = ["", "," * size, "", "Ⱥ" * (size // 2), "a " * (size // 2), ""]
    data = lexpack.build([(text, "x") for text in texts], tokenizer=name, lowercase=True)
    expected = [[token.lower() for token in MODELS[name](text)] for text in texts]
    assert rows(data) == list(map(data.encoder.tokenize, texts)) == expected


@pytest.mark.parametrize("count", [65_535, 65_536, 65_537])
def test_more_than_65535_distinct_characters(count):
    text = "a中" + "".join(map(chr, range(0x10000, 0x10000 + count - 2)))
    data = lexpack.build([(text + "a", "x")], tokenizer="char")
    expected = [*range(2, count + 2), 2]
    assert data["train"][0]["input_ids"].tolist() == expected
    assert data.encoder.ids(text + "a").tolist() == expected
    assert data.encoder.tokenize(text[-1] + "b") == [text[-1], "<UNK>"]


def test_every_character_is_lowered_and_separated_as_python_does():
    # Python's own version of Unicode has capitals that ours lacks.
    old = unicodedata.ucd_3_2_0
    known = [c for c in map(chr, range(0x20000)) if old.category(c) not in ("Cn", "Cs")]
    words = [f"A{c}Σ{c}" for c in known]
    data = lexpack.build([(" ".join(words), "x")], tokenizer="word", lowercase=True)
    assert rows(data) == [[word.lower() for word in " ".join(words).split()]]


@given(st.lists(st.text("aab\x00é😀", max_size=20), min_size=1, max_size=300))
def test_tokens_that_differ_by_one_byte_or_by_length_stay_apart(tokens):
    data = lexpack.build([tokens])
    assert rows(data) == [tokens]
    assert len(data.vocab["tokens"]) == len(set(tokens)) + 2


@kernel
def keys_of(data, size, out):
    for index in range(len(out)):
        out[index, 0], out[index, 1] = _key(data, index * size, (index + 1) * size)


def test_long_tokens_whose_hashes_collide_stay_apart():
    # The hash takes in 8 bytes at a time, so a second half can cancel a change to the first.
    spread, mask = 0x9E3779B97F4A7C15, 2**64 - 1

    def state(half):
        mixed = ((16 * spread & mask) ^ int.from_bytes(half, "little")) * spread & mask
        return mixed ^ mixed >> 29

    target = state(b"aaaaaaaa") ^ int.from_bytes(b"bbbbbbbb", "little")
    halves = (b"%08d" % number for number in range(10**6))
    pairs = (half + (state(half) ^ target).to_bytes(8, "little") for half in halves)
    twin = next(pair for pair in pairs if re.fullmatch(rb"[^\x09-\x20\x80-\xff]+", pair)).decode()
    tokens = ["aaaaaaaabbbbbbbb", twin, "aaaaaaaabbbbbbbb"]
    keys = np.zeros((2, 2), np.uint64)
    keys_of(np.frombuffer("".join(tokens).encode(), np.uint8), 16, keys)
    assert keys[0].tolist() == keys[1].tolist(), "the hash has changed, so these no longer collide"
    data = lexpack.build([tokens], tokenizer="word")
    assert rows(data) == [tokens]
    assert data.encoder.tokenize(" ".join(tokens)) == tokens
    assert lexpack.build([tokens[:1]], tokenizer="word").encoder.tokenize(twin) == ["<UNK>"]


def test_more_than_65535_tokens_in_a_row_and_in_all():
    words = [f"word{number}" for number in range(70_000)]
    data = lexpack.build([(" ".join(words), "x")], tokenizer="word")
    assert data["train"][0]["input_ids"].tolist() == list(range(2, 70_002))
    assert data.encoder.tokenize("word69999 other") == ["word69999", "<UNK>"]


@pytest.mark.parametrize("specials", ["first", "last"])
def test_text_that_spells_a_special_is_unknown_and_masked_in(specials):
    data = lexpack.build(["a <PAD> <UNK> a"], tokenizer="word", specials=specials)
    lexicon = data.vocab["tokens"]
    assert (
        lexicon.tokens
        == {"first": ["<PAD>", "<UNK>", "a"], "last": ["a", "<UNK>", "<PAD>"]}[specials]
    )
    assert rows(data) == [["a", "<UNK>", "<UNK>", "a"]]
    assert data.encoder.tokenize("<PAD>") == ["<UNK>"]
    assert data.encoder(["<PAD>", "a a"])["attention_mask"].tolist() == [[1, 0], [1, 1]]


def test_case_variants_are_merged_before_limits_apply():
    data = lexpack.build(
        ["b b A a Á á á"], tokenizer="word", lowercase=True, min_count=2, max_size=2
    )
    assert data.vocab["tokens"].tokens[2:] == ["á", "b"]


def test_jieba_gives_its_words_without_spaces(tmp_path):
    import rjieba

    text = "南京市长江大桥 今天通车"
    lexpack.build([(text, "x")], tmp_path, tokenizer="jieba")
    data = lexpack.load(tmp_path)
    assert rows(data) == [[word for word in rjieba.cut(text) if word != " "]]
    assert data.encoder.tokenize(text) == rows(data)[0]


def test_a_function_must_be_given_again_and_must_be_the_same(tmp_path):
    def at_bars(text):
        return text.split("|")

    built = lexpack.build(["a b|C", "C"], tmp_path, tokenizer=at_bars, lowercase=True)
    assert built.encoder.tokenize("c|A b") == ["c", "a b"]
    assert rows(lexpack.load(tmp_path)) == [["a b", "c"], ["c"]]
    with pytest.raises(lexpack.InputError, match="tokenizer=function"):
        lexpack.load(tmp_path).encoder(["a"])
    with pytest.raises(lexpack.InputError, match="not the one"):
        lexpack.load(tmp_path, tokenizer=str.split)
    assert lexpack.load(tmp_path, tokenizer=at_bars).encoder.tokenize("C|z") == ["c", "<UNK>"]


@pytest.mark.parametrize(
    "tokenizer", [str.strip, len, lambda text: [1], lambda text: {"input_ids": [1]}]
)
def test_a_function_must_return_strings(tokenizer):
    with pytest.raises(lexpack.InputError, match="string"):
        lexpack.build(["a b"], tokenizer=tokenizer)


@pytest.mark.parametrize(
    "texts", ["one text", [None], ["a", 1], ["\ud800"], [b"a"], 3, [("text", "label")]]
)
def test_the_encoder_refuses_what_is_not_a_list_of_texts(texts):
    with pytest.raises(lexpack.InputError):
        lexpack.build(["a"]).encoder(texts)


def test_the_names_of_a_tables_columns_never_pass_for_texts():
    import pandas as pd

    data, table = lexpack.build(["a"]), {"text": ["a", "b"]}
    for call, texts in [(data.encoder, pd.DataFrame(table)), (data.bow, table)]:
        with pytest.raises(lexpack.InputError, match="one column"):
            call(texts)


def test_an_unknown_tokenizer_lists_the_choices():
    with pytest.raises(lexpack.InputError, match="basic, char, word"):
        lexpack.build(["a"], tokenizer="chars")
