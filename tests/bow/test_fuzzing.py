import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexpack import InputError, read_bow

MM = "%%MatrixMarket matrix "
SEEDS = [
    ("uci", "3\n4\n4\n1 1 1\n1 3 20\n3 2 -1\n3 4 2.5e1\n"),
    ("low", "3\na b a\n\n我们 a-long-word c\n"),
    ("mm", MM + "coordinate real general\n% c\n3 4 2\n3 1 .5\n1 3 2\n"),
    ("mm", MM + "coordinate pattern symmetric\n3 3 2\n2 1\n3 3\n"),
    ("mm", MM + "array real general\n2 2\n1\n2.5\n0\n4\n"),
    ("mm", MM + "array integer skew-symmetric\n3 3\n1\n2\n3\n"),
]
PIECES = st.sampled_from(
    [
        *(b"", b" ", b"\n", b"\r", b"\t", b"\0", b"-", b".", b"e", b"%", b"0", b"1", b"2", b"\xff"),
        *(b"9" * 30, b"2147483648", b"nan", b"1e999", b"\n1\n", b"\n1 1 1\n", b"\xef\xbb\xbf"),
    ]
)
EDITS = st.lists(
    st.tuples(st.integers(0, 45), st.integers(0, 3), PIECES | st.binary(max_size=3)), max_size=4
)


@pytest.mark.parametrize(("format", "seed"), SEEDS)
@settings(max_examples=250)
@given(edits=EDITS)
def test_a_mangled_file_gives_a_sound_corpus_or_an_input_error(
    tiny_blocks, file, format, seed, edits
):
    content = bytearray(seed.encode())
    for back, length, piece in edits:
        place = max(len(content) - back, 0)
        content[place : place + length] = piece
    try:
        corpus = read_bow(file(f"x.{format}", bytes(content)))
    except InputError:
        return
    matrix = corpus.sparse()
    matrix.check_format(full_check=True)
    assert np.isfinite(matrix.data).all()
    assert len(corpus.id2word) == corpus.dim


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("uci", f"{10**12}\n5\n1\n1 1 1\n"),
        ("uci", f"{2 * 10**9}\n5\n1\n1 1 1\n"),
        ("uci", f"1\n{2 * 10**9}\n1\n1 1 1\n"),
        ("uci", f"1\n5\n{10**18}\n1 1 1\n"),
        ("uci", f"{10**9}\n5\n{10**9}\n{10**9} 1 1\n"),
        ("uci", f"{'9' * 5000}\n5\n1\n1 1 1\n"),
        ("low", f"{10**25}\na\n"),
        ("mm", MM + f"coordinate real general\n{10**9} 5 {10**12}\n1 1 1\n"),
        ("mm", MM + f"coordinate pattern general\n{10**9} 5 {10**12}\n1 1\n"),
        ("mm", MM + f"array real general\n{10**6} {10**6}\n1\n"),
        ("mm", MM + "array real symmetric\n1 3\n1\n2\n3\n"),
    ],
    ids=range(11),
)
def test_an_absurd_header_is_refused_and_allocates_nothing(file, format, content):
    read_bow(file("warm.uci", "1\n1\n1\n1 1 1\n"))
    read_bow(file("warm.low", "1\na\n"))
    read_bow(file("warm.mm", SEEDS[-1][1]))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line"):
            read_bow(file(f"x.{format}", content))
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "rest",
    [
        "array real general\n0 2\n-\n",
        "array real general\n1 1\n1\0\n",
        "array real skew-symmetric\n2 2\n1\n2\n3\n",
        "array real symmetric\n2 2\n1\n",
    ],
)
def test_what_scipy_would_mishandle_never_reaches_it(file, rest):
    with pytest.raises(InputError, match=r"x\.mm, line"):
        read_bow(file("x.mm", MM + rest))


def test_a_line_without_end_is_refused(file, tiny_blocks, shrink):
    shrink(longest_row=100)
    with pytest.raises(InputError, match="line 3: this row is longer than the limit"):
        read_bow(file("x.low", "2\na\n" + "b" * 200))
