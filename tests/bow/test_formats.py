import gzip
from collections import Counter

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from lexpack import BowCorpus, InputError, Lexicon, Vocabulary, read_bow

WORDS = ["b", "我", "a", "é", "a-word-of-more-than-sixteen-bytes", "7", "unused"]
MM = "%%MatrixMarket matrix coordinate real general\n"
SPELLINGS = st.sampled_from(["0", "1", "-2", ".5", "1e2", "+3", "4."])
EACH_FORMAT = pytest.mark.parametrize("format", ["uci", "low", "mm"])


def corpora(weights):
    documents = st.dictionaries(st.integers(0, len(WORDS) - 2), weights.filter(bool))
    return st.lists(documents.map(lambda document: sorted(document.items())), max_size=12)


def write(path, documents, id2word=WORDS, **options):
    BowCorpus.from_documents(documents, id2word=id2word).write(path, **options)
    return path


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@given(corpora(st.integers(-(2**53) + 1, 2**53 - 1)))
def test_uci_is_what_plain_python_writes(tiny_blocks, tmp_path, documents):
    path = write(tmp_path / "x.uci", documents)
    lines = [f"{n} {id + 1} {w}" for n, pairs in enumerate(documents, 1) for id, w in pairs]
    header = [f"{size:<20}" for size in (len(documents), len(WORDS), len(lines))]
    assert path.read_text().split("\n") == [*header, *lines, ""]
    assert list(read_bow(path)) == documents


@given(corpora(st.integers(1, 5)))
def test_low_is_what_plain_python_writes(tiny_blocks, tmp_path, documents):
    path = write(tmp_path / "x.low", documents, empty_documents="keep")
    lines = [" ".join(WORDS[id] for id, w in pairs for _ in range(w)) for pairs in documents]
    assert path.read_text("utf-8").split("\n") == [str(len(documents)), *lines, ""]
    again = read_bow(path)
    assert (list(again), list(again.id2word.values())) == (documents, WORDS)


@given(corpora(st.floats(allow_nan=False, allow_infinity=False)))
def test_mm_keeps_every_float_and_scipy_reads_it(tiny_blocks, tmp_path, documents):
    path = write(tmp_path / "x.mm", documents)
    again = read_bow(path)
    assert list(again) == documents
    assert np.array_equal(scipy.io.mmread(path, spmatrix=False).toarray(), again.dense())


@given(st.lists(st.text(" \t\rab我\0\x0c\x85\u2028\u3000", max_size=90), max_size=8))
def test_low_is_read_as_plain_python_reads_it(tiny_blocks, file, lines):
    corpus = read_bow(file("x.low", "\n".join([str(len(lines)), *lines, ""])))
    split = [line.replace("\t", " ").replace("\r", " ").split(" ") for line in lines]
    counted = [Counter(filter(None, words)) for words in split]
    words = sorted(set().union(*counted))
    assert list(corpus.id2word.values()) == words
    assert list(corpus) == [[(words.index(w), n) for w, n in each.items()] for each in counted]
    assert corpus.sparse().has_canonical_format


@given(
    st.lists(
        st.tuples(
            st.integers(1, 9),
            st.integers(1, 4),
            SPELLINGS,
        )
    ),
    st.integers(0, 20),
    st.sampled_from([" ", "\t", "  "]),
)
def test_entries_may_repeat_and_come_in_any_order(tiny_blocks, file, entries, ordered, blank):
    entries[:ordered] = sorted(entries[:ordered])
    expected = np.zeros((9, 4))
    for document, word, weight in entries:
        expected[document - 1, word - 1] += float(weight)
    body = "".join(blank.join(map(str, entry)) + "\n" for entry in entries)
    corpus = read_bow(file("x.uci", f"9\n4\n{len(entries)}\n{body}"))
    assert np.array_equal(corpus.dense(), expected)
    assert corpus.sparse().nnz == np.count_nonzero(expected)


@EACH_FORMAT
@pytest.mark.parametrize("ending", ["", ".gz", ".bz2", ".xz"])
def test_empty_documents_are_kept_first_middle_and_last(tmp_path, format, ending):
    documents = [[], [], [(0, 1)], [], [(1, 2), (3, 1)], [], []]
    again = read_bow(
        write(tmp_path / f"x.{format}{ending}", iter(documents), empty_documents="keep")
    )
    assert (list(again), list(again.id2word.values())) == (documents, WORDS)


@pytest.mark.parametrize("format", ["uci", "mm"])
def test_an_empty_document_stops_only_a_gibbslda_file(tmp_path, format):
    documents = [[(0, 1)], [], [(1, 0.4)]]
    with pytest.raises(InputError, match=r"2 of 3 documents, at \[1, 2\].*--empty-documents"):
        write(tmp_path / "x.dat", documents, round_weights=True)
    with pytest.raises(InputError, match="choose from skip, keep"):
        write(tmp_path / "x.dat", documents[:2], empty_documents="drop")
    assert names_in(tmp_path) == []
    assert len(read_bow(write(tmp_path / f"x.{format}", documents, round_weights=True))) == 3


@EACH_FORMAT
@given(corpora(st.sampled_from([0.25, 1.0, 2.0])))
def test_empty_documents_can_be_skipped(tiny_blocks, tmp_path, format, documents):
    corpus = BowCorpus.from_documents(documents, id2word=WORDS)
    corpus.write(tmp_path / "x", format, round_weights=True, empty_documents="skip")
    rounded = [[pair for pair in pairs if pair[1] >= 1] for pairs in documents]
    assert list(read_bow(tmp_path / "x", format=format)) == list(filter(None, rounded))
    empty = [row for row, pairs in enumerate(rounded) if not pairs]
    assert corpus.empty_rows(round_weights=True).tolist() == empty


@EACH_FORMAT
def test_ids_and_width_survive_without_words(tmp_path, format):
    documents = [[(2, 1), (10, 3)]]
    BowCorpus.from_documents(documents, dim=12).write(tmp_path / "x.txt", format)
    again = read_bow(tmp_path / "x.txt", format=format)
    assert (list(again), again.dim) == (documents, 12)


@EACH_FORMAT
@pytest.mark.parametrize(
    "untidy",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.rstrip("\n"),
        lambda text: text + "\n\r\n",
    ],
)
def test_an_untidy_file_reads_as_the_clean_one(tmp_path, format, untidy):
    documents = [[(0, 1)], [], [(1, 2), (6, 1)]]
    path = write(tmp_path / f"x.{format}", documents, empty_documents="keep")
    for each in tmp_path.iterdir():
        each.write_bytes(untidy(each.read_bytes().decode()).encode())
    again = read_bow(path)
    assert (list(again), list(again.id2word.values())) == (documents, WORDS)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_must_be_named(tiny_blocks, file, encoding):
    path = file("x.low", "2\nplain\n我们 的 我们\n".encode(encoding))
    with pytest.raises(InputError, match=r"x\.low, line [13]: .*--encoding"):
        read_bow(path)
    corpus = read_bow(path, encoding=encoding)
    assert [(corpus.id2word[id], count) for id, count in corpus[1]] == [("我们", 2), ("的", 1)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.uci", "2\n3\n5\n1 1 1\n", "line 3: the header gives 5 entries, but the file has 1"),
        ("x.uci", "2\n3\n1\n1 1 1\n2 1 1\n", "line 3: .* 1 entries, but the file has 2"),
        ("x.uci", "2\n3\n2\n1 1 1\n\n2 4 1\n", "line 6: it names word 4, .* gives 3 words"),
        ("x.uci", "2\n3\n1\n7 1 1\n", "line 4: it names document 7, .* gives 2 documents"),
        ("x.uci", "2\n3\n1\n1 0 1\n", "line 4: it names word 0, .* from 1"),
        ("x.uci", "2\n3\n1\n1 1\n", "line 4: expected a document, a word and a weight"),
        ("x.uci", "2\n3\n1\n1 1 1 1\n", "line 4: expected a document"),
        ("x.uci", "2\n3\n1\n1 1.5\n", "line 4: expected a document"),
        ("x.uci", "2\n3\n3\n1 1 .5\n1 2 1x\n1 3 y\n", "line 5: '1 2 1x' does not end in"),
        ("x.uci", "2\n3\n1\n1 1 nan\n", "line 4: .* finite"),
        ("x.uci", "2\n3\n1\n1 1 9007199254740993\n", "line 4: .* below 2"),
        ("x.uci", "2\n3\n", "line 3: expected the number of entries, but the file ends"),
        ("x.uci", "", "line 1: expected the number of documents"),
        ("x.low", "3\na\nb\n", "line 1: the header gives 3 documents, but the file has 2"),
        ("x.low", "1\na\n\nb\n\n", "line 1: the header gives 1 documents, but the file has 3"),
        ("x.low", "a b\nc\n", "line 1: expected the number of documents, but found 'a b'"),
        ("x.mm", f"{MM}% note\n2 3 2\n1 1 1\n", "line 3: .* 2 entries, but the file has 1"),
        ("x.mm", f"{MM}2 3 1\n1 4 1\n", "line 3: it names word 4, .* gives 3 words"),
        ("x.mm", "2 3 0\n", "line 1: expected a line like"),
        ("x.mm", MM.replace("real", "pattern") + "%\n2 2 1\n3 1\n", "Line 4"),
        ("x.uci.gz", "not gzip", "cannot be unpacked"),
        ("x.txt", "1\na\n", "--format"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_cause(file, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_bow(file(name, content))
    assert name in str(refusal.value)


def test_line_numbers_hold_across_chunks(tiny_blocks, file):
    with pytest.raises(InputError, match="line 34: it names word 2"):
        read_bow(file("x.uci", "1\n1\n31\n" + "1 1 1\n" * 30 + "1 2 1\n"))


@pytest.mark.parametrize(
    "matrix",
    [np.array([[1.5, 0], [0, 2], [3, 0]]), np.array([[1, 2], [2, 0]]), np.array([[0, 2], [-2, 0]])],
)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csc_array])
def test_each_kind_of_mm_that_scipy_writes_is_read(tmp_path, matrix, form):
    scipy.io.mmwrite(tmp_path / "x.mtx", form(matrix), comment="a\nb")
    assert np.array_equal(read_bow(tmp_path / "x.mtx").dense(), matrix)


def test_the_uci_repository_pairs_its_own_names(file):
    path = file("docword.toy.txt.gz", gzip.compress(b"1\n2\n1\n1 2 5\n"))
    file("vocab.toy.txt", "a\nb\none too many")
    corpus = read_bow(path)
    assert (list(corpus), corpus.id2word) == ([[(1, 5)]], {0: "a", 1: "b"})
    corpus.write(path.with_name("docword.new.txt.gz"))
    assert path.with_name("vocab.new.txt").read_text() == "a\nb\n"


def test_too_few_words_are_refused(file):
    file("x.uci.vocab", "a\n")
    with pytest.raises(InputError, match=r"x\.uci has 2 words, but .*x\.uci\.vocab has 1"):
        read_bow(file("x.uci", "1\n2\n1\n1 2 5\n"))


def test_given_words_number_a_low_file_and_the_rest_are_reported(file, caplog):
    path = file("x.low", "2\nb c a b\nc\n")
    padded = Lexicon(["<PAD>", "<UNK>", "b", "a"], pad_id=0, unk_id=1)
    for vocab in (
        ["b", "a"],
        {1: "a", 0: "b"},
        {"a": 1, "b": 0},
        Vocabulary({"tokens": padded}),
        file("words.txt", "b\na\n"),
        file("wordmap.txt", "2\na 1\nb 0\n"),
        str(file("renamed.txt", "2\na 1\nb 0\n")),
    ):
        caplog.clear()
        assert list(read_bow(path, vocab=vocab)) == [[(0, 2), (1, 1)], []]
        assert "['c']" in caplog.text
    with pytest.raises(InputError, match="No word"):
        read_bow(path, vocab=["z"])


def test_words_missing_from_the_file_beside_a_low_file_are_added(file):
    file("x.low.vocab", "z\n")
    corpus = read_bow(file("x.low", "1\nb z a\n"))
    assert (corpus[0], corpus.id2word) == ([(2, 1), (0, 1), (1, 1)], {0: "z", 1: "a", 2: "b"})


@pytest.mark.parametrize(
    ("content", "message"),
    [("3\na 0\n", "line 1"), ("2\na 0\nb 0\n", "line 3"), ("1\na 7\n", "line 2"), ("", "line 1")],
)
def test_a_broken_word_map_is_refused(file, content, message):
    with pytest.raises(InputError, match=f"wordmap.txt, {message}"):
        read_bow(file("x.low", "1\na\n"), vocab=file("wordmap.txt", content))


def test_a_word_map_is_written_on_request(tmp_path):
    write(tmp_path / "x.dat", [[(1, 1)]], ["b", "a"], vocab=tmp_path / "wordmap.txt")
    assert (tmp_path / "wordmap.txt").read_text() == "2\nb 0\na 1\n"


def test_a_custom_splitter_gets_text_without_the_line_end(file):
    path = file("x.low", "2\r\nnew york,我,new york\r\n我\r\n")
    corpus = read_bow(path, split=lambda line: line.split(","))
    assert (list(corpus), corpus.id2word) == (
        [[(0, 2), (1, 1)], [(1, 1)]],
        {0: "new york", 1: "我"},
    )
    with pytest.raises(InputError, match="list of tokens"):
        read_bow(path, split=str.lower)


@pytest.mark.parametrize("format", ["uci", "low"])
def test_a_fraction_is_refused_unless_rounded(tmp_path, format):
    documents = [[(0, 2.0)], [(0, 0.4), (1, 1.6)]]
    path = tmp_path / f"x.{format}"
    with pytest.raises(InputError, match=r"Document 1 .* 0\.4 .*--round-weights"):
        write(path, documents)
    assert names_in(tmp_path) == []
    assert list(read_bow(write(path, documents, round_weights=True))) == [[(0, 2)], [(1, 2)]]
    assert list(read_bow(write(path, documents[:1]))) == [[(0, 2)]]


@pytest.mark.parametrize(
    ("format", "weight", "message"),
    [("low", -1, "times"), ("low", 2**52, "64 MB"), ("uci", 1e30, "too large")],
)
def test_an_impossible_count_leaves_the_old_files(tmp_path, format, weight, message):
    path = write(tmp_path / f"x.{format}", [[(0, 1)]], ["old"])
    with pytest.raises(InputError, match=message):
        write(path, [[(0, weight)]], ["new"], round_weights=True)
    assert (list(read_bow(path)), read_bow(path).id2word) == ([[(0, 1)]], {0: "old"})
    assert names_in(tmp_path) == [path.name, f"{path.name}.vocab"]


@pytest.mark.parametrize(
    ("format", "word"),
    [("low", "a b"), ("low", "a\u3000b"), ("low", "a\tb"), ("uci", "a\nb"), ("mm", "a\rb")],
)
def test_white_space_is_refused_unless_replaced(tmp_path, format, word):
    path = tmp_path / f"x.{format}"
    with pytest.raises(InputError, match="--replace-spaces"):
        write(path, [[(0, 1)]], [word])
    assert names_in(tmp_path) == []
    assert read_bow(write(path, [[(0, 1)]], [word], replace_spaces="_")).id2word == {0: "a_b"}


def test_a_space_is_no_fault_where_the_format_holds_it(tmp_path):
    words = ["a", "new york", " "]
    for name, documents in ("x.uci", [[(1, 1), (2, 1)]]), ("x.low", [[(0, 1)]]):
        again = read_bow(write(tmp_path / name, documents, words))
        assert (list(again), list(again.id2word.values())) == (documents, words)


@EACH_FORMAT
@given(st.lists(st.text(" \t\r\n_a\ufeff\x85\u2028", max_size=3), unique=True, max_size=6))
def test_any_words_come_back_or_are_refused_and_never_merge(tmp_path, format, words):
    path, documents = tmp_path / f"x.{format}", [[(id, 1)] for id in range(len(words))]
    try:
        write(path, documents, words)
    except InputError:
        write(path, documents, words, replace_spaces="_")
    else:
        assert list(read_bow(path).id2word.values()) == words
    assert list(read_bow(path)) == documents


def test_old_words_do_not_outlive_their_file(tmp_path):
    write(write(tmp_path / "x.mm", [[(0, 1)]]), [[(0, 1)]], None)
    assert names_in(tmp_path) == ["x.mm"]


def test_kos(real_data):
    corpus = read_bow(real_data / "uci_kos" / "docword.kos.txt")
    matrix = corpus.sparse()
    assert (matrix.shape, matrix.nnz, matrix.sum()) == ((3430, 6906), 353_160, 467_714)
    assert (corpus.id2word[0], corpus.id2word[6905]) == ("aarp", "zones")


def test_gibbslda_documents_and_word_map(real_data):
    folder = real_data / "gibbslda"
    corpus = read_bow(folder / "trndocs.dat", vocab=folder / "wordmap.txt")
    assert corpus.shape == (1000, 11764)
    assert corpus.id2word[400] == "ab"
    assert corpus.id2word.num_pos == len((folder / "trndocs.dat").read_text().split()) - 1
    assert read_bow(folder / "newdocs.dat", vocab=folder / "wordmap.txt").shape == (100, 11764)
