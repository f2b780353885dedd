"""The kernels against plain Python."""

import csv
import io
import itertools
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexpack import InputError
from lexpack.runtime.spans import gather
from lexpack.sources import scanner
from lexpack.sources.duplicates import hash_texts
from lexpack.sources.formats.csv import Dialect
from lexpack.sources.splits import open_source

EDGE_BYTES = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"


def as_array(data):
    return np.frombuffer(data, np.uint8)


def decodes(data):
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def test_utf8_check_agrees_with_python_on_every_short_sequence_of_edge_bytes():
    short = (bytes(e) for size in range(4) for e in itertools.product(EDGE_BYTES, repeat=size))
    long = map(bytes, itertools.product(b"\xf0\xf1\xf4\xf5", EDGE_BYTES, b"a\x80\xc2", b"a\xbf"))
    for data in itertools.chain(short, long):
        assert scanner.is_utf8(as_array(data)) == decodes(data), data


@given(st.text(min_size=1), st.integers(0), st.sampled_from(EDGE_BYTES))
def test_utf8_check_agrees_with_python_on_long_text_with_one_byte_changed(text, place, byte):
    data = bytearray(text.encode() * 40)
    assert scanner.is_utf8(as_array(bytes(data)))
    data[place % len(data)] = byte
    assert scanner.is_utf8(as_array(bytes(data))) == decodes(data)


@given(st.text("ab字 \t\r\n\0\x0b\x08", max_size=80), st.booleans())
def test_fields_agree_with_split(text, split_last):
    data = as_array(text.encode())
    bounds, counts, numbers = scanner.find_fields(data, "\t", 2, split_last=split_last)
    lines = [line.rstrip("\r") for line in text.split("\n")]
    filled = [(at, line) for at, line in enumerate(lines) if line.strip(" \t")]
    assert numbers.tolist() == [at for at, _ in filled]
    assert counts.tolist() == [line.count("\t") + 1 for _, line in filled]
    whole = bounds[:, counts > 1]
    fields = [gather(data, whole[at], whole[at + 1] - 1).to_pylist() for at in (0, 1)]
    cut = str.rsplit if split_last else str.split
    expected = [tuple(cut(line, "\t", 1)) for _, line in filled if "\t" in line]
    assert list(zip(*fields, strict=True)) == expected


@given(st.text('a ,"\n', max_size=60))
def test_records_start_where_the_csv_module_starts_them(text):
    records = Dialect(",", '"', "").parse(as_array(text.encode()))
    reader = csv.reader(io.StringIO(text))
    assert records.lines[:-1].tolist() == [0, *(reader.line_num for _ in reader)][:-1]


@given(
    st.lists(
        st.lists(st.text("a字 ,;\"'\\\r\n\t", max_size=40), min_size=2, max_size=4), max_size=9
    ),
    st.sampled_from(",;\t"),
    st.sampled_from("\"'"),
    st.sampled_from(["", "\\"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_records_are_those_that_the_csv_module_wrote(rows, separator, quote, escape, quoting):
    out = io.StringIO()
    marks = {"quotechar": quote, "escapechar": escape or None, "doublequote": not escape}
    csv.writer(out, delimiter=separator, quoting=quoting, **marks).writerows(rows)
    records = Dialect(separator, quote, escape).parse(as_array(out.getvalue().encode()))
    assert [records.fields(row) for row in range(len(records.states))] == rows


@given(st.lists(st.text("aAb 哈ßﬁ\u3000é😀", max_size=6), min_size=2, max_size=30))
def test_hashes_are_equal_just_where_the_folded_trigrams_are(texts):
    def model(text):
        folded = "^^" + "".join(unicodedata.normalize("NFKD", text).casefold().split()) + "$$"
        return frozenset(folded[at : at + 3] for at in range(len(folded) - 2))

    hashes = hash_texts(pa.array(texts), np.zeros(len(texts), np.uint64)).tolist()
    models = list(map(model, texts))
    assert list(map(hashes.index, hashes)) == list(map(models.index, models))


def test_a_generator_is_read_once_and_whole():
    split = open_source(str(number) for number in range(1000)).splits["train"]
    texts = [
        text for block in split.blocks(99) for text in block.read().columns["text"].to_pylist()
    ]
    assert texts == list(map(str, range(1000)))
    with pytest.raises(InputError, match="read already"):
        next(split.blocks(99))


def test_errors_still_name_the_line(write):
    path = write("a.txt", "".join(f"text {at}\t{at % 2}\n\n" for at in range(20)))
    rows = next(open_source(path, dev=0.5).splits["dev"].blocks(999)).read()
    number = int(rows.columns["text"][3].as_py().split()[1])
    assert rows.origin.locate(3) == f"{path}, line {2 * number + 1}"
