import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lexpack import BowCorpus, ConflictError, DamagedError, InputError, Lexicon

matrices = arrays(
    np.int64,
    st.tuples(st.integers(0, 12), st.integers(0, 6)),
    elements=st.sampled_from([0, 0, 0, 1, 2, 300, -7, 2**40]),
)


def pairs_of(matrix):
    return [[(id, weight) for id, weight in enumerate(row) if weight] for row in matrix.tolist()]


def shard_rows(path):
    shards = sorted(path.glob("*/*.arrow"))
    return [pa.ipc.open_file(shard).read_all().num_rows for shard in shards]


@given(matrices, st.sampled_from([pairs_of, np.array, scipy.sparse.csc_matrix]), st.data())
def test_any_rows_read_as_numpy_reads_them(tiny_blocks, tmp_path, matrix, form, data):
    count, dim = matrix.shape
    corpus = BowCorpus.from_documents(form(matrix), dim=dim)
    if data.draw(st.booleans()):
        layout = {"shard_size": data.draw(st.integers(1, 5)), "dense": data.draw(st.booleans())}
        BowCorpus.create(tmp_path / "m", corpus, overwrite=True, **layout)
        corpus = BowCorpus.load(tmp_path / "m")
    assert corpus.shape == matrix.shape
    assert list(corpus) == pairs_of(matrix)
    assert np.array_equal(corpus.dense(), matrix)
    assert np.array_equal(corpus.sparse().toarray(), matrix)

    positions = st.lists(st.integers(-count, count - 1)) if count else st.just([])
    for rows in (data.draw(st.slices(count + 2)), data.draw(positions), matrix.sum(axis=1) > 1):
        assert corpus[rows] == pairs_of(matrix[rows])
        assert np.array_equal(corpus.dense(rows), matrix[rows])
        assert np.array_equal(corpus.sparse(rows).toarray(), matrix[rows])
    for row in range(-count, count):
        assert corpus[np.int64(row)] == pairs_of(matrix)[row]
        assert np.array_equal(corpus.dense(row), matrix[row])
        assert np.array_equal(corpus.sparse(row).toarray(), matrix[[row]])


@pytest.mark.parametrize("rows", [2, -3, [0, 2], 2**70, np.uint64(2**64 - 1)])
def test_a_row_that_is_not_there_is_an_index_error(rows):
    with pytest.raises(IndexError):
        BowCorpus.from_documents([[(0, 1)], []])[rows]


@pytest.mark.parametrize("rows", [0.5, "0", [[0]], [True], (0, 1), None])
def test_other_selections_are_refused(rows):
    with pytest.raises(TypeError):
        BowCorpus.from_documents([[(0, 1)], []])[rows]


@pytest.mark.parametrize("dense", [False, True])
def test_a_generator_is_read_once_and_whole_with_its_width_inferred(tiny_blocks, tmp_path, dense):
    documents = [[(number, 1)] for number in range(20)]
    corpus = BowCorpus.create(tmp_path / "m", iter(documents), shard_size=8, dense=dense)
    assert list(corpus) == documents
    assert corpus.dim == 20
    assert shard_rows(tmp_path / "m") == [8, 8, 4]


def test_memory_does_not_grow_with_the_corpus(tmp_path, monkeypatch, shrink):
    shrink(matrix_in_memory=2**20)
    monkeypatch.setattr("lexpack.runtime.threads.cores", lambda: 1)
    matrix = np.broadcast_to(np.full(1000, 0.5), (4000, 1000))  # 48 MB as entries.
    tracemalloc.start()
    corpus = BowCorpus.create(tmp_path / "m", matrix, shard_size=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corpus.dense(-1).sum() == 500
    assert peak < 20e6


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    "weights", [[1, 255, 256], [2**24 + 1, 2**53 - 1], [-1, 1], [0.1, 1e-300, 1e300], [2**40, 0.1]]
)
def test_weights_keep_their_exact_values(tiny_blocks, tmp_path, dense, weights):
    documents = [[(0, weight)] for weight in weights for _ in range(4)]
    assert list(BowCorpus.create(tmp_path / "m", documents, dense=dense)) == documents


def test_weights_keep_their_kind_and_counts_do_not_wrap(tmp_path):
    counts = BowCorpus.create(tmp_path / "counts", [[(0, 200)]])
    assert type(counts[0][0][1]) is int
    assert (counts.sparse() * 2).sum() == (counts.dense() * 2).sum() == 400
    floats = np.full((1, 2), 0.1, np.float32)
    assert BowCorpus.create(tmp_path / "floats", floats).dense().tobytes() == floats.tobytes()


def test_ids_are_sorted_repeats_added_and_zeros_dropped():
    corpus = BowCorpus.from_documents([[(3, 200), (1, 0), (0, 2), (3, 200)], {2: 1}])
    assert list(corpus) == [[(0, 2), (3, 400)], [(2, 1)]]


def test_a_given_matrix_is_neither_changed_nor_shared():
    matrix = scipy.sparse.csr_array(([1.0, 2.0], [1, 0], [0, 2]), shape=(1, 2))
    corpus = BowCorpus.from_documents(matrix)
    assert matrix.indices.tolist() == [1, 0]
    matrix.data[:] = 9
    corpus.sparse().data[:] = corpus.sparse(0).data[:] = corpus.dense(0)[:] = 9
    assert corpus[0] == [(0, 2.0), (1, 1.0)]


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ([[], [(5, 1)]], {"dim": 5}, "Document 1 has the id 5, but the width is 5"),
        ([[(2, 1)]], {"id2word": ["a", "b"]}, "id 2, but the width is 2"),
        ([[(-1, 1)]], {}, "id -1"),
        ([[(0.5, 1)]], {}, "id 0.5"),
        ([[(2**40, 1)]], {}, "columns"),
        ([[(0, float("nan"))]], {}, "finite"),
        ([[(0, 2**53 + 1), (1, 0.5)]], {}, "below 2"),
        ([[(0, 2**80)]], {}, "below 2"),
        ([[(0, 2**52), (0, 2**52)]], {}, "add up"),
        ([[(0, 1)], ["ab", "cd"]], {}, "Document 1 holds 'ab'"),
        ([[(0, 1, 2), (3,)]], {}, r"holds \(0, 1, 2\)"),
        ([[(0, None)]], {}, "pair"),
        ([[("word", 1)]], {}, "pair"),
        ([(0, 1)], {}, "pair"),
        ([1, 2], {}, "pair"),
        ("text", {}, "give lists"),
        (np.ones((1, 1), complex), {}, "complex"),
        (np.array([[2**63]], np.uint64), {}, "below 2"),
        ([], {"dim": 2**40}, "columns"),
        ([], {"dim": 3, "id2word": ["a"]}, "1 words"),
        ([], {"id2word": {10**15: "a"}}, "number them from 0"),
        ([], {"id2word": [1]}, "not text"),
        ([], {"id2word": Lexicon(["<PAD>", "a"], pad_id=0)}, "not those of bow"),
        ([], {"shard_size": 0}, "shard_size"),
        ([[]] * 64, {"dim": 2**27, "dense": True}, "shard.size"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(tmp_path, documents, options, message):
    with pytest.raises(InputError, match=message):
        BowCorpus.create(tmp_path / "m", documents, **options)
    assert not (tmp_path / "m").exists()


def test_words_are_stored_and_the_folder_can_move(tmp_path):
    BowCorpus.create(tmp_path / "m", [[(2, 1)]], id2word={0: "a b", 2: "我\n"})
    corpus = BowCorpus.load((tmp_path / "m").rename(tmp_path / "moved"))
    assert corpus.id2word == {0: "a b", 1: "---", 2: "我\n"}
    assert corpus.id2word.token2id["我\n"] == corpus.lexicon["我\n"] == 2


def test_without_words_ids_name_themselves():
    assert BowCorpus.from_documents([[(1, 1)]]).id2word == {0: "0", 1: "1"}


def test_repeated_words_stay_apart(caplog):
    corpus = BowCorpus.from_documents([], id2word=["a", "a", "a#1"])
    assert list(corpus.id2word.values()) == ["a", "a#1#1", "a#1"]
    assert "a#1#1" in caplog.text


def test_replacing_needs_overwrite_and_leaves_no_old_shard(tmp_path):
    old = BowCorpus.create(tmp_path / "m", np.eye(6), shard_size=2)
    with pytest.raises(ConflictError, match="overwrite"):
        BowCorpus.create(tmp_path / "m", np.eye(2))
    BowCorpus.create(tmp_path / "m", np.eye(2), overwrite=True)
    assert shard_rows(tmp_path / "m") == [2]
    assert np.array_equal(old.dense(), np.eye(6))


def test_a_generator_that_fails_leaves_the_old_version(tmp_path):
    def documents():
        yield [(0, 1)]
        raise KeyboardInterrupt

    BowCorpus.create(tmp_path / "m", np.eye(2))
    with pytest.raises(KeyboardInterrupt):
        BowCorpus.create(tmp_path / "m", documents(), overwrite=True)
    assert np.array_equal(BowCorpus.load(tmp_path / "m").dense(), np.eye(2))


@pytest.mark.parametrize("dense", [False, True])
def test_reshard_keeps_rows_words_and_layout(tmp_path, documents, dictionary, dense):
    path = tmp_path / "m"
    corpus = BowCorpus.create(path, documents, id2word=dictionary, shard_size=2, dense=dense)
    reader = BowCorpus.load(path)
    corpus.reshard(4)
    assert shard_rows(path) == [4, 4, 1]
    assert ("ids" in pa.ipc.open_file(next(path.glob("*/*.arrow"))).schema.names) != dense
    for each in (corpus, reader, BowCorpus.load(path)):
        assert list(each) == documents
        assert each.id2word == dict(dictionary)


def test_reshard_does_not_bring_back_what_was_replaced(tmp_path):
    old = BowCorpus.create(tmp_path / "m", np.eye(2))
    BowCorpus.create(tmp_path / "m", np.eye(3), overwrite=True)
    old.reshard(1)
    assert len(BowCorpus.load(tmp_path / "m")) == 3


def test_only_a_stored_corpus_reshards():
    with pytest.raises(InputError, match="create"):
        BowCorpus.from_documents([]).reshard(2)


def test_a_stored_corpus_pickles_as_its_path(tmp_path):
    corpus = BowCorpus.create(tmp_path / "m", np.eye(500))
    pickled = pickle.dumps(corpus)
    assert len(pickled) < 1000
    assert pickle.loads(pickled)[499] == [(499, 1.0)]
    BowCorpus.create(tmp_path / "m", np.eye(2), overwrite=True)
    with pytest.raises(InputError, match="changed"):
        pickle.loads(pickled)


def test_any_other_pickles_whole(tiny_blocks, documents, dictionary):
    corpus = pickle.loads(pickle.dumps(BowCorpus.from_documents(documents, id2word=dictionary)))
    assert (list(corpus), corpus.id2word) == (documents, dict(dictionary))


@pytest.mark.parametrize("dense", [False, True])
def test_a_flipped_bit_is_never_copied_and_never_crashes(tmp_path, documents, dense):
    BowCorpus.create(tmp_path / "m", documents[:3], dense=dense)
    [shard] = (tmp_path / "m").glob("*/*.arrow")
    whole = shard.read_bytes()
    for place in range(len(whole)):
        shard.unlink()
        shard.write_bytes(whole[:place] + bytes([whole[place] ^ 0x40]) + whole[place + 1 :])
        corpus = BowCorpus.load(tmp_path / "m")
        try:
            assert corpus.dense().shape == corpus.sparse().toarray().shape == (3, 9)
        except DamagedError as error:
            assert shard.name in str(error)
    for copy in (
        lambda: corpus.reshard(2),
        lambda: corpus.write(tmp_path / "x.uci"),
        lambda: BowCorpus.create(tmp_path / "copy", corpus),
    ):
        with pytest.raises(DamagedError, match="checksum"):
            copy()
