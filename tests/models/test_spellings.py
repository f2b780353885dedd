"""The default model reads words that it has not seen, in any script and any Unicode form."""

import random
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import Classifier

ROWS = [
    *[("reset my passcode", "login"), ("passcode is wrong", "login"), ("NBA café がっこう", "fun")],
    *[("refund my transfer", "money"), ("transfer is late", "money"), ("환불을 원합니다", "money")],
]


@pytest.fixture(scope="module")
def model():
    return Classifier.train(ROWS)


@pytest.mark.parametrize("tokenizer", ["basic", "word", "char", "jieba", str.split])
@pytest.mark.parametrize("is_built", [False, True])
def test_an_unseen_word_counts_by_its_pieces(tokenizer, is_built, tmp_path):
    data, options = ROWS, {"tokenizer": tokenizer}
    if is_built:
        data, options = lexpack.build(ROWS, **options), {}
    Classifier.train(data, tmp_path, **options)
    model = Classifier.load(tmp_path, tokenizer=tokenizer if callable(tokenizer) else None)
    texts = ["passcodee", "tarnsfers", "환불은"]
    assert (
        model.predict(texts) == [model.predict([e])[0] for e in texts] == ["login", *["money"] * 2]
    )


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ("nba", "ＮＢＡ"),
        ("café", "CAFE\u0301"),
        ("がっこう", unicodedata.normalize("NFD", "がっこう")),
        ("환불을", unicodedata.normalize("NFD", "환불을")),
        ("my passcode?", "my\u00a0pass\u00adcode？"),
    ],
)
def test_width_and_composition_make_no_difference(model, plain, other):
    assert np.array_equal(*model.predict_proba([plain, other]))
    rewritten = Classifier.train([(text.replace(plain, other), label) for text, label in ROWS])
    assert np.allclose(rewritten.predict_proba([plain]), model.predict_proba([plain]), atol=0.01)


@given(st.lists(st.sampled_from(["passcode", "late", "北", "x"]), max_size=5))
def test_tokens_score_as_their_text(model, tokens):
    assert np.array_equal(model.predict_proba([tokens]), model.predict_proba([" ".join(tokens)]))


def unspaced(first, count, seed):
    """Rows of made-up words in one script, with no spaces. One word gives the label."""
    letters, words = random.Random(0), []
    for _ in range(60):
        words.append("".join(chr(first + letters.randrange(30)) for _ in range(4)))
    generator, rows = random.Random(seed), []
    for number in range(count):
        chosen = [words[number % 4], *generator.choices(words[4:], k=5)]
        rows.append(("".join(generator.sample(chosen, 6)), f"topic {number % 4}"))
    return rows


@pytest.mark.parametrize("first", [0xE01, 0xE94, 0x1780, 0x1000], ids=["th", "lo", "km", "my"])
def test_scripts_without_spaces_are_learnt(first):
    data = {"train": unspaced(first, 200, 0), "test": unspaced(first, 100, 1)}
    for source in (data, lexpack.build(data)):
        assert Classifier.train(source).summary["accuracy"]["test"] > 0.9


@pytest.mark.parametrize("options", [{}, {"min_count": 3}, {"tokenizer": "word"}])
def test_scores_are_those_of_the_answers(options):
    generator = random.Random(0)

    def rows(count):
        stems = generator.choices(["walk", "talk", "balk"], k=count)
        return [
            (f"{stem}{generator.randrange(999)}", generator.choice([stem] * 3 + ["walk"]))
            for stem in stems
        ]

    data = {"train": rows(200), "test": rows(100)}
    model = Classifier.train(data, **options)
    texts, labels = zip(*data["test"], strict=True)
    accuracy = np.mean(np.equal(model.predict(texts), labels))
    assert model.summary["accuracy"]["test"] == model.evaluate(data["test"]).accuracy == accuracy
