import json

import pytest

import lexpack
from lexpack import ConflictError, InputError, Vocabulary

ROWS = [("the cat sat", "pet"), ("the dog sat sat", "pet"), ("the bond fell", "money")]
VECTORS = "3 2\nzebra 1 0\ndog 0 1\nsat 1 1\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.tsv").write_text("".join(f"{text}\t{label}\n" for text, label in ROWS))
    (tmp_path / "words.vec").write_text(VECTORS)
    (tmp_path / "stop.txt").write_text("the\n")
    return "train.tsv"


@pytest.mark.parametrize(
    ("options", "flags", "expected"),
    [
        ({"max_size": 1}, "--max-size 1", "the"),
        ({"min_count": 2}, "--min-count 2", "the sat"),
        (
            {"stop_words": "stop.txt", "max_size": 2},
            "--stop-words stop.txt --max-size 2",
            "sat cat",
        ),
        ({"min_docs": 3}, "--min-docs 3", "the"),
        ({"min_docs": 2, "max_doc_fraction": 0.7}, "--min-docs 2 --max-doc-fraction 0.7", "sat"),
        (
            {"min_count": 9, "keep_tokens": "stop.txt"},
            "--min-count 9 --keep-tokens stop.txt",
            "the",
        ),
        ({"min_count": 9, "add_tokens": "stop.txt"}, "--min-count 9 --add-tokens stop.txt", "the"),
        ({"rank_by": "documents", "max_size": 2}, "--rank-by documents --max-size 2", "the sat"),
        (
            {"min_count": 2, "pretrained_words": "words.vec"},
            "--min-count 2 --pretrained-words words.vec",
            "the sat dog",
        ),
        (
            {"pretrained_words": "words.vec", "pretrained_mode": "restrict", "add_pretrained": 1},
            "--pretrained-words words.vec --pretrained-mode restrict --add-pretrained 1",
            "sat dog zebra",
        ),
    ],
)
def test_an_option_acts_alike_from_python_flags_and_toml(
    source, cli, tmp_path, options, flags, expected
):
    data = lexpack.build(source, **options)
    lexicon = data.vocab["tokens"]
    assert lexicon.tokens[2:] == expected.split()
    assert data.vocab["labels"].tokens == ["money", "pet"]
    for row, (text, _) in zip(data["train"], ROWS, strict=True):
        assert row["input_ids"].tolist() == lexicon.encode(text.split())
    assert lexpack.build_vocab(source, **options) == data.vocab

    lines = (f"{name} = {json.dumps(value)}" for name, value in options.items())
    (tmp_path / "build.toml").write_text("\n".join(lines))
    for out, arguments in (("toml", "--config build.toml"), ("flags", flags)):
        run = cli("build", source, out, *arguments.split())
        assert run.code == 0, run.err
        assert Vocabulary.load(out) == data.vocab


def test_toml_sets_options_by_namespace_and_refuses_unknown_keys(source, cli, tmp_path):
    config = tmp_path / "build.toml"
    config.write_text('min_count = { tokens = 2 }\n[add_tokens]\nlabels = ["other"]\n')
    assert cli("build", source, "out", "--config", config).code == 0
    assert Vocabulary.load("out")["tokens"].tokens[2:] == ["the", "sat"]
    assert set(Vocabulary.load("out")["labels"]) == {"money", "pet", "other"}
    for wrong, named in (("min_counts = 2", "min_counts"), ("max_size = { word = 2 }", "'word'")):
        config.write_text(wrong)
        run = cli("build", source, "other", "--config", config)
        assert run.code == 1
        assert named in run.err


def test_a_changed_word_list_is_a_different_dataset(source, tmp_path):
    lexpack.build(source, "out", stop_words="stop.txt")
    (tmp_path / "stop.txt").write_text("sat\n")
    with pytest.raises(ConflictError, match="stop_words"):
        lexpack.build(source, "out", stop_words="stop.txt")


@pytest.mark.parametrize("specials", ["first", "last"])
def test_extending_from_new_data_moves_no_id(source, specials):
    before = lexpack.build(source, "first", specials=specials).vocab
    rows = [("the <PAD> rain rain fell hard", "weather")]
    data = lexpack.build(rows, tokenizer="word", vocab="first", extend=True, min_count=2)
    assert data.vocab["tokens"].tokens == [*before["tokens"], "rain"]
    assert data.vocab["labels"].tokens == ["money", "pet", "weather"]
    decoded = data.vocab["tokens"].decode(data["train"][0]["input_ids"])
    assert decoded == ["the", "<UNK>", "rain", "rain", "fell", "<UNK>"]


@pytest.mark.parametrize("format", ["lexpack", "allennlp", "lines", "pickle"])
def test_a_saved_vocabulary_is_used_as_it_is(source, format):
    before = lexpack.build_vocab(source, min_docs=1)
    before.save("saved", format)
    data = lexpack.build([("fell zebra the", "pet")], vocab="saved")
    assert data.vocab["tokens"] == before["tokens"]
    assert data["train"][0]["input_ids"].tolist() == [before["tokens"]["fell"], 1, 2]


def test_document_counts_are_kept_only_where_they_were_counted(source):
    assert lexpack.build_vocab(source)["tokens"].document_counts is None
    lexpack.build(source, "out", min_docs=1)
    lexicon = Vocabulary.load("out")["tokens"]
    assert (lexicon.document_counts.tolist(), lexicon.documents) == ([0, 0, 3, 2, 1, 1, 1, 1], 3)


def test_a_lexicon_without_specials_does_not_hide_unknown_words(source):
    with pytest.raises(InputError, match="cat"):
        lexpack.build(source, vocab="stop.txt")


def test_other_spellings_of_the_specials_reach_the_encoder(source):
    data = lexpack.build(source, tokenizer="word", pad_token="cat", unk_token="[UNK]")
    assert data.vocab["tokens"].tokens[:3] == ["cat", "[UNK]", "the"]
    assert data["train"][0]["input_ids"].tolist() == [2, 1, 3]
    assert data.encoder(["the cat sat"])["input_ids"].tolist() == [[2, 1, 3]]
