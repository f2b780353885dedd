"""Pairs of texts, and start and end tokens, against `AutoTokenizer`."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import InputError

BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
GPT2 = "openai-community/gpt2"
KEYS = ("input_ids", "token_type_ids", "attention_mask")
ROWS = [("One two three.", "Four five", "yes"), ("Six", "Seven eight nine ten", "no")]
COLUMNS = {"text": 0, "pair": 1, "label": 2}
WORDS = ["a", "cat", "unaffable", "中", ",", "[SEP]", "</s>", ""]
texts = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


def expected(peer, rows, max_length=None):
    firsts, seconds = ([row[side] for row in rows] for side in range(2))
    options = {"truncation": max_length is not None, "max_length": max_length, "padding": True}
    batch = peer(firsts, seconds, return_token_type_ids=True, **options)
    return {key: batch[key] for key in KEYS}


def listed(batch):
    return {key: batch[key].tolist() for key in KEYS}


def built(rows, name=BERT, out=None, **options):
    return lexpack.build(rows, out, tokenizer=f"hf:{name}", **{**COLUMNS, **options})


def write_csv(path, header, rows=ROWS):
    path.write_text("".join(",".join(row) + "\n" for row in [header.split(","), *rows]))
    return path


@pytest.mark.parametrize("name", [BERT, ROBERTA])
@given(pairs=st.lists(st.tuples(texts, texts), max_size=5), side=st.sampled_from(["right", "left"]))
def test_one_build_gives_the_peers_batch_at_any_length(auto_tokenizer, name, pairs, side):
    rows = [*ROWS, *((*pair, "no") for pair in pairs)]
    peer, data = auto_tokenizer(name, padding_side=side, truncation_side=side), built(rows, name)
    options = {"padding_side": side, "truncation": "head" if side == "right" else "tail"}
    for length in (None, *range(peer.num_special_tokens_to_add(pair=True), 24)):
        (batch,) = data["train"].batches(len(rows), max_length=length, **options)
        served = data.encoder([row[:2] for row in rows], max_length=length, **options)
        assert listed(batch) == listed(served) == expected(peer, rows, length)


@pytest.mark.parametrize(
    "name", [BERT, ROBERTA, "google-t5/t5-small", "answerdotai/ModernBERT-base"]
)
def test_rows_and_their_collation(auto_tokenizer, name):
    peer, corpus = auto_tokenizer(name), built(ROWS, name)["train"]
    for row, item in zip(ROWS, corpus, strict=True):
        assert item["input_ids"].tolist() == peer(*row[:2])["input_ids"]
        assert [item["token_type_ids"].tolist()] == expected(peer, [row])["token_type_ids"]
    without_types = [{"input_ids": item["input_ids"]} for item in corpus]
    for items in (list(corpus), without_types):
        assert listed(corpus.collate(items, max_length=7)) == expected(peer, ROWS, 7)
    with pytest.raises(InputError, match="form of a pair"):
        corpus.collate([{"input_ids": np.full(9, 500)}])


def test_collation_finds_the_second_text_by_its_types(auto_tokenizer):
    rows = [("a [SEP] b c d e", "f g h", "yes")]
    corpus = built(rows)["train"]
    assert listed(corpus.collate([corpus[0]], max_length=8)) == expected(
        auto_tokenizer(BERT), rows, 8
    )


def test_a_stored_dataset_of_pairs(auto_tokenizer, tmp_path, cli):
    folder = tmp_path / "source"
    folder.mkdir()
    write_csv(folder / "train.csv", "premise,hypothesis,label")
    write_csv(folder / "dev.csv", "label,hypothesis,premise", [row[::-1] for row in ROWS])
    flags = "--text", "premise", "--pair", "hypothesis", "--tokenizer", f"hf:{BERT}"
    for _ in range(2):
        run = cli("build", folder, tmp_path / "out", *flags)
    assert "reused" in run.err
    data, wanted = lexpack.load(tmp_path / "out"), expected(auto_tokenizer(BERT), ROWS)
    again = lexpack.build(folder, tokenizer=f"hf:{BERT}", **data.reading)
    alike = lexpack.build(folder / "dev.csv", encoder=data.encoder)
    for corpus in (*data.values(), *again.values(), *alike.values(), data["dev"].take([0, 1])):
        assert listed(next(iter(corpus.batches(2)))) == wanted
    assert listed(pickle.loads(pickle.dumps(data.encoder))([row[:2] for row in ROWS])) == wanted
    assert "three . [SEP] four" in cli("show", tmp_path / "out").out
    assert lexpack.info(data)["splits"]["train"]["texts"]["input_ids"]["tokens"] == 11
    assert data.vocab["tokens"].counts.sum() == 11
    with pytest.raises(lexpack.ConflictError, match="pair"):
        lexpack.build(folder, tmp_path / "out", tokenizer=f"hf:{BERT}", text="premise")


def test_pairs_as_a_field_and_in_other_processes(auto_tokenizer, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps({"q": a, "a": {"b": [b]}}) + "\n" for a, b, _ in ROWS))
    fields = {"both": lexpack.Text("q", pair="a.b.0", tokenizer=f"hf:{BERT}")}
    wanted = expected(auto_tokenizer(BERT), ROWS)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        data = lexpack.build(path, tmp_path / "out", fields=fields, executor=pool)
    for each in (data, lexpack.build(path, encoder=lexpack.load(tmp_path / "out").encoder)):
        assert listed(next(iter(each["train"].batches(2)))) == wanted


def test_mistakes_with_pairs_are_named(auto_tokenizer, tmp_path):
    auto_tokenizer(BERT)
    data, single = built(ROWS), write_csv(tmp_path / "one.csv", "text,label", [("a b", "yes")])
    for attempt, message in [
        (lambda: lexpack.build(ROWS, **COLUMNS), "only an hf: tokenizer"),
        (lambda: built(ROWS, pair=0), "from one column"),
        (lambda: built(ROWS, pair=7), "no column 7"),
        (lambda: lexpack.build(single, encoder=data.encoder), "second text"),
        (lambda: lexpack.build(ROWS, encoder=lexpack.build(["a"]).encoder, **COLUMNS), "single"),
        (lambda: data.encoder(["one text"]), r"\[\(text, pair\)\]"),
        (lambda: data.encoder(3), "3 is not one"),
        (lambda: data.encoder(pd.DataFrame({"b": ["x"], "a": ["y"]})), "zip its two columns"),
        (lambda: data["train"].collate([data["train"][0]], pack=True), "no option 'pack'"),
        (lambda: data["train"].batches(1, max_length=2), "keeps 3"),
        (lambda: data["train"].batches(None, max_tokens=64, pack=True), "cannot take pairs"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("folder", "file", "name", "columns"),
    [
        ("mrpc", "msr_paraphrase_train.txt", ROBERTA, ("#1 String", "#2 String", "Quality")),
        ("bustm_fewclue", "test_public.json", "google-bert/bert-base-multilingual-cased", None),
    ],
)
def test_real_pairs(auto_tokenizer, real_data, folder, file, name, columns):
    lines = (real_data / folder / file).read_text("utf-8-sig").splitlines()
    if columns:
        rows = [line.split("\t")[3:] for line in lines[1:] if line.count("\t") == 4]
    else:
        columns = "sentence1", "sentence2", "label"
        rows = [[json.loads(line)[key] for key in columns] for line in lines]
    peer = auto_tokenizer(name)
    options = dict(zip(COLUMNS, columns, strict=True))
    # One line of MRPC is two rows that have run together.
    (corpus,) = built(real_data / folder / file, name, skip_bad_rows=True, **options).values()
    for length in (17, 48, None):
        (batch,) = corpus.batches(len(rows), max_length=length)
        assert listed(batch) == expected(peer, rows, length)


def test_an_end_token_closes_every_row_and_survives_truncation(auto_tokenizer):
    peer = auto_tokenizer(GPT2)
    field = lexpack.Text(tokenizer=f"hf:{GPT2}", end="<|endoftext|>")
    data = lexpack.build(["Hello there, world", "Hi"], fields={"text": field})
    whole = peer("Hello there, world<|endoftext|>")["input_ids"]
    assert data["train"][0]["input_ids"].tolist() == whole
    assert data.encoder.ids("Hello there, world").tolist() == whole
    (batch,) = data["train"].batches(2, max_length=3, padding_side="left")
    assert batch["input_ids"].tolist() == [[*whole[:2], 50256], [50256, 17250, 50256]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1], [0, 1, 1]]
    with pytest.raises(InputError, match="lacks the start or end token '<eos>'"):
        lexpack.build(["a"], fields={"text": lexpack.Text(tokenizer=f"hf:{GPT2}", end="<eos>")})


def test_start_and_end_tokens_go_inside_the_template(auto_tokenizer):
    field = lexpack.Text(0, pair=1, tokenizer=f"hf:{BERT}", start="[MASK]", end=["!", "?"])
    (batch,) = lexpack.build(ROWS, fields={"text": field})["train"].batches(2)
    rows = [(f"[MASK] {a}", f"{b}!?") for a, b, _ in ROWS]
    assert listed(batch) == expected(auto_tokenizer(BERT), rows)
