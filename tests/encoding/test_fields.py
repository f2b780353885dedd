"""Fields, from the source through the shards to batches, and the rules for labels."""

import logging

import pyarrow as pa
import pytest

import lexpack
from lexpack import Label, MultiLabel, Tags, Text


def only_batch(data, **options):
    (batch,) = data["train"].batches(100, **options)
    return {name: array.tolist() for name, array in batch.items()}


def label_names(data, split="train"):
    return data.vocab["labels"].decode([row["labels"] for row in data[split]])


def labelled(*labels):
    return [("text", label) for label in labels]


def test_two_texts_share_a_namespace_and_the_second_is_prefixed(tmp_path):
    table = pa.table({"title": ["a b", "c"], "body": ["c c", "d a d"], "topic": ["x", "y"]})
    fields = {"body": Text("body"), "title": Text("title"), "topic": Label("topic")}
    lexpack.build(table, tmp_path, fields=fields)
    data = lexpack.load(tmp_path)
    assert data.vocab["tokens"].tokens == ["<PAD>", "<UNK>", "c", "d", "a", "b"]
    batch = only_batch(data)
    assert batch["input_ids"] == [[2, 2, 0], [3, 4, 3]]
    assert batch["title_input_ids"] == [[4, 5], [2, 0]]
    served = data.encoder({"title": ["a b", "c"], "body": ["c c", "d a d"]})
    assert {name: array.tolist() for name, array in served.items()} | {"labels": [0, 1]} == batch
    with pytest.raises(lexpack.InputError, match="for each of"):
        data.encoder(["a"])


def test_start_and_end_tokens_are_outside_limits_and_cannot_be_spelled():
    field = Text(tokenizer="word", start="<s>", end=["</s>"])
    data = lexpack.build(["a a b <s> <s> <s>"], fields={"text": field}, max_size=1)
    assert data.vocab["tokens"].tokens == ["<PAD>", "<UNK>", "a", "<s>", "</s>"]
    assert only_batch(data)["input_ids"] == [[3, 2, 2, 1, 1, 1, 1, 4]]
    assert only_batch(data, max_length=3)["input_ids"] == [[3, 2, 4]]
    assert data.encoder.tokenize("a <s>") == ["<s>", "a", "<UNK>", "</s>"]


def test_characters_keep_case_and_line_up_with_tokens_and_tags():
    table = pa.table({"words": [["Ab", "c"], [], ["b"]], "ner": [["X", "O"], [], ["O"]]})
    words = Text("words", lowercase=True, characters=True, start="<s>", end="</s>")
    data = lexpack.build(table, fields={"words": words, "ner": Tags("ner")})
    assert data.vocab["characters"].tokens[2:] == ["b", "A", "c"]
    batch = only_batch(data)
    assert batch["char_ids"][0] == [[0, 0], [3, 2], [4, 0], [0, 0]]
    assert batch["char_ids"][2] == [[0, 0], [2, 0], [0, 0], [0, 0]]
    assert batch["tags"] == [[-100, 1, 0, -100], [-100] * 4, [-100, 0, -100, -100]]
    assert data.encoder([["Ab", "c"], [], ["b"]])["char_ids"].tolist() == batch["char_ids"]


def test_tags_must_match_the_tokens():
    table = pa.table({"words": ["a b", "c, d"], "ner": [["O", "O"], ["O", "O"]]})
    with pytest.raises(lexpack.InputError, match="2 tags for 3 tokens"):
        lexpack.build(table, fields={"words": Text("words"), "ner": Tags("ner")})


def test_several_labels_are_multi_hot_and_counted_once():
    table = pa.table({"text": ["a", "b"], "tags": [["y", "x", " y"], ["z"]]})
    data = lexpack.build(table, fields={"text": Text("text"), "tags": MultiLabel("tags")})
    assert data["train"][0]["labels"].tolist() == [0, 1]
    assert only_batch(data)["labels"] == [[1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["2", "0", "1"], ["0", "1", "2"]),
        (["10", "9", "-1", "1.5"], ["-1", "1.5", "9", "10"]),
        (["b", "10", "9"], ["10", "9", "b"]),
        ([" 1", "1.0", "2.00", "007"], ["1", "2", "007"]),
        (["1.200000e+01", "0.000000e+00", "12"], ["0", "12"]),
        (["１", "1", "0"], ["0", "1"]),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["nan", "inf", "1"], ["1", "inf", "nan"]),
    ],
)
def test_classes_are_sorted(labels, classes):
    assert lexpack.build(labelled(*labels)).vocab["labels"].tokens == classes


def test_labels_absent_from_train_come_last_unless_all_count_from_zero(caplog):
    with caplog.at_level(logging.WARNING, "lexpack"):
        data = lexpack.build({"train": labelled("c", "b"), "dev": labelled("a", "c")}, max_size=1)
    assert data.vocab["labels"].tokens == ["b", "c", "a"]
    assert data.vocab["labels"].counts.tolist() == [1, 2, 1]
    assert "'a'" in caplog.text
    data = lexpack.build({"train": labelled("2", "1"), "dev": labelled("0")})
    assert data.vocab["labels"].tokens == ["0", "1", "2"]


def test_labels_that_differ_by_case_need_a_decision():
    rows = labelled("Sport", "news", "sport")
    with pytest.raises(lexpack.InputError, match=r"'sport' and 'Sport'.*--label-case"):
        lexpack.build(rows)
    assert label_names(lexpack.build(rows, label_case="merge")) == ["Sport", "news", "Sport"]
    assert label_names(lexpack.build(rows, label_case="keep")) == ["Sport", "news", "sport"]


def test_a_label_made_of_other_labels_needs_a_decision():
    rows = labelled("a", "b", "a;b")
    with pytest.raises(lexpack.InputError, match="--multi-label"):
        lexpack.build(rows)
    compound = lexpack.build(rows, fields={"text": Text(), "label": Label(compound=True)})
    assert label_names(compound) == ["a", "b", "a;b"]
    assert label_names(lexpack.build(labelled("Home, garden", "Toys"))) == ["Home, garden", "Toys"]


@pytest.mark.parametrize(
    ("classes", "labels", "names"),
    [
        ("z y x", "2 0", "x z"),
        ("z y x", "x z", "x z"),
        ("5 3 1", "1 5", "1 5"),
        ("5 3 1", "0 1", "5 3"),
        ("1.0 2.0 2.5", "1.0 2.0", "1.0 2.0"),
        ("1.0 2.0 3.0", "3 1.00", "3.0 1.0"),
        ("1.0 2.0 3.0", "0 2", "1.0 3.0"),
        ("z y x", "2.0 0.0", "x z"),
    ],
)
def test_labels_index_or_name_the_class_list(tmp_path, classes, labels, names):
    (tmp_path / "class.txt").write_text("\n".join(classes.split()))
    (tmp_path / "train.txt").write_text("".join(f"some text\t{each}\n" for each in labels.split()))
    data = lexpack.build(tmp_path)
    assert data.vocab["labels"].tokens == classes.split()
    assert label_names(data) == names.split()


def test_a_given_vocabulary_keeps_its_labels():
    vocab = lexpack.build(labelled("b", "c")).vocab
    assert lexpack.build(labelled("c"), vocab=vocab)["train"][0]["labels"] == 1
    with pytest.raises(lexpack.InputError, match=r"'a' is not among.*--extend"):
        lexpack.build(labelled("a"), vocab=vocab)
    extended = lexpack.build(labelled("a"), vocab=vocab, extend=True)
    assert extended.vocab["labels"].tokens == ["b", "c", "a"]


def test_a_given_vocabulary_keeps_its_spelling_of_whole_numbers():
    vocab = lexpack.build(labelled("0.5", "1.0")).vocab
    assert label_names(lexpack.build(labelled("1.0"), vocab=vocab)) == ["1.0"]


def test_limits_that_a_given_vocabulary_meets_may_stay():
    options = {"max_size": 5, "specials": "last"}
    vocab = lexpack.build(["a b c"], **options).vocab
    assert lexpack.build(["c d"], vocab=vocab, **options).vocab == vocab
    extended = lexpack.build(["c d"], vocab=vocab, extend=True, **options).vocab["tokens"]
    assert extended.tokens == ["a", "b", "c", "<UNK>", "<PAD>", "d"]
    for given, unmet in [(vocab, {"max_size": 2}), (lexpack.build(["a"]).vocab, options)]:
        with pytest.raises(lexpack.InputError, match="used as it is"):
            lexpack.build(["c d"], vocab=given, **unmet)


def test_a_column_of_identifiers_is_taken_as_labels_only_when_asked_for():
    rows = labelled(*(f"id{number}" for number in range(1001)))
    with pytest.raises(lexpack.InputError, match="hardly recur"):
        lexpack.build(rows)
    assert len(lexpack.build(rows, label="label").vocab["labels"]) == 1001
    assert len(lexpack.build(rows * 2).vocab["labels"]) == 1001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": {"label": Label()}}, "no text"),
        ({"fields": [Text()]}, "must be a dict"),
        ({"fields": {"text": "word"}}, "give lexpack.Text"),
        ({"fields": {"text": Text()}, "tokenizer": "char"}, "one or the other"),
        ({"fields": {"text": Text(), "label": Label(namespace="tokens")}}, "cannot share"),
        ({"count_splits": ["dev"]}, "choose from train"),
        ({"maxsize": 3}, "no option 'maxsize'; try max_size"),
        ({"executor": "dask"}, "Dask client"),
    ],
)
def test_mistaken_options_are_named(options, message):
    with pytest.raises(lexpack.InputError, match=message):
        lexpack.build(labelled("a"), **options)


def test_wnut17_gives_words_characters_and_tags(real_data):
    path = real_data / "wnut17" / "wnut17train.conll"
    fields = {"words": Text(tokenizer="word", characters=True), "ner": Tags()}
    data = lexpack.build(path, fields=fields)
    lines = [
        line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if line.strip()
    ]
    corpus, vocab = data["train"], data.vocab
    assert len(corpus) == 3394
    words = [word for row in corpus for word in vocab["tokens"].decode(row["input_ids"])]
    spelled = [
        "".join(vocab["characters"].decode(ids)) for row in corpus for ids in row["char_ids"]
    ]
    tags = [tag for row in corpus for tag in vocab["tags"].decode(row["tags"])]
    assert words == spelled == [word for word, _ in lines]
    assert tags == [tag for _, tag in lines]


def test_goemotions_gives_multi_hot_labels(real_data):
    data = lexpack.build(real_data / "goemotions", text=0, label=1, multi_label=True)
    lines = (real_data / "goemotions" / "dev.tsv").read_text(encoding="utf-8").split("\n")
    expected = [sorted(map(int, line.split("\t")[1].split(","))) for line in lines if line]
    (batch,) = data["dev"].batches(10_000, max_length=1)
    assert batch["labels"].shape == (5426, 28)
    assert [row.nonzero()[0].tolist() for row in batch["labels"]] == expected


def test_an_encoder_keeps_its_label_ids_unless_the_task_is_another():
    encoder = lexpack.build([("a", "cold"), ("b", "hot"), ("c", "mild")]).encoder
    assert lexpack.build([("a", "mild")], encoder=encoder)["train"][0]["labels"] == 2
    assert lexpack.build([("a", "spam")], encoder=encoder).vocab["labels"].tokens == ["spam"]
