"""A JSON array that workers parse gives the rows that Python's `json` finds in it."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexpack import InputError

TEXTS = st.text('ab 字"\\{}[],:\n', max_size=8).map(lambda text: f"a{text}\\")
EXTRAS = st.sampled_from([None, 1, [{"a": "}"}, []], {"b": {"c": '\\"'}}])
FIRST = ",\n".join([json.dumps({"text": "a b", "label": "x"})] * 250)
LAST = '{"text": "c", "label": "y"}'


@given(
    rows=st.lists(st.tuples(TEXTS, st.sampled_from("xy"), EXTRAS), min_size=1, max_size=12),
    indent=st.sampled_from([None, 0, 2]),
    ensure_ascii=st.booleans(),
    is_packed=st.booleans(),
)
def test_any_spelling_gives_the_same_rows(write, read, rows, indent, ensure_ascii, is_packed):
    records = [dict(zip(("text", "label", "more"), row, strict=True)) for row in rows]
    text = json.dumps(records, indent=indent, ensure_ascii=ensure_ascii).encode()
    path = write("a.json.gz", gzip.compress(text)) if is_packed else write("a.json", text)
    assert read(path, text="text", label="label") == [row[:2] for row in rows]


@pytest.mark.parametrize(
    ("ending", "last"),
    [
        (f", {LAST},]", ("c", "y")),
        (f"]\n[{LAST}]", ("c", "y")),
        (f",\n\ufeff{LAST}]", ("c", "y")),
        (', {"text": "c\nd", "label": 7}]', ("c\nd", "7")),
    ],
)
def test_a_late_oddity_loses_no_row(write, read, ending, last):
    assert read(write("a.json", f"[{FIRST}{ending}")) == [("a b", "x")] * 250 + [last]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("", "line 250: this is not valid JSON"),
        (f"\n{LAST}]", "line 251: .*a comma or ] is missing"),
        (',\n{"text": "c", "label": oops}]', "line 251: this is not valid JSON"),
        (',\n{"text": "c, "label": "y"}]', "line 251: this is not valid JSON"),
        (',\n"a text"]', "item 251: .* not of the same form"),
        (',\n{"label": "y"}]', "item 251: it lacks the key 'text'"),
    ],
)
def test_a_late_fault_is_named(write, read, ending, message):
    with pytest.raises(InputError, match=message):
        read(write("a.json", f"[{FIRST}{ending}"))
