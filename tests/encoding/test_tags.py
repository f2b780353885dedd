"""Tags on subwords, against `word_ids`; and tags from character spans."""

import json
from itertools import pairwise

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import InputError, Tags, Text

BERT, ROBERTA = "google-bert/bert-base-cased", "FacebookAI/roberta-base"
XLMR = "FacebookAI/xlm-roberta-base"
WORDS = ["Zürich", "unaffable", "a", "U.S.", "'s", "中文", "😀", "\u200b", "New York", "12,000"]
tagged = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from("ABO")), min_size=2, max_size=8)
TEXT, SPANS = "Ann Lee flew to  New York.", [[0, 7, "PER"], [17, 25, "LOC"]]
BIO = ["B-PER", "I-PER", "O", "O", "B-LOC", "I-LOC", "O"]


def aligned(peer, words, tags, **options):
    """The recipe of transformers' guide to token classification."""
    row = peer(words, is_split_into_words=True, **options)
    pairs = pairwise([None, *row.word_ids()])
    return row["input_ids"], [-100 if at in (None, last) else tags[at] for last, at in pairs]


def assert_aligned(peer, data, rows, max_length):
    lexicon, (corpus,) = data.vocab["tags"], data.values()
    batches = corpus.batches(1, max_length=max_length)
    for (words, names), item, batch in zip(rows, corpus, batches, strict=True):
        tags = lexicon.encode(names)
        assert (item["input_ids"].tolist(), item["tags"].tolist()) == aligned(peer, words, tags)
        truncated = aligned(peer, words, tags, truncation=True, max_length=max_length)
        for each in (batch, corpus.collate([item], max_length=max_length)):
            assert (each["input_ids"][0].tolist(), each["tags"][0].tolist()) == truncated


@pytest.mark.parametrize("name", [BERT, ROBERTA, XLMR])
@given(rows=st.lists(tagged, min_size=1, max_size=4), max_length=st.integers(3, 12))
def test_a_words_tag_is_on_its_first_piece(auto_tokenizer, name, rows, max_length):
    peer = auto_tokenizer(name, add_prefix_space=True)
    rows = [tuple(map(list, zip(*row, strict=True))) for row in rows]
    data = lexpack.build(rows, tokenizer=f"hf:{name}")
    assert_aligned(peer, data, rows, max_length)
    assert data.encoder([rows[0][0]])["input_ids"][0].tolist() == aligned(peer, *rows[0])[0]


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_wnut17(auto_tokenizer, real_data, tmp_path, name):
    peer, path = (
        auto_tokenizer(name, add_prefix_space=True),
        real_data / "wnut17/emerging.dev.conll",
    )
    blocks = path.read_text("utf-8").strip().split("\n\n")
    cells = [[line.split("\t") for line in block.split("\n")] for block in blocks]
    rows = [tuple(map(list, zip(*each, strict=True))) for each in cells]
    lexpack.build({"train": path}, tmp_path, tokenizer=f"hf:{name}")
    data = lexpack.load(tmp_path)
    assert_aligned(peer, data, rows, 20)
    counts = lexpack.info(data)["splits"]["train"]["labels"]["tags"]
    assert counts["B-person"] == sum(tags.count("B-person") for _, tags in rows)
    assert data.encoder.ids(" ".join(rows[0][0])).tolist() == aligned(peer, *rows[0])[0]


def test_the_words_of_a_text_are_between_its_spaces(auto_tokenizer):
    peer, fields = auto_tokenizer(BERT), {"text": Text(0, tokenizer=f"hf:{BERT}"), "tags": Tags(1)}
    data = lexpack.build([("U.S. unaffable", "B O")], fields=fields)
    assert_aligned(peer, data, [(["U.S.", "unaffable"], ["B", "O"])], 5)
    with pytest.raises(InputError, match="3 tags for 2"):
        lexpack.build([("U.S. unaffable", "B O O")], fields=fields)


def test_256_tags_leave_room_for_pieces_without_one(auto_tokenizer):
    rows = [(["unaffable"] * 256, [f"t{number}" for number in range(256)])]
    assert_aligned(auto_tokenizer(BERT), lexpack.build(rows, tokenizer=f"hf:{BERT}"), rows, 512)


def span_tags(source, tokenizer="basic", column=None, **options):
    fields = {"text": Text(tokenizer=tokenizer), "tags": Tags(column, spans=True)}
    data = lexpack.build(source, fields=fields, **options)
    return [data.vocab["tags"].decode(row["tags"]) for row in next(iter(data.values()))]


@pytest.mark.parametrize(
    "cell",
    [
        SPANS,
        [(17, 25, "LOC"), (0, 7, "PER"), (0, 7, "PER")],
        [[0, 8, "PER"], [15, 25, "LOC"]],
        [["0", "7", "PER"], [17.0, 25.0, "LOC"]],
        [{"start": a, "end": b, "label": name} for a, b, name in SPANS],
        [{"start": a, "end": b, "labels": [name], "text": TEXT[a:b]} for a, b, name in SPANS],
        {"entities": SPANS},
        {"PER": {"Ann Lee": [[0, 6]]}, "LOC": {"New York": [[17, 24]]}},
        json.dumps(SPANS),
        str(list(map(tuple, SPANS))),
    ],
)
def test_each_form_of_spans(cell):
    rows = [{"id": 1, "text": "None here", "found": []}, {"id": 2, "text": TEXT, "found": cell}]
    assert span_tags(rows) == [["O", "O"], BIO]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet"])
def test_spans_in_each_layout(tmp_path, suffix):
    spans = [{"start": a, "end": b, "label": name} for a, b, name in SPANS]
    frame, path = (
        pd.DataFrame({"text": ["Hi", TEXT], "spans": [[], spans]}),
        tmp_path / f"a.{suffix}",
    )
    if "json" in suffix:
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    else:
        getattr(frame, f"to_{suffix}")(path)
    assert span_tags(path, column="spans") == span_tags(path) == [["O"], BIO]


@pytest.mark.parametrize("tokenizer", ["char", "jieba", str.split])
def test_spans_with_other_tokenizers(tokenizer):
    text = "我 在 北京 大学 😀 读书"
    (tags,) = span_tags([{"text": text, "label": [[4, 9, "ORG"], [10, 11, "X"]]}], tokenizer)
    tokens = lexpack.build([text], tokenizer=tokenizer).encoder.tokenize(text)
    for name, covered in [("ORG", "北京大学"), ("X", "😀")]:
        own = [(token, tag) for token, tag in zip(tokens, tags, strict=True) if name in tag]
        assert "".join(token for token, _ in own).replace(" ", "") == covered
        assert [tag[0] for _, tag in own] == ["B"] + ["I"] * (len(own) - 1)


@pytest.mark.parametrize("name", [BERT, ROBERTA, XLMR])
def test_spans_cover_every_piece(auto_tokenizer, name):
    text, peer = "Meet Zbigniew Brzezinski in Łódź 😀", auto_tokenizer(name)
    (tags,) = span_tags([(text, [[5, 24, "PER"], [28, 32, "LOC"]])], f"hf:{name}", 1)
    ids = peer(text, add_special_tokens=False)["input_ids"]
    for kind, covered in [("PER", text[5:24]), ("LOC", "Łódź")]:
        own = [(each, tag) for each, tag in zip(ids, tags, strict=True) if kind in tag]
        assert peer.decode([each for each, _ in own]).strip() == covered
        assert [tag[0] for _, tag in own] == ["B"] + ["I"] * (len(own) - 1)


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ([[0, 7, "PER"], [4, 12, "X"]], "overlaps the one from 0 to 7"),
        ([[0, 7, "PER"], [0, 7, "X"]], "overlaps"),
        ([[17, 27, "LOC"]], "outside the text, which has 26"),
        ([[-1, 3, "PER"]], "outside"),
        ([[3, 3, "PER"]], "empty"),
        ([[15, 17, "X"]], "has no token"),
        ([[0, 6, "PER"]], "covers 'Ann Le', which starts or ends inside a token"),
        ([[1, 7, "PER"]], "inside a token"),
        ({"PER": {"Ann": [[0, 6]]}}, "covers 'Ann Lee', and not 'Ann'"),
        ([[0, 7]], "not a list of spans"),
        ([[0, 7.5, "PER"]], "not a list of spans"),
        ([[0, 7, ""]], "not a list of spans"),
        (["B-PER", "O"], "not a list of spans"),
        ("[[0, 7", "not a list of spans"),
    ],
)
def test_a_bad_span_stops_with_its_row(tmp_path, cell, fault):
    path = tmp_path / "rows.jsonl"
    rows = [{"text": TEXT, "label": each} for each in (SPANS, cell, SPANS)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    with pytest.raises(InputError, match=f"rows.jsonl, line 2: .*{fault}"):
        span_tags(path, column="label")
    assert span_tags(path, column="label", skip_bad_rows=True) == [BIO, BIO]


def test_spans_need_tokens_that_spell_the_text():
    with pytest.raises(InputError, match="do not spell it"):
        span_tags([{"text": TEXT, "label": SPANS}], lambda text: text.split()[1:])
    with pytest.raises(InputError, match="not lists of tokens"):
        span_tags([{"text": TEXT.split(), "label": SPANS}])


def test_a_split_without_spans_has_no_tags(tmp_path):
    source = {"train": [{"text": TEXT, "label": SPANS}] * 2, "test": [{"id": 0, "text": TEXT}]}
    lexpack.build(source, tmp_path, fields={"text": Text(), "tags": Tags(spans=True)})
    data = lexpack.load(tmp_path)
    assert "tags" in data["train"][0]
    assert "tags" not in data["test"][0]
    assert (
        data.vocab["tags"].decode(lexpack.build(source, encoder=data.encoder)["train"][0]["tags"])
        == BIO
    )


def test_cluener(real_data):
    path = real_data / "cluener" / "dev.json"
    content, decoder, rows = path.read_text("utf-8").strip(), json.JSONDecoder(), []
    while content:
        row, end = decoder.raw_decode(content)
        rows.append(row)
        content = content[end:].lstrip()
    expected = [["O"] * len(row["text"]) for row in rows]
    for tags, row in zip(expected, rows, strict=True):
        for name, mentions in row["label"].items():
            for start, last in (each for places in mentions.values() for each in places):
                tags[start : last + 1] = [f"B-{name}", *[f"I-{name}"] * (last - start)]
    assert span_tags(path, "char", "label") == span_tags(path, "char") == expected


def test_files_side_by_side_give_tags_and_an_encoder_keeps_their_ids(auto_tokenizer, tmp_path):
    rows = [(["fly", "to", "Zürich"], ["O", "O", "B-city"]), (["hi", "there"], ["O", "O"])]
    for name, side in (("seq.in", 0), ("seq.out", 1)):
        (tmp_path / name).write_text("".join(" ".join(e[side]) + "\n" for e in rows), "utf-8")
    data = lexpack.build(tmp_path, tokenizer=f"hf:{BERT}")
    assert_aligned(auto_tokenizer(BERT), data, rows, 9)
    later = lexpack.build([rows[1], (["a", "b"], ["A", "O"])], encoder=data.encoder)
    assert later.vocab["tags"].tokens == ["B-city", "O", "A"]
    assert later["train"][0]["tags"].tolist() == data["train"][1]["tags"].tolist()


def test_spans_given_as_tags_name_the_remedy():
    with pytest.raises(InputError, match="spans=True"):
        lexpack.build([{"text": TEXT, "found": SPANS}], tags="found")
