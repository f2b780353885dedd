"""Vector files as users have them, and as they break."""

import bz2
import gzip
import lzma
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexpack import InputError, Lexicon, load_vectors, vector_words

ROWS = b"cat 1.5 -2 3e-1\n\xe7\x8c\xab 4 5 6\ndog 7 8 9\n"
TOKENS = ["dog", "猫", "cat"]
MATRIX = np.array([[7, 8, 9], [4, 5, 6], [1.5, -2, 0.3]], np.float32)


@pytest.fixture
def write(tmp_path):
    def write(content, name="vectors.txt"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    return lambda content, tokens=TOKENS: load_vectors(write(content), Lexicon(tokens))


def binary(words, matrix, after=b""):
    rows = [
        w.encode() + b" " + v.astype("<f4").tobytes() + after
        for w, v in zip(words, matrix, strict=True)
    ]
    return b"%d %d\n" % matrix.shape + b"".join(rows)


@pytest.mark.parametrize("header", [b"", b"3 3\n", b"3\n", b"\xef\xbb\xbf", b"\xef\xbb\xbf3 3\n"])
@pytest.mark.parametrize("ending", [b"\n", b" \n", b"\r\n", b"  \r\n", b"\n\n"])
@pytest.mark.parametrize("is_last_ended", [True, False])
def test_headers_and_line_endings_give_one_matrix(load, header, ending, is_last_ended):
    content = (header + ROWS).replace(b"\n", ending)
    assert np.array_equal(load(content if is_last_ended else content.rstrip()).matrix, MATRIX)


def test_the_header_is_never_a_word(load, write):
    assert load(b"2 1\na 5\nb 6\n", ["2", "a"]).found.tolist() == [False, True]
    assert vector_words(write(b"3 3\n" + ROWS)) == ["cat", "猫", "dog"]


def test_aligned_columns(load):
    assert np.array_equal(load(ROWS.replace(b" ", b"   ")).matrix, MATRIX)


@pytest.mark.parametrize("header", [b"", b"4 3\n"])
@pytest.mark.parametrize(
    "word", [". . .", "cat food", "cat 22", "cat\xa0", "\xa0", "\u3000", "a\u2028b", " ", "\t", "7"]
)
def test_only_the_last_fields_are_the_vector(load, write, header, word):
    content = header + word.encode() + b" -1 -2 -3\n" + ROWS
    vectors = load(content, [*TOKENS, word, "."])
    assert np.array_equal(vectors.matrix[:4], [*MATRIX, [-1, -2, -3]])
    assert not vectors.found[4]
    assert np.array_equal(load(content).matrix, MATRIX)
    assert vector_words(write(content))[0] == word


def test_the_first_of_two_rows_wins_and_is_counted(load, caplog):
    vectors = load(ROWS + b"cat 0 0 0\ncat 1 1 1\n")
    assert np.array_equal(vectors.matrix, MATRIX)
    assert vectors.duplicates == 2
    assert "2 passed over" in caplog.text


@pytest.mark.parametrize("after", [b"", b"\n"])
def test_binary_with_or_without_newlines(load, after):
    assert np.array_equal(load(binary(TOKENS, MATRIX, after)).matrix, MATRIX)


@pytest.mark.parametrize("start", [b"\nAA?", b"1\n\x80?", b"   ?", b"\n\n\n\n"])
def test_binary_values_that_look_like_text(load, start):
    matrix = MATRIX.copy()
    matrix[0, 0] = np.frombuffer(start, "<f4")[0]
    assert np.array_equal(load(binary(TOKENS, matrix)).matrix, matrix)


def test_a_word_that_is_not_utf8_matches_nothing(load, write):
    for content in (
        b"4 3\n\xe7\x8c 0 0 0\n" + ROWS,
        binary(["??", *TOKENS], np.vstack([MATRIX[:1], MATRIX])).replace(b"\n??", b"\n\xe7\x8c"),
    ):
        vectors = load(content, [*TOKENS, "\ufffd"])
        assert vectors.found.tolist() == [True, True, True, False]
        assert sorted(vector_words(write(content))) == sorted(TOKENS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"5 3\n" + ROWS, r"line 4: .* 3 of the 5 rows.*cut short"),
        (b"5 3\n", r"line 1: .* 0 of the 5 rows.*cut short"),
        (binary(TOKENS, MATRIX)[:-1], r"row 3: .* 2 of the 3 rows.*cut short"),
        (binary(TOKENS, MATRIX) + b"fox \0", r"row 4: .*cut short"),
        (ROWS.replace(b" 5", b""), r"line 2: .* 2 numbers.* 3\..*cut short"),
        (ROWS.replace(b" 5", b" 5 5"), r"line 2: .* 4 numbers.* 3\..*cut short"),
        (ROWS + b"fox 1 2", r"line 4: .* 2 numbers.*cut short"),
        (b"3 2\n" + ROWS, r"line 2: .* 3 numbers.* 2\."),
        (b"3 60000\n" + ROWS, r"line 2: .* 3 numbers.* 60000\."),
        (b"3 999999999999\n" + ROWS, r"999,999,999,999 wide"),
        (b"999999999999 3\n" + ROWS, r"3 of the 999,999,999,999 rows"),
        (b"3 3\n" + ROWS.replace(b"1.5", b"1,5"), r"line 2: 'cat' has '1,5'"),
        (ROWS.replace(b"9", b"9x"), r"line 3: 'dog' has '9x'"),
        (ROWS.replace(b"8", b"nan"), r"line 3: 'dog' .*not finite"),
        (ROWS.replace(b"8", b"1e39"), r"line 3: 'dog' .*not finite"),
        (binary(TOKENS, MATRIX * np.inf), r"row 1: 'dog' .*not finite"),
        (b"", "does not hold word vectors"),
        (b"<html>\n<body>Not found</body>\n", "does not hold word vectors"),
        (ROWS.decode().encode("utf-16"), "UTF-8"),
        (b"\xba\x16O/\x0c\0\0\0", r"fastText model.*\.vec"),
    ],
)
def test_a_broken_file_is_named_with_its_line(load, content, message):
    with pytest.raises(InputError, match=rf"vectors\.txt.*{message}"):
        load(content)


def test_faults_in_rows_that_are_not_needed_do_not_matter(load):
    assert np.array_equal(load(b"5 3\nfox 1\nowl x y z\n" + ROWS).matrix, MATRIX)


def test_rows_beyond_the_header_are_read_with_a_warning(load, caplog):
    assert np.array_equal(load(b"2 3\n" + ROWS).matrix, MATRIX)
    assert "header says 2" in caplog.text


def test_no_match_shows_words_from_both_sides(write):
    lexicon = Lexicon(["<PAD>", "<UNK>", "CAT"], pad_id=0, unk_id=1)
    with pytest.raises(InputError, match=r"'cat', '猫', 'dog'.*\['CAT'\]"):
        load_vectors(write(ROWS + b"<UNK> 0 0 0\n"), lexicon)


def test_an_endless_row_is_refused(load):
    with pytest.raises(InputError, match="line 4: the row is over 16 MB"):
        load(ROWS + b"x" * 2**25)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        vector_words(tmp_path / "absent.vec")
    with pytest.raises(InputError, match="is a folder"):
        vector_words(tmp_path)


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
@pytest.mark.parametrize("content", [ROWS, binary(TOKENS, MATRIX)])
def test_compressed_files(write, suffix, codec, content):
    packed = codec.compress(content)
    assert np.array_equal(
        load_vectors(write(packed, f"v.{suffix}"), Lexicon(TOKENS)).matrix, MATRIX
    )
    with pytest.raises(InputError, match="cut short"):
        load_vectors(write(packed[:-9], f"v.{suffix}"), Lexicon(TOKENS))


@pytest.mark.parametrize("name", ["v.zip", "v.tar", "v.tar.gz"])
def test_a_member_is_chosen_from_an_archive(write, tmp_path, name):
    path = tmp_path / name
    mode = "w:gz" if name.endswith("gz") else "w"
    with zipfile.ZipFile(path, "w") if name == "v.zip" else tarfile.open(path, mode) as archive:
        add = archive.write if name == "v.zip" else archive.add
        add(write(b"cat 1\n"), "glove/1d.txt")
        add(write(ROWS), "glove/3d.txt")
    assert np.array_equal(load_vectors(path, Lexicon(TOKENS), member="3d.txt").matrix, MATRIX)
    assert vector_words(path, member="glove/1d.txt") == ["cat"]
    with pytest.raises(InputError, match=r"1d\.txt.*3d\.txt.*--member"):
        load_vectors(path, Lexicon(TOKENS))


def test_a_limit_counts_distinct_words_and_stops_reading(write):
    path = write(b"9 3\ncat 0 0 0\n" + ROWS)
    assert vector_words(path, limit=2) == ["cat", "猫"]
    assert vector_words(path, limit=0) == []
    with pytest.raises(InputError, match="limit"):
        vector_words(path, limit=-1)


def model(lines, width):
    """What the kernels do: each word, with its first vector."""
    vectors = {}
    for line in lines:
        word, *fields = line.rstrip(" \r").rsplit(" ", width)
        vectors.setdefault(word, [np.float32(float(field)) for field in fields])
    return vectors


@pytest.fixture
def small_blocks(shrink):
    def use(size):
        shrink(vector_block=size, vector_head=200, vector_rows=3)

    return use


WORDS = st.lists(st.text("ab.猫\xa0", min_size=1, max_size=30), min_size=1, max_size=3).map(
    " ".join
)
VALUES = st.floats(width=32, allow_nan=False, allow_infinity=False)


@given(st.data(), st.integers(1, 12), st.integers(1, 300), st.sampled_from(["", " ", "\r", " \r"]))
def test_text_agrees_with_its_model_at_any_block_size(load, small_blocks, data, width, size, end):
    small_blocks(size)
    rows = data.draw(st.lists(st.tuples(WORDS, *[VALUES.map(repr)] * width), max_size=12))
    lines = ["a" + " 0" * width] * 30 + [" ".join(row) + end for row in rows]
    expected = model(lines, width)
    vectors = load("\n".join([f"{len(lines)} {width}", *lines]).encode(), list(expected))
    assert vectors.matrix.tobytes() == np.array(list(expected.values())).tobytes()
    assert vectors.duplicates == len(lines) - len(expected)


@given(
    st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 300), st.sampled_from([b"", b"\n"])
)
def test_binary_is_exact_at_any_block_size(load, small_blocks, seed, width, size, after):
    small_blocks(size)
    matrix = np.random.default_rng(seed).standard_normal((40, width), np.float32)
    words = [f"词{row}" for row in range(40)]
    assert np.array_equal(load(binary(words, matrix, after), words).matrix, matrix)


PIECES = st.sampled_from([*(bytes([b]) for b in b" \n\r\t-+.e09\0\xff"), b"cat", b"1" * 70, b""])


@settings(max_examples=500)
@given(
    st.sampled_from([ROWS, b"3 3\n" + ROWS, binary(TOKENS, MATRIX), b"cat 1"]),
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3), PIECES), max_size=5),
)
def test_any_damage_gives_a_result_or_a_message(load, content, edits):
    for position, removed, piece in edits:
        content = content[:position] + piece + content[position + removed :]
    try:
        matrix = load(content).matrix
    except InputError as error:
        assert "vectors.txt" in str(error)
    else:
        assert len(matrix) == len(TOKENS) and np.isfinite(matrix).all()
