"""Every value is the one that gensim reads."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexpack import InputError, Lexicon, load_vectors, vector_words


def assert_parsed_exactly(tmp_path, fields):
    """Put each number in a row of its own, so that one hard number hides no other."""
    path = tmp_path / "numbers.txt"
    path.write_text("".join(f"w{row} {field}\n" for row, field in enumerate(fields)))
    matrix = load_vectors(path, Lexicon(f"w{row}" for row in range(len(fields)))).matrix
    expected = np.array([float(field) for field in fields]).astype(np.float32)
    assert [
        fields[row] for row in np.flatnonzero(matrix[:, 0].view("u4") != expected.view("u4"))
    ] == []


@pytest.mark.parametrize("style", ["%f", "%.5g", "%.9g", "%r", "%.18e", "%+.3E", "%.40f"])
def test_the_ways_that_programs_print_numbers(tmp_path, style):
    generator = np.random.default_rng(0)
    values = generator.standard_normal(20_000) * 10.0 ** generator.integers(-46, 37, 20_000)
    values[::2] = generator.standard_normal(10_000)
    assert_parsed_exactly(tmp_path, [style % value for value in values.tolist()])


def test_numbers_at_and_beside_a_tie(tmp_path):
    lows = np.random.default_rng(0).standard_normal(300, np.float32)
    fields = []
    with localcontext(prec=60):
        for low, high in zip(lows.tolist(), np.nextafter(lows, np.inf).tolist(), strict=True):
            tie = Decimal((low + high) / 2)
            nudges = [0, *(sign * Decimal(10) ** -n for n in range(11, 20) for sign in (1, -1))]
            fields += [str(tie * (1 + nudge)) for nudge in nudges]
    assert_parsed_exactly(tmp_path, fields)


def test_odd_spellings(tmp_path):
    fields = [
        "-0",
        "-0.0",
        ".5",
        "-.5",
        "5.",
        "5.e1",
        "007",
        "1e-400",
        "0e999999999",
        "1e000000001",
    ]
    assert_parsed_exactly(tmp_path, [*fields, "0." + "0" * 400 + "1e400", "1" * 400 + "e-390"])


@given(
    st.lists(
        st.from_regex(r"-?[0-9]{1,18}(\.[0-9]{0,50})?(e-?1?[0-9])?", fullmatch=True), min_size=1
    )
)
def test_any_decimal(tmp_path, fields):
    assert_parsed_exactly(tmp_path, ["0.5", *fields])


@pytest.mark.parametrize("field", ["-", ".", "-.", "e5", "1e", "1e+", "1.2.3", "1-2", "--1", "0x1"])
def test_what_is_not_a_number(tmp_path, field):
    for row in (f"{field} 1", f"1 {field}"):
        (tmp_path / "v.txt").write_text(f"2 2\na 1 2\nb {row}")
        with pytest.raises(InputError, match=r"line 3: 'b' has .* in place of a number"):
            load_vectors(tmp_path / "v.txt", Lexicon(["b"]))


def test_public_files_equal_gensim(gensim, real_data):
    folders = ("gensim/vectors", "glove", "chinese_vectors")
    paths = [path for folder in folders for path in (real_data / folder).iterdir()]
    paths.remove(real_data / "gensim/vectors/pretrained.vec")
    assert len(paths) >= 15
    for path in paths:
        theirs = gensim.models.KeyedVectors.load_word2vec_format(
            path,
            binary=path.suffix == ".bin",
            no_header=path.parent.name == "glove",
            unicode_errors="surrogateescape",
        )
        words = [
            word for word in theirs.key_to_index if word == word.encode(errors="ignore").decode()
        ]
        assert vector_words(path) == words, path
        vectors = load_vectors(path, Lexicon(words))
        assert vectors.matrix.tobytes() == theirs[words].tobytes(), path


def test_a_public_file_that_is_cut_short(real_data):
    with pytest.raises(InputError, match=r"line 2: .*cut short"):
        load_vectors(real_data / "gensim/vectors/pretrained.vec", Lexicon(["dummy"]))


def test_allennlp_archives_equal_the_plain_file(real_data):
    plain = real_data / "allennlp/embeddings/fake_embeddings.5d.txt"
    rows = [line.split(" ") for line in plain.read_text(encoding="utf-8").splitlines()]
    expected = np.array([row[1:] for row in rows], np.float32)
    paths = list(plain.parent.iterdir())
    assert len(paths) == 8
    for path in paths:
        member = f"folder/{plain.name}" if path.name.startswith("multi") else None
        vectors = load_vectors(path, Lexicon(row[0] for row in rows), member=member)
        assert np.array_equal(vectors.matrix, expected), path
