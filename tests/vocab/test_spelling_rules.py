"""Leaving out punctuation, digits and short tokens."""

import pytest

import lexpack
from lexpack import ConflictError, InputError, Vocabulary

PUNCTUATION = ["，", "……", "--", "￥", " ", "", "😀", "❤\ufe0f"]
NUMBERS = ["2024", "3.5", "50%", "１２", "①"]
WORDS = ["北京", "的", "一", "5G", "a", "don't", "C++", "\u0e31", "𠮷"]
COUNTS = dict.fromkeys([*PUNCTUATION, *NUMBERS, *WORDS], 1)


def kept(counts=COUNTS, **options):
    return Vocabulary.from_counts(counts, **options)["tokens"].tokens[2:]


def test_each_rule_leaves_out_its_own_kind():
    assert kept() == kept(drop_digits=False, min_token_length=1) == list(COUNTS)
    assert kept(drop_punctuation=True) == NUMBERS + WORDS
    assert kept(drop_digits=True) == PUNCTUATION + WORDS
    assert kept(drop_punctuation=True, drop_digits=True) == WORDS
    assert kept(min_token_length=2) == [token for token in COUNTS if len(token) >= 2]


def test_they_come_before_the_size_limit_and_spare_tokens_that_are_named():
    rules = {"drop_punctuation": True, "drop_digits": True, "min_token_length": 2}
    assert kept(max_size=2, keep_tokens=["的"], add_tokens=["?"], **rules) == ["北京", "的", "?"]
    assert kept({}, pretrained_words=[",", "the", "10"], add_pretrained=-1, **rules) == ["the"]


def test_labels_and_characters_are_left_alone():
    fields = {"text": lexpack.Text(characters=True), "label": lexpack.Label()}
    vocab = lexpack.build_vocab(
        [("ab 7 c", "1"), ("ab", "+")], fields=fields, drop_digits=True, min_token_length=2
    )
    assert vocab["tokens"].tokens[2:] == ["ab"]
    assert vocab["characters"].tokens[2:] == ["a", "b", "7", "c"]
    assert vocab["labels"].tokens == ["+", "1"]


def test_the_flags_are_recorded_only_when_they_are_used(cli, tmp_path):
    (source := tmp_path / "train.txt").write_text("北京的房价上涨了3.5%。\t0\n", encoding="utf-8")
    plain = lexpack.build(source, tmp_path / "out", tokenizer="jieba")
    assert "drop_digits" not in plain.settings["namespaces"]["tokens"]
    with pytest.raises(ConflictError, match="drop_digits"):
        lexpack.build(source, tmp_path / "out", tokenizer="jieba", drop_digits=True)
    flags = ["--tokenizer", "jieba", "--drop-punctuation", "--drop-digits", "--min-token-length", 2]
    assert cli("build", source, tmp_path / "words", *flags).code == 0
    assert lexpack.load(tmp_path / "words").vocab["tokens"].tokens[2:] == ["北京", "房价", "上涨"]


@pytest.mark.parametrize("options", [{"drop_digits": "no"}, {"min_token_length": 0}])
def test_a_bad_value_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        kept(**options)
