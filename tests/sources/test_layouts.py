"""Each layout gives the rows that were written."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from functools import partial

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

import lexpack
from lexpack import InputError, Label, LexpackError, Tags, Text

ROWS = [
    ("a fine, warm film", "1"),
    ("沉闷又冗长", "0"),
    ('they call it "art"', "0"),
    ("worth the ticket; twice", "1"),
]
OBJECTS = [{"text": text, "label": int(label)} for text, label in ROWS]
TAGGED = [(["Li", "Na", "won"], ["B-PER", "I-PER", "O"]), (["#", "#tag"], ["O", "O"])]


def lines(pattern):
    return "".join(pattern.format(text=text, label=label) + "\n" for text, label in ROWS)


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def zipped(content, names=("inner",)):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


HEADED = [("text", "label"), *ROWS]
TABBED = lines("{text}\t{label}")
TEXT_FILES = {
    "text-label.txt": TABBED,
    "label-text.txt": lines("{label}\t{text}"),
    "spaced.txt": lines("{label} {text}"),
    "spaced-headed.txt": "label text\n" + lines("{label} {text}"),
    "numbered.csv": as_csv([(0, 1), *ROWS]),
    "lists.json": json.dumps({key: [each[key] for each in OBJECTS] for key in ("text", "label")}),
    "headed.tsv": "id\tsentence\tlabel\n" + lines("7\t{text}\t{label}"),
    "unknown-names.tsv": "remark\tmood\n" + TABBED,
    "tabs.csv": TABBED,
    "quoted.tsv": as_csv(HEADED, delimiter="\t", quoting=csv.QUOTE_ALL),
    "headed.csv": as_csv(HEADED),
    "bare.csv": as_csv(ROWS),
    "bare-csv.txt": as_csv(ROWS),
    "headed-csv.txt": as_csv(HEADED),
    "semicolons.csv": as_csv(HEADED, delimiter=";"),
    "announced.csv": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "pandas.csv": as_csv([("", "x", "z"), *((at, *row) for at, row in enumerate(ROWS))]),
    "padded.csv": "label, text\n" + "".join(f"{b}, {as_csv([[a]])}" for a, b in ROWS),
    "trailing.csv": "text,label\n" + as_csv([(*row, "") for row in ROWS]),
    "doubled-returns.csv": as_csv(HEADED, lineterminator="\r\r\n"),
    "rows.jsonl": "".join(json.dumps(each) + "\n" for each in OBJECTS),
    "lines.json": "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in OBJECTS),
    "array.json": json.dumps(OBJECTS, indent=2),
    "pairs.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "columns.json": json.dumps(
        {key: {at: each[key] for at, each in enumerate(OBJECTS)} for key in ("text", "label")}
    ),
    "fasttext.txt": lines("__label__{label} {text}"),
    "fasttext-last.txt": lines("{text}\t__label__{label}"),
}
CHANGES = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\r", "").replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\r", "").replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip("\r\n"),
    "blank rows": lambda text: text.replace("\n", "\n\n  \n") + "\n",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_layouts(read, write, name, change):
    assert read(write(name, CHANGES[change](TEXT_FILES[name]))) == ROWS


@pytest.mark.parametrize("name", ["text-label.txt", "headed.csv", "rows.jsonl", "array.json"])
@pytest.mark.parametrize(
    ("ending", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
        ("zst", partial(pa.compress, codec="zstd", asbytes=True)),
    ],
)
def test_compressed_files(read, write, name, ending, pack):
    assert read(write(f"{name}.{ending}", pack(TEXT_FILES[name].encode()))) == ROWS


@pytest.mark.parametrize("save", [parquet.write_table, feather.write_feather])
def test_columnar_files(read, tmp_path, save):
    path = tmp_path / ("rows.parquet" if save is parquet.write_table else "rows.arrow")
    save(pa.Table.from_pylist([each | {"meta": {"n": 1}} for each in OBJECTS]), path)
    assert read(path) == ROWS
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as"):
        read(path)


def test_spreadsheet_with_a_title_a_gap_and_a_sheet_of_notes(read, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "rows.xlsx"
    for row in [
        ["Reviews"],
        [],
        ["Text", "Label"],
        *([a, float(b)] for a, b in ROWS),
        [],
        [2024, 1],
    ]:
        book.active.append(row)
    book.create_sheet("notes").append(["made in May"])
    book.save(path)
    assert read(path) == [*ROWS, ("2024", "1")]
    book.active.append(["no label"])
    book.create_sheet("more").append(["text", "label"])
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read(path)
    with pytest.raises(InputError, match="row 10: it has no label"):
        read(path, sheet="Sheet")


@pytest.mark.parametrize(
    "texts",
    [
        ["What is a gene?", "What is it for?", "How far is it?", "How so?"] * 10,
        [f"{number} apples were sold" for number in range(40)],
        ["one, two", "three, four", "five"],
        ["今天 天气 好", "股市 大涨", "球队 夺冠"],
    ],
)
def test_unlabelled_lines_keep_their_first_word(read, write, texts):
    assert read(write("texts.txt", "\n".join(texts))) == [(text,) for text in texts]


def test_word_labels_before_a_space(read, write):
    rows = [(f"第{number}条 新闻", label) for number in range(5) for label in ("体育", "财经")]
    assert read(write("a.txt", "".join(f"{b} {a}\n" for a, b in rows) + "体育")) == [
        *rows,
        ("", "体育"),
    ]


def test_doubtful_first_words_need_a_format(read, write):
    words = ["Buy", "Sell"] * 8 + ["Hold", "Wait", "Watch", "Ask"]
    path = write("a.txt", "".join(f"{word} lot {at}\n" for at, word in enumerate(words)))
    with pytest.raises(InputError, match="--format"):
        read(path)
    assert read(path, format="label-first")[0] == ("lot 0", "Buy")
    assert read(path, format="lines")[0] == ("Buy lot 0",)


def test_several_fasttext_labels(read, write):
    path = write(
        "a.txt", "__label__a __label__b some text\nmore __label__c text__label__d\n__label__a"
    )
    assert read(path) == [("some text", ["a", "b"]), ("more text__label__d", ["c"]), ("", ["a"])]
    with pytest.raises(InputError, match=r"line 1: it has several labels.*--multi-label"):
        read(path, {"text": Text(), "label": Label("label")})


@pytest.mark.parametrize(
    "content",
    [
        "Li\tB-PER\nNa\tI-PER\nwon\tO\n\t\n#\tO\n#tag\tO",
        "# a comment\nLi\tB-PER\t\nNa\tI-PER\nwon\tO\n\n\n#\tO\n#tag\tO\n\n",
        "-DOCSTART- -X- O\r\n\r\nLi NNP B-PER\r\nNa NNP I-PER\r\nwon VBD O\r\n"
        "\r\n# # O\r\n#tag NN O\r\n",
        "Li    B-PER \nNa    I-PER\nwon   O\n\n#     O\n#tag  O\n",
    ],
)
@pytest.mark.parametrize("name", ["a.conll", "a.txt"])
def test_conll(read, write, name, content):
    path = write(name, content)
    assert list(lexpack.build(path).encoder.fields) == ["text", "tags"]
    assert read(path) == TAGGED


def test_conll_u_leaves_out_comments_and_merged_words(read, write):
    words = [("1-2", "du", "_"), ("1", "de", "ADP"), ("2", "le", "DET"), ("2.1", "x", "_")]
    body = "".join(f"{a}\t{b}\tlemma\t{c}\t_\t_\t0\tdep\t_\t_\n" for a, b, c in words)
    path = write("a.conllu", f"# sent_id = 1\n# text = du\n{body}\n" * 2)
    assert read(path) == [(["de", "le"], ["ADP", "DET"])] * 2
    assert read(path, {"words": Text(), "deprel": Tags()})[0] == (["de", "le"], ["dep", "dep"])


def test_conll_token_may_be_a_space(read, write):
    assert read(write("a.conll", "北 B-LOC\n  O\n京 O\n")) == [
        (["北", " ", "京"], ["B-LOC", "O", "O"])
    ]


def test_conll_line_without_a_tag_costs_its_sentence(read, write):
    path = write("a.conll", "a\tO\nb\tO\n\nc\tO\nd\n\ne\tO\n")
    with pytest.raises(InputError, match="line 5: 'd' does not have 2 columns"):
        read(path)
    assert [tokens for tokens, _ in read(path, skip_bad_rows=True)] == [["a", "b"], ["e"]]


def test_json_values_of_mixed_types_are_spelled_alike(read, write):
    labels = ["1", '"1"', "1.0", "true", "2.5", str(2**70)]
    path = write("a.jsonl", "".join(f'{{"text": null, "label": {each}}}\n' for each in labels))
    assert read(path) == [("", each) for each in ["1", "1", "1", "True", "2.5", str(2**70)]]


def test_a_json_array_larger_than_one_read(built, write):
    items = [{"text": f'{at} }}, {{"' * 20, "label": at % 3, "x": [{}, {}]} for at in range(9000)]
    texts = [text for text, _ in built(write("a.json", json.dumps(items)))]
    assert texts == [each["text"] for each in items]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', "line 3: a quote opens a field"),
        ("a.csv", 'text,label\n"a\nb",1\n"c,0\nd,1\n"e",1\n', "line 4: a quote opens a field"),
        ("a.csv", 'text,label\n"a" she said,1\nb,0\n', "line 2: text follows a closing quote"),
        ("a.csv", 'text,label\n"a\nb",1\nc, d,0\ne,1\n', "line 4: 'c, d,0' has 3 fields"),
        ("a.csv", "text,label\na,1\nb\rc,0\n", "line 3: a carriage return"),
        ("a.csv", 'text,label\na,1\n\r",0\n"b",1\n', "line 3: a carriage return"),
        ("a.tsv", "id\ttext\tlabel\n1\ta\t0\n2\tb\tc\t1\n3\td\t0\n", "line 3: .* has 4 tab"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b"\n', "line 3: .* is not one JSON object"),
        ("a.jsonl", '{"text": "a"}\n{"txet": "b"}\n', "line 2: it lacks the key 'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": "\\udc00"}\n', "line 2: .* half of a surrogate"),
        ("a.jsonl", '{"text": "a"}\n{"text": {"b": 1}}\n', "line 2: .* is not text"),
        ("a.jsonl", '{"text": "a"}\nnull\n', "line 2: 'null' is not one JSON object"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2: this is not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.txt", "__label__a one\n__label__b two\nthree\n", "line 3: it has no __label__"),
        ("a.txt.gz", gzip.compress(TABBED.encode())[:-9], "cut short"),
        ("a.zip", zipped(TABBED, ["train.txt", "test.txt"]), "Unpack it"),
        ("a.jsonl", '{"text": "a", "label": []}\n{"text": "b"}\n', "line 2: it has no label"),
        ("a.xlsx", "not a workbook", "cannot be read as a spreadsheet"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_broken_files_are_named_with_their_line(read, write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


ANY_ROWS = st.lists(st.tuples(st.text(), st.sampled_from(["x", "0", "007"])), min_size=1)


@given(ANY_ROWS, st.sampled_from(",;"))
def test_csv_holds_any_text(read, write, rows, delimiter):
    assert read(write("a.csv", as_csv([("text", "label"), *rows], delimiter=delimiter))) == rows


@given(ANY_ROWS, st.booleans())
def test_json_lines_hold_any_text(read, write, rows, is_ascii):
    objects = (json.dumps({"text": a, "label": b}, ensure_ascii=is_ascii) for a, b in rows)
    assert read(write("a.jsonl", "\n".join(objects))) == rows


PARTS = [
    *'\t\n\n\r ,;"{}[]:#a1字\0\ufeff',
    "text",
    "label",
    "__label__",
    "O",
    "B-X",
    '"text"',
    "null",
]


@pytest.mark.parametrize("ending", ["txt", "tsv", "csv", "json", "jsonl", "conll"])
@given(st.data())
def test_damaged_files_give_rows_or_a_clear_error(read, write, ending, data):
    content = data.draw(st.sampled_from(["", "a O\nb B-X\n\nc O\n", *TEXT_FILES.values()]))
    for part in data.draw(st.lists(st.sampled_from(PARTS), max_size=8)):
        place = data.draw(st.integers(0, len(content)))
        content = content[:place] + part + content[place + data.draw(st.integers(0, 2)) :]
    try:
        rows = read(write(f"a.{ending}", content), skip_bad_rows=data.draw(st.booleans()))
    except LexpackError as error:
        assert f"a.{ending}" in str(error)
    else:
        assert all(cell is not None for row in rows for cell in row)


def test_reading_tab_separated_text_imports_neither_pandas_nor_arrow_compute(write):
    code = (
        "import sys, lexpack; lexpack.build(sys.argv[1]);"
        "sys.exit('pandas' in sys.modules or 'pyarrow.compute' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write("a.txt", TABBED)], check=True)


def test_a_line_without_its_leading_number_is_a_bad_row(read, write):
    path = write("a.txt", TEXT_FILES["spaced.txt"] + "no label here\n")
    with pytest.raises(InputError, match="line 5: it starts with 'no'"):
        read(path)
    assert read(path, skip_bad_rows=True) == ROWS


def test_semicolons_before_word_labels(read, write):
    rows = [("i am sad", "sadness"), ("i am glad", "joy"), ("so glad", "joy")]
    assert read(write("a.txt", as_csv(rows, delimiter=";"))) == rows
