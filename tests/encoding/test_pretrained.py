"""`hf:` tokenizers against the tokenizers library. These also run with its other major version."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import lexpack

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
TOKENS = [*SPECIALS, *"abez1中文，.[]<#σ", "##a", "##b", "##e", "##1", "ab", "##ab", "mask", "A"]
FRAGMENTS = [
    *"abeAB1 \t\n中文，。.[]#<éÉΣİ\x00\x0b\x0c\x1c\x85\xa0\xad\u0301\u200b\u2028\u3000\ufffd豈😀",
    *("[MASK]", "[SEP]", "[mask]", "[MA", "SK]", "[UNK]", "##", "ab" * 50, "ab" * 51),
]
awkward = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join), min_size=1, max_size=6
)


def library(definition):
    loaded = tokenizers.Tokenizer.from_str(definition)
    return loaded.compile() if hasattr(loaded, "compile") else loaded


def assert_equal_ids(name, texts, definition=None, **options):
    data = lexpack.build([(text, "x") for text in texts], tokenizer=f"hf:{name}", **options)
    peer = library(definition or data.encoder.fields["text"].loaded.definition)
    expected = [row.ids for row in peer.encode_batch(texts)]
    assert [row["input_ids"].tolist() for row in data["train"]] == expected
    assert [data.encoder.ids(text).tolist() for text in texts[:5000]] == expected[:5000]
    return data


@pytest.fixture(scope="module")
def vocab_txt(tmp_path_factory):
    path = tmp_path_factory.mktemp("bert") / "vocab.txt"
    path.write_text("\n".join(TOKENS) + "\n", encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def definition(vocab_txt):
    return lexpack.Text(tokenizer=f"hf:{vocab_txt}").loaded.definition


def hub_definition(name):
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, "tokenizer.json")).read_text("utf-8")
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")


@given(texts=awkward, lowercase=st.booleans())
def test_awkward_text_gets_the_librarys_ids(vocab_txt, texts, lowercase):
    assert_equal_ids(vocab_txt, texts, lowercase=lowercase)


@given(texts=awkward, stretch=st.integers(1, 60))
def test_text_that_begins_in_chinese_gets_the_librarys_ids(vocab_txt, texts, stretch, shrink):
    shrink(least_chinese=3, stretch=stretch)
    assert_equal_ids(vocab_txt, ["中文，", *texts, *texts])


def test_literals_and_words_at_every_place_across_two_windows(vocab_txt):
    pieces = ["[MASK]", "[MASK", "[[SEP]]", "[SEP][CLS]", "中", "é", "\x00", "\u3000", "<"]
    fillers = [run[:size] for run in ("ab" * 70, "ab " * 50) for size in range(135)]
    # The second row would complete a literal that the first leaves open.
    texts = [text for f in fillers for p in pieces for text in (f + p, "]" + f + p + "b" * 64)]
    assert_equal_ids(vocab_txt, texts)


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.slow
def test_every_character_between_two_letters(tmp_path, lowercase):
    characters = [chr(code) for code in [*range(0xD800), *range(0xE000, 0x2A800)]]
    plain = [c for c in characters if c.isprintable() and not c.isspace()]
    (tmp_path / "vocab.txt").write_text("\n".join([*SPECIALS, "##b", *plain]), encoding="utf-8")
    groups = (characters[start : start + 64] for start in range(0, len(characters), 64))
    texts = [" ".join(f"a{c}b" for c in group) for group in groups]
    assert_equal_ids(tmp_path, texts, lowercase=lowercase)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["normalizer"].update(handle_chinese_chars=False),
        lambda d: d["normalizer"].update(clean_text=False),
        lambda d: d["normalizer"].update(strip_accents=True),
        lambda d: d["added_tokens"][4].update(normalized=True),
        lambda d: d["added_tokens"][4].update(lstrip=True),
        lambda d: d["added_tokens"].append(
            {**d["added_tokens"][4], "id": len(TOKENS), "content": "b e"}
        ),
        lambda d: d["added_tokens"].append(
            {**d["added_tokens"][4], "id": len(TOKENS), "content": "[MASK]]"}
        ),
        lambda d: d.update(pre_tokenizer={"type": "WhitespaceSplit"}),
        lambda d: d.update(post_processor=None),
    ],
)
def test_other_pipelines_get_the_librarys_ids(tmp_path, definition, change):
    changed = json.loads(definition)
    change(changed)
    (tmp_path / "tokenizer.json").write_text(json.dumps(changed))
    texts = ["".join(FRAGMENTS), " ".join(FRAGMENTS), "ab e中文 [MASK]] [mask] a\x0bb", ""]
    assert_equal_ids(tmp_path, texts, json.dumps(changed))


def test_a_tokenizers_own_padding_and_truncation_do_not_reach_the_shards(tmp_path, definition):
    limit = {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    (tmp_path / "t.json").write_text(json.dumps({**json.loads(definition), "truncation": limit}))
    assert_equal_ids(tmp_path / "t.json", ["a b e z 1"], definition)


def test_a_bare_vocabulary_lowers_only_if_it_has_no_capitals(tmp_path, vocab_txt):
    (tmp_path / "vocab.txt").write_text("\n".join(TOKENS[:-1]), encoding="utf-8")
    for path, expected in ((vocab_txt, ["A", "[UNK]"]), (tmp_path / "vocab.txt", ["a", "b"])):
        encoder = lexpack.build(["a"], tokenizer=f"hf:{path}").encoder
        assert encoder.tokenize("A B") == ["[CLS]", *expected, "[SEP]"]


@pytest.mark.parametrize(("truncation", "kept"), [("head", "ab"), ("tail", "z1"), ("both", "a1")])
def test_cls_and_sep_survive_truncation(vocab_txt, truncation, kept):
    data = lexpack.build(["a b e z 1"], tokenizer=f"hf:{vocab_txt}")
    batch = next(iter(data["train"].batches(1, max_length=4, truncation=truncation)))
    assert data.vocab["tokens"].decode(batch["input_ids"][0]) == ["[CLS]", *kept, "[SEP]"]
    served = data.encoder(["a b e z 1"], max_length=4, truncation=truncation)
    assert served["input_ids"].tolist() == batch["input_ids"].tolist()


def test_the_dataset_keeps_its_tokenizer(tmp_path, vocab_txt):
    copy = shutil.copy(vocab_txt, tmp_path)
    lexpack.build(["ab abab 中"], tmp_path / "out", tokenizer=f"hf:{copy}")
    (tmp_path / "vocab.txt").unlink()
    data = lexpack.load(tmp_path / "out")
    for encoder in (data.encoder, pickle.loads(pickle.dumps(data.encoder))):
        assert encoder.tokenize("aba é") == ["[CLS]", "ab", "##a", "[UNK]", "[SEP]"]
    lexicon = data.vocab["tokens"]
    assert (lexicon.pad_id, lexicon.unk_id, lexicon.counts[lexicon["ab"]]) == (0, 1, 2)


def test_mistakes_are_named(tmp_path, vocab_txt):
    (tmp_path / "broken.json").write_text('{"model": 1')
    (tmp_path / "words.txt").write_text("a\nb\n")
    for name, options, message in [
        (tmp_path, {}, "neither a tokenizer.json"),
        (tmp_path / "broken.json", {}, "not a whole tokenizer.json"),
        (tmp_path / "words.txt", {}, "not a BERT vocabulary"),
        (tmp_path / "missing" / "folder", {}, "not a file or folder"),
        (vocab_txt, {"max_size": 5}, "max-size.*own vocabulary"),
    ]:
        with pytest.raises(lexpack.InputError, match=message):
            lexpack.build(["a"], tokenizer=f"hf:{name}", **options)


@pytest.mark.skipif(tokenizers.__version__ >= "1", reason="transformers needs tokenizers 0.x")
def test_a_transformers_model_takes_the_batches(vocab_txt):
    import transformers

    data = lexpack.build([("a b", "x"), ("中文 ab e", "y")], tokenizer=f"hf:{vocab_txt}")
    config = transformers.BertConfig(
        vocab_size=len(TOKENS), hidden_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    model = transformers.BertForSequenceClassification(config)
    output = model(**next(iter(data["train"].batches(2, device="cpu"))))
    assert output.logits.shape == (2, 2)
    assert output.loss.isfinite()


@pytest.mark.slow
def test_all_of_thucnews_with_bert_base_chinese(real_data):
    name = "google-bert/bert-base-chinese"
    files = [real_data / "thucnews" / f"{split}.txt" for split in ("train", "dev", "test")]
    lines = [line for file in files for line in file.read_text(encoding="utf-8").split("\n")]
    texts = [line.rpartition("\t")[0] for line in lines if line]
    assert len(texts) == 200_000
    assert_equal_ids(name, texts, hub_definition(name))


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "google-t5/t5-small"]
)
@pytest.mark.slow
def test_banking77_with_models_from_the_hub(real_data, name):
    texts = []
    for split in ("train", "test"):
        with (real_data / "banking77" / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            texts += [row["text"] for row in csv.DictReader(file)]
    assert len(texts) == 13_083
    assert_equal_ids(name, texts, hub_definition(name))
