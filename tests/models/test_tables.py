"""Predicting a table: one answer a row, beside the source's own columns."""

import csv
import datetime
import gzip
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import lexpack
from lexpack import Classifier, ConflictError, InputError

EVENTS = {"sport": "the team won the final match", "weather": "rain kept falling all night"}
ROWS = [(f"{EVENTS[label]} on day {at}", label) for at in range(20) for label in EVENTS]
NEW = pd.DataFrame(
    {
        "id": [7, 8, 9, 10],
        "body": ['the "team",\nwon', None, "rain all night", "北京"],
        "note": ["a", "b", "c", "d"],
    }
)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
READERS = {
    "csv": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "parquet": pd.read_parquet,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = pd.DataFrame(ROWS, columns=["body", "topic"])
    return Classifier.train(table, tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("written", READERS)
@pytest.mark.parametrize("given", WRITERS)
def test_every_layout_in_and_out(model, cli, tmp_path, given, written):
    source, out = tmp_path / f"new.{given}", tmp_path / f"out.{written}"
    new = NEW.replace('[",\n]', "", regex=True) if given == "tsv" else NEW
    WRITERS[given](new, source)
    assert cli("predict", model.path, source, "--out", out).code == 0
    result = READERS[written](out)
    assert list(result) == ["id", "body", "note", "prediction", "probability"]
    assert list(map(int, result.id)) == list(NEW.id)
    assert list(result.body.fillna("")) == list(new.body.fillna(""))
    assert list(result.prediction) == model.predict(new.body)
    assert np.allclose(result.probability, model.predict_proba(new.body).max(1), atol=1e-6)
    assert cli("predict", model.path, source).out.split() == model.predict(new.body)


def test_tables_in_memory_keep_their_types(model):
    frame = NEW.assign(day=datetime.date(2020, 1, 2), odd=[1, "x", None, [2]])
    result = model.predict_table(frame)
    assert (result["id"].type, result["day"].type) == (pa.int64(), pa.date32())
    assert result["odd"].to_pylist() == ["1", "x", None, "[2]"]
    assert model.predict_table(["rain", ""]).schema.names == ["text", "prediction", "probability"]


@pytest.mark.parametrize("suffix", READERS)
def test_late_keys_and_changing_types_are_kept(model, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("lexpack.models.tables._BLOCK_BYTES", 2000)
    records = [{"id": at, "body": "rain", "n": 1} for at in range(300)]
    records.append({"id": "last", "body": "rain", "n": 1.5, "late": "x"})
    (tmp_path / "new.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    model.predict_table(tmp_path / "new.jsonl", out := tmp_path / f"out.{suffix}")
    last = READERS[suffix](out).iloc[-1]
    assert (last.id, last.n, last.late, last.prediction) == ("last", 1.5, "x", "weather")


@pytest.mark.parametrize("content", ['body\nrain\n""\n\nteam\n', "body,n\nrain,1\n,\n\nteam,3\n"])
def test_a_row_of_empty_cells_is_answered(model, tmp_path, content):
    (tmp_path / "new.csv").write_text(content)
    assert model.predict_table(tmp_path / "new.csv")["body"].to_pylist() == ["rain", "", "team"]


def test_keep_top_k_and_min_probability(model, cli, tmp_path):
    result = model.predict_table(NEW, keep=["note", "id"], top_k=2, min_probability=0.6)
    assert result.schema.names[:4] == ["note", "id", "prediction", "probability"]
    assert result["prediction"].to_pylist() == ["sport", None, "weather", None]
    assert result["prediction_2"].null_count == 4
    assert np.allclose(np.add(result["probability"], result["probability_2"]), 1, atol=1e-5)
    NEW.to_csv(source := tmp_path / "new.csv", index=False)
    printed = cli("predict", model.path, source, "--keep", "id", "--min-probability", 0.6).out
    assert printed == "7\tsport\n8\t\n9\tweather\n10\t\n"
    printed = cli("predict", model.path, source, "--json", "--min-probability", 0.6).out
    assert json.loads(printed.split("\n")[1]) == {"label": None, "probability": 0.5}
    with pytest.raises(InputError, match="no column 'name'"):
        model.predict_table(NEW, keep="name")
    with pytest.raises(InputError, match="min_probability"):
        model.predict_table(NEW, min_probability=80)


def test_names_that_clash_lose_nothing(model, tmp_path):
    (tmp_path / "new.csv").write_text("body,prediction,n,n\nrain,old,1,2\n")
    (row,) = model.predict_table(tmp_path / "new.csv").drop_columns("probability").to_pylist()
    assert row == {
        "body": "rain",
        "prediction.1": "old",
        "n": "1",
        "n.1": "2",
        "prediction": "weather",
    }


def test_plain_lines_and_an_empty_file(model, tmp_path):
    (tmp_path / "new.txt").write_text("rain, again\n\nteam\n")
    model.predict_table(tmp_path / "new.txt", tmp_path / "out.csv.gz")
    rows = list(csv.reader(gzip.open(tmp_path / "out.csv.gz", "rt")))  # noqa: SIM115
    assert [row[0] for row in rows] == ["text", "rain, again", "", "team"]
    (tmp_path / "new.txt").write_text("")
    assert len(model.predict_table(tmp_path / "new.txt")) == 0


def test_several_labels(tmp_path):
    model = Classifier.train([("red apple", ["fruit", "red"]), ("ripe pear", ["fruit"])] * 5)
    answers = model.predict(["red apple", "pear"])
    assert model.predict_table(["red apple", "pear"])["prediction"].to_pylist() == answers
    model.predict_table(["red apple", "pear"], tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv").prediction) == list(map(",".join, answers))


def test_nothing_is_replaced_unasked_or_left_half_written(model, tmp_path, monkeypatch):
    monkeypatch.setattr("lexpack.models.tables._BLOCK_BYTES", 2000)
    (out := tmp_path / "out.csv").write_text("mine")
    with pytest.raises(ConflictError, match="overwrite"):
        model.predict_table(tmp_path / "absent.csv", out)
    (tmp_path / "bad.csv").write_text("id,body\n" + "1,rain\n" * 5000 + "2,rain,more\n")
    with pytest.raises(InputError, match="line 5002"):
        model.predict_table(tmp_path / "bad.csv", out, overwrite=True)
    with pytest.raises(InputError, match="no table format"):
        model.predict_table(NEW, tmp_path / "out.xlsx")
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("mine", 2)


CELLS = st.text("=+-@ \t\r\n\",;'1.a中") | st.sampled_from(["-1", "+2.5", "=1+1", "-1+1", "@A1"])


@given(st.lists(CELLS, min_size=1, max_size=4))
def test_formulas_are_escaped_for_spreadsheets_alone(model, tmp_path, cells):
    table = pa.table({"body": ["rain"] * len(cells), "=note": cells})
    for suffix in ("csv", "tsv", "jsonl", "parquet"):
        model.predict_table(table, tmp_path / f"out.{suffix}", overwrite=True, text="body")
    assert parquet.read_table(tmp_path / "out.parquet")["=note"].to_pylist() == cells
    assert [
        json.loads(e)["=note"] for e in (tmp_path / "out.jsonl").read_text().splitlines()
    ] == cells
    for suffix, separator in (("csv", ","), ("tsv", "\t")):
        with (tmp_path / f"out.{suffix}").open(newline="") as file:
            header, *found = (row[1] for row in csv.reader(file, delimiter=separator))
        assert header == "'=note"
        for cell, written in zip(cells, found, strict=True):
            assert written in (cell, f"'{cell}")
            if written.lstrip()[:1] in tuple("=+-@") and len(written.lstrip()) > 1:
                float(written.replace(",", "."))
            if cell in ("-1", "+2.5") or cell[:1] in tuple("a中1"):
                assert written == cell


@pytest.mark.parametrize("labels", [(0, 1), (-1, 10), (False, True), ("0", "1"), ("01", "02")])
@pytest.mark.parametrize("layout", ["frame", "dataset", "jsonl", "parquet"])
def test_labels_come_back_as_they_came(labels, layout, tmp_path):
    frame = pd.DataFrame(
        [(text, labels[label == "sport"]) for text, label in ROWS], columns=["text", "label"]
    )
    source = lexpack.build(frame) if layout == "dataset" else frame
    if layout in WRITERS:
        WRITERS[layout](frame, source := tmp_path / f"rows.{layout}")
    Classifier.train(source, tmp_path / "model")
    model = Classifier.load(tmp_path / "model")
    assert list(map(type, model.labels)) == list(map(type, labels))
    assert (frame.label == model.predict(frame.text)).all()
    assert model.predict_table(frame)["prediction"].to_pylist() == list(frame.label)
    assert model.evaluate(frame, split="train").classes[labels[0]].recall == 1


def test_numbers_in_a_text_file_are_integers_unless_strings_are_asked_for(cli, tmp_path):
    (source := tmp_path / "rows.csv").write_text("text,label\n" + "rain,0\nteam won,1000\n" * 5)
    assert Classifier.train(source, tmp_path / "model").labels == [0, 1000]
    assert Classifier.train(source, label_type="string").labels == ["0", "1000"]
    assert cli("predict", tmp_path / "model", source).out.split()[:2] == ["0", "1000"]
    assert "1,000" not in cli("evaluate", tmp_path / "model", source, "--split", "train").out


def test_null_texts_are_empty_ones(model):
    expected = model.predict_proba(["", "rain"])
    for texts in (
        [None, "rain"],
        [np.nan, "rain"],
        pa.array([None, "rain"]),
        NEW.body[1:3].str[:4],
    ):
        assert np.array_equal(model.predict_proba(texts), expected)
    assert np.array_equal(model.predict_proba([None]), expected[:1])


def test_save_and_pickle(tmp_path):
    model = Classifier.train(ROWS, balanced=True)
    texts = [text for text, _ in ROWS] * 2000
    expected = model.predict_proba(texts)
    model.save(tmp_path / "model")
    with pytest.raises(ConflictError, match="overwrite"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    for copy in (Classifier.load(model.path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(texts), expected)
        assert copy.summary == model.summary
        with pytest.raises(InputError, match="trained on these rows"):
            copy.evaluate(ROWS)
    stored = sum(each.stat().st_size for each in model.path.rglob("*") if each.is_file())
    assert len(pickle.dumps(model)) < 1.5 * stored


def test_mistakes_of_form_get_a_remedy(tmp_path):
    with pytest.raises(InputError, match=r"zip\(texts, labels\)"):
        Classifier.train(*map(list, zip(*ROWS, strict=True)))
    assert Classifier.train(zip(*zip(*ROWS, strict=True), strict=True)).labels == list(EVENTS)
    (tmp_path / "train.conll").write_text("Paris\tB-LOC\nrains\tO\n\nWe\tO\nwon\tO\n\n" * 5)
    for tagged in (tmp_path / "train.conll", lexpack.build(tmp_path / "train.conll")):
        with pytest.raises(InputError, match="a tag for each token"):
            Classifier.train(tagged)


@pytest.mark.parametrize(
    "content",
    [
        "id\tbody\n1\train all night\n2\tthe team won\n",
        "id,text\n1,rain all night\n2,the team won\n",
        "__label__x rain all night\nthe team won\n__label__y rain\n__label__y won\n",
        "rain all night\tweather\nthe team won\tsport\n",
    ],
)
def test_a_table_in_a_txt_file_is_a_table(model, tmp_path, content):
    (tmp_path / "new.txt").write_text(content)
    result = model.predict_table(tmp_path / "new.txt")
    assert (result.num_columns, result["prediction"].to_pylist()[:2]) == (4, ["weather", "sport"])


def test_json_values_pass_through_unchanged(model, tmp_path):
    records = [
        {"body": "rain", "id": 1, "n": 1, "more": {"a": 1}},
        {"body": "rain", "id": True, "n": 2.5, "more": {"b": [1, "x"]}},
        {"id": "\ud83d", "n": 2**70, "more": None},
    ]
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, records)))
    model.predict_table(tmp_path / "new.jsonl", out := tmp_path / "out.jsonl")
    for record, line in zip(records, out.read_text().splitlines(), strict=True):
        assert json.dumps({key: json.loads(line)[key] for key in record}) == json.dumps(record)
    assert len(model.predict_table(tmp_path / "new.jsonl")) == 3


def test_a_large_number_keeps_its_digits_beside_a_fraction(model, monkeypatch):
    monkeypatch.setattr("lexpack.models.tables._BLOCK_BYTES", 200)
    records = [{"body": "rain", "n": each} for each in (2**60 + 1, *[None] * 300, 0.5)]
    assert model.predict_table(records)["n"].drop_null().to_pylist() == [str(2**60 + 1), "0.5"]


def test_times_periods_and_a_named_index(model, tmp_path):
    times = [datetime.datetime(2020, 1, 2), datetime.datetime(2021, 1, 2, 3, 4)]
    frame = pd.DataFrame({"body": ["rain", "won"], "at": times}).rename_axis("number")
    frame.to_excel(tmp_path / "new.xlsx")
    assert model.predict_table(tmp_path / "new.xlsx")["at"].to_pylist() == times
    frame = frame.assign(
        month=pd.period_range("2020", periods=2, freq="M"), band=pd.cut([1, 2], [0, 1, 2])
    )
    row = model.predict_table(frame).to_pylist()[1]
    assert (row["number"], row["month"], row["band"]) == (1, "2020-02", "(1, 2]")


def test_a_header_alone_gives_a_header(model, tmp_path):
    (tmp_path / "new.csv").write_text("id,body\n")
    model.predict_table(tmp_path / "new.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,body,prediction,probability\n"


def test_documents_are_named_by_their_files(model, tmp_path):
    for label, text in EVENTS.items():
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.txt").write_text(text)
    rows = model.predict_table(tmp_path).to_pylist()
    assert [e["file"] for e in rows] == [str(tmp_path / e["prediction"] / "1.txt") for e in rows]
