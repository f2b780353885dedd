"""The matrix: its drawn rows, its coverage, its files and its command."""

import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import InputError, Lexicon, load_vectors
from lexpack.vectors.saved import SUFFIXES, read_matrix, write_matrix

LEXICON = Lexicon(
    ["<PAD>", "<UNK>", "the", "zq", "cat", "xv"], counts=[0, 0, 6, 1, 1, 2], pad_id=0, unk_id=1
)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("<PAD> 9 9\nthe 1 2\ncat 3 4\ndog 5 6\n")
    return path


def test_coverage_leaves_out_the_specials(path):
    vectors = load_vectors(path, LEXICON)
    assert vectors.found.tolist() == [False, False, True, False, True, False]
    assert (vectors.coverage, vectors.token_coverage) == (0.5, 0.7)
    assert vectors.missing() == [("xv", 2), ("zq", 1)]
    assert vectors.missing(1) == [("xv", 2)]
    assert load_vectors(path, Lexicon(["the"])).token_coverage is None


def test_padding_is_zero_wherever_it_is(path):
    assert not load_vectors(path, LEXICON).matrix[0].any()
    last = load_vectors(path, Lexicon(["the", "<UNK>", "<PAD>"], pad_id=2, unk_id=1)).matrix
    assert last.any(axis=1).tolist() == [True, True, False]


def test_the_seed_fixes_the_drawn_rows_and_nothing_else(path):
    first, again, other = (load_vectors(path, LEXICON, seed=seed).matrix for seed in (0, 0, 1))
    assert first.dtype == np.float32
    assert np.array_equal(first, again)
    assert (first != other).all(axis=1).tolist() == [False, True, False, True, False, True]


@pytest.mark.parametrize(("rows", "axis"), [(500, 0), (1, None)])
def test_drawn_rows_match_the_found_ones(path, rows, axis):
    known = np.random.default_rng(0).normal([-5, 0, 20], [0.1, 1, 3], (rows, 3))
    path.write_text("".join(f"w{row} {x} {y} {z}\n" for row, (x, y, z) in enumerate(known)))
    drawn = load_vectors(path, Lexicon(f"w{row}" for row in range(60_000))).matrix[rows:]
    drawn = drawn.astype(np.float64)
    assert np.all(abs(drawn.mean(axis) - known.mean(axis)) < 0.02 * known.std(axis))
    assert np.allclose(drawn.std(axis), known.std(axis), rtol=0.02)


def test_wrong_arguments(path):
    with pytest.raises(InputError, match=r'vocab\["tokens"\]'):
        load_vectors(path, lexpack.Vocabulary({"tokens": LEXICON}))
    with pytest.raises(InputError, match="seed"):
        load_vectors(path, LEXICON, seed=-1)


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        (".npz", lambda path: dict(np.load(path))["embeddings"]),
        (".npy", np.load),
        (".safetensors", lambda path: safetensors.numpy.load_file(path)["embeddings"]),
    ],
)
def test_saved_files_open_in_their_own_libraries(path, tmp_path, suffix, read):
    vectors, out = load_vectors(path, LEXICON), tmp_path / "new" / f"matrix{suffix}"
    vectors.save(str(out))
    assert np.array_equal(read(out), vectors.matrix)
    assert np.array_equal(read_matrix(out), vectors.matrix)


def test_the_thucnews_matrix_reads_as_float32(real_data):
    matrix = read_matrix(real_data / "thucnews/embedding_Tencent.npz")
    assert (matrix.shape, matrix.dtype) == ((4762, 200), np.float32)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones((2, 2)), "b": np.ones((2, 2))}, "'a', 'b'.*embeddings"),
        ({"a": np.ones(4)}, r"shape \(4,\)"),
        ({"a": np.array([[1.0], [1e60]])}, "not finite, in row 1"),
        ({"a": np.array([[print]])}, "Object arrays"),
    ],
)
def test_what_is_not_a_matrix(tmp_path, arrays, message):
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "m.npz")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_pickle_is_refused(tmp_path, suffix):
    (tmp_path / f"m{suffix}").write_bytes(pickle.dumps(np.ones((2, 2))))
    with pytest.raises(InputError, match="cannot be read"):
        read_matrix(tmp_path / f"m{suffix}")


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SUFFIXES), st.integers(0, 280), st.binary(max_size=2))
def test_a_damaged_matrix_gives_a_result_or_a_message(tmp_path, suffix, position, piece):
    out = tmp_path / f"m{suffix}"
    write_matrix(out, np.ones((3, 2), np.float32))
    out.write_bytes(out.read_bytes()[:position] + piece + out.read_bytes()[position + 1 :])
    try:
        assert read_matrix(out).ndim == 2
    except InputError as error:
        assert out.name in str(error)


@pytest.fixture
def dataset(tmp_path):
    return lexpack.build(["the cat", "the \x1b"], tmp_path / "data", tokenizer="word")


def test_the_command_writes_the_matrix_and_reports(cli, dataset, path, tmp_path):
    out = tmp_path / "matrix.npz"
    run = cli("vectors", dataset.path, path, out, "--seed", 3)
    assert run.code == 0
    assert "5 × 2" in run.out and "66.67% by type, 75.00% by token" in run.out
    assert "\x1b" not in run.out
    expected = load_vectors(path, dataset.vocab["tokens"], seed=3).matrix
    assert np.array_equal(read_matrix(out), expected)
    report = json.loads(cli("vectors", dataset.path, path, out, "--json").out)
    assert (report["found"], report["missing"]) == (2, [{"token": "\x1b", "count": 1}])


def test_the_command_names_a_mistake_and_writes_nothing(cli, dataset, path, tmp_path):
    run = cli("vectors", dataset.path, path, tmp_path / "matrix.pt")
    assert run.code == 1 and ".safetensors" in run.err
    run = cli("vectors", dataset.path, path, tmp_path / "matrix.npy", "--namespace", "words")
    assert run.code == 1 and "choose from tokens" in run.err
    assert not list(tmp_path.glob("matrix*"))
