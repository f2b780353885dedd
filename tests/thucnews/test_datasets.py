import hashlib
import json
import pickle
import shutil
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import scripts
from lexpack import InputError, thucnews
from lexpack.thucnews import fasttext

spaces = st.text(" \u3000\xa0\x1c\x85\u2028\f", max_size=2)
tokens = st.sampled_from([*'ab猫😀\0\u3000\u2028\x85\u200b"', " ", "  ", "ab"])
texts = st.lists(tokens, max_size=9).map("".join).filter(str.strip)
labels = st.sampled_from(["0", "7", "007", " 3", "+2", "１２", "70000"])
rows = st.builds("{}{}\t{}{}".format, spaces, texts, labels, spaces)
ends = st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n \t\n"])
files = st.builds(
    lambda lines, last: "".join(map("".join, lines)) + last, st.lists(st.tuples(rows, ends)), rows
)


@given(files, files, st.booleans(), st.sampled_from([None, 0, 1, 2, 6]), st.integers(1, 10**12))
def test_values_are_those_of_the_scripts(configure, train, dev, word, pad_size, buckets):
    config = configure(train, dev, pad_size=pad_size, n_gram_vocab=buckets)
    expected, train_rows = scripts.load(config.train_path, word, pad_size)
    dev_rows = scripts.load_rows(config.dev_path, scripts.tokenizer_for(word), expected, pad_size)
    vocab, *splits = thucnews.build_dataset(config, word)
    assert type(vocab) is dict
    assert list(vocab.items()) == list(expected.items())
    assert pickle.loads(Path(config.vocab_path).read_bytes()) == expected
    assert splits == [train_rows, dev_rows, []]
    assert fasttext.build_dataset(config, word)[2] == scripts.with_ngrams(dev_rows, buckets)


@given(files, st.integers(1, 5), st.integers(0, 3))
def test_build_vocab_takes_any_tokenizer_and_needs_no_labels(configure, text, size, least):
    arguments = configure(f"no label\n{text}").train_path, str.split, size, least
    assert thucnews.build_vocab(*arguments) == scripts.build_vocab(*arguments)


@pytest.mark.parametrize("mode", ["char", "word"])
def test_every_digest_of_the_originals(news, real_data, mode):
    def digest(content):
        return hashlib.sha256(content).hexdigest()[:16]

    expected = json.loads((real_data / "thucnews_expected.json").read_text())[mode]
    for module in (thucnews, fasttext):  # The second finds the vocabulary that the first kept.
        vocab, *splits = module.build_dataset(news, mode == "word")
        assert len(vocab) == expected["vocabulary_size"]
        assert digest("\n".join(vocab).encode()) == expected["vocabulary"]
        for name, split in zip(("train", "dev", "test"), splits, strict=True):
            batches = [(y, *inputs) for inputs, y in module.build_iterator(split, news)]
            keys = ["y", "x", "length", *(["bigram", "trigram"] if module is fasttext else [])]
            for key, parts in zip(keys, zip(*batches, strict=True), strict=True):
                assert digest(torch.cat(parts).numpy().tobytes()) == expected[name][key]
            assert len(split) == expected[name]["rows"]


def test_a_worked_example(configure):
    vocab, train, _, _ = fasttext.build_dataset(configure("cabb\t3"), ues_word=False)
    assert vocab == {"b": 0, "c": 1, "a": 2, "<UNK>": 3, "<PAD>": 4}
    bigram, trigram = [0, 138646, 26793, 0, 0, 53586], [0, 138646, 199507, 94929, 0, 53586]
    assert train[0] == ([1, 2, 0, 0, 4, 4], 3, 4, bigram, trigram)


def test_a_raised_size_limit_is_used_and_its_hashes_do_not_overflow(configure, monkeypatch):
    monkeypatch.setattr(fasttext, "MAX_VOCAB_SIZE", 70_000)
    config = configure(" ".join(map(str, range(80_000))) + "\t0", "69999 40000 79999\t0")
    vocab, _, dev, _ = fasttext.build_dataset(config, True)
    assert len(vocab) == 70_002
    row = ([69_999, 40_000, 70_000, 70_001, 70_001, 70_001], 0, 3)
    assert dev == scripts.with_ngrams([row], config.n_gram_vocab)


@pytest.mark.parametrize("word", [False, True])
def test_ordinary_lines_that_the_scripts_fail_on(configure, word):
    vocab, train, _, _ = thucnews.build_dataset(configure("\ufeffa\t1.0\n\t2\n \t3\na\ta\t4"), word)
    assert list(vocab)[:-2] == ["a", "a\ta" if word else "\t"]
    assert [row[1:] for row in train] == [(1, 1), (2, 0), (3, 0), (4, 1 if word else 3)]


def test_words_that_spell_a_special_are_unknown(configure):
    config = configure("<PAD> a <UNK> <PAD>\t0")
    for kept in (None, {"a": 0, "<UNK>": 1, "<PAD>": 2, "z": 3}):
        if kept:
            Path(config.vocab_path).write_bytes(pickle.dumps(kept))
        vocab, train, _, _ = thucnews.build_dataset(config, True)
        assert vocab == (kept or {"a": 0, "<UNK>": 1, "<PAD>": 2})
        assert train == [([1, 0, 1, 1, 2, 2], 0, 4)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("no tab", "has no label"),
        ("no label\t", "has no label"),
        ("a\tsport", "'sport'"),
        ("a\t-1", "'-1'"),
        ("a\t1.5", "'1.5'"),
        ("a\t2", "2 classes"),
        ("狗\t1".encode("gbk"), "not UTF-8"),
    ],
)
def test_a_bad_line_is_located_and_no_vocabulary_is_kept(configure, line, message):
    dev = b"a\t0\r\n\n" + (line if isinstance(line, bytes) else line.encode())
    config = configure("a\t1", dev, class_list=["no", "yes"])
    with pytest.raises(InputError, match=rf"dev.txt, line 3.*{message}"):
        thucnews.build_dataset(config, False)
    assert not Path(config.vocab_path).exists()


def test_refuses_a_missing_or_empty_training_file_and_bad_settings(configure):
    for config, word, message in [
        (configure("\n"), False, "no rows"),
        (configure("", train_path="absent.txt"), False, "does not exist"),
        (configure("1\ta\t0\n2\tb\t1\n3\tc\t0"), False, "more than two columns"),
        (configure("a\t0"), "False", "True or False"),
        (configure("a\t0", pad_size=-1), False, "pad_size"),
        (configure("a\t0", n_gram_vocab=0), False, "n_gram_vocab"),
    ]:
        with pytest.raises(InputError, match=message):
            fasttext.build_dataset(config, word)


ENGLISH = "the cat sat on a mat\t0\nthe dog sat on a log\t1\n" * 20
CHINESE = "猫 坐在 垫子 上\t0\n狗 坐在 木头 上\t1\n" * 20


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((ENGLISH, False), (ENGLISH, True)),
        ((ENGLISH, True), (ENGLISH, False)),
        ((CHINESE, True), (CHINESE, False)),
        ((ENGLISH, False), (CHINESE, False)),
        ((ENGLISH, True), (ENGLISH + CHINESE, True)),
        ((ENGLISH, True), ("each word just once\t0", True)),
    ],
)
def test_a_kept_vocabulary_that_does_not_fit_stops_the_run(configure, before, after):
    first = configure(before[0])
    vocab = thucnews.build_dataset(first, before[1])[0]
    second = configure(after[0], before[0] * 9, vocab_path=first.vocab_path)
    with pytest.raises(InputError, match=r"vocab.pkl does not fit.*Delete it"):
        thucnews.build_dataset(second, after[1])
    assert thucnews.build_dataset(second, after[1], check_vocab=False)[0] == vocab


def test_a_kept_vocabulary_that_still_fits_keeps_its_ids(configure, caplog):
    first = configure(ENGLISH)
    vocab = thucnews.build_dataset(first, True)[0]
    second = configure(f"log log new\t1\n{ENGLISH}", vocab_path=first.vocab_path)
    kept, train, _, _ = thucnews.build_dataset(second, True)
    assert (kept, train[0][0][:3]) == (vocab, [vocab["log"], vocab["log"], vocab["<UNK>"]])
    assert "a fresh vocabulary would know 100.0%" in caplog.text


@pytest.mark.parametrize(
    ("kept", "message"), [(OrderedDict(a=0), "names a class"), ({"a": 0}, "lacks <UNK>")]
)
def test_a_kept_file_that_is_not_a_vocabulary_is_refused(configure, kept, message):
    config = configure("a\t0")
    Path(config.vocab_path).write_bytes(pickle.dumps(kept))
    with pytest.raises(InputError, match=message):
        thucnews.build_dataset(config, False)


def test_kept_vocabularies_of_the_real_data(news, real_data, tmp_path):
    words = thucnews.build_dataset(news, True)[0]
    with pytest.raises(InputError, match="does not fit"):
        thucnews.build_dataset(news, False)
    part = tmp_path / "part.txt"
    part.write_bytes(b"\n".join(news.train_path.read_bytes().split(b"\n")[:2000]))
    news.train_path = part
    assert thucnews.build_dataset(news, True)[0] == words

    shutil.copyfile(real_data / "thucnews" / "vocab.pkl", news.vocab_path)
    assert len(thucnews.build_dataset(news, False)[0]) == 4762
    with pytest.raises(InputError, match="does not fit"):
        thucnews.build_dataset(news, True)
