import numpy as np
import pytest

pytest.importorskip("gensim")
from gensim.corpora import LowCorpus, MmCorpus, UciCorpus
from gensim.models import CoherenceModel, HdpModel, LdaModel, LsiModel, TfidfModel
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from lexpack import BowCorpus, InputError, read_bow

PEERS = {"uci": UciCorpus, "low": LowCorpus, "mm": MmCorpus}


@pytest.fixture
def corpus(tmp_path, documents, dictionary):
    return BowCorpus.create(tmp_path / "m", documents, id2word=dictionary, shard_size=4)


@pytest.mark.parametrize("format", ["uci", "low"])
def test_files_equal_gensims_byte_for_byte(tmp_path, corpus, documents, dictionary, format):
    PEERS[format].serialize(str(tmp_path / "theirs"), documents, id2word=dictionary)
    corpus.write(tmp_path / "ours", format)
    for ending in ["", ".vocab"] if format == "uci" else [""]:
        ours, theirs = (tmp_path / f"{name}{ending}" for name in ("ours", "theirs"))
        assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize(
    "name", ["x.uci", "x.uci.gz", "docword.x.txt", "x.low", "x.low.bz2", "x.mm", "x.mm.gz"]
)
def test_gensim_opens_what_we_write(tmp_path, documents, dictionary, name):
    documents = [[], *documents, [], [(0, 0.125 if "mm" in name else 3)], []]
    BowCorpus.from_documents(documents, id2word=dictionary).write(
        tmp_path / name, empty_documents="keep"
    )
    peer = PEERS.get(name.split(".")[1], UciCorpus)
    theirs = peer(str(tmp_path / name), **({"id2word": dictionary} if peer is LowCorpus else {}))
    assert (list(theirs), len(theirs)) == (documents, len(documents))


@pytest.mark.parametrize("format", PEERS)
def test_we_open_what_gensim_writes(tmp_path, documents, dictionary, format):
    path = tmp_path / f"x.{format}"
    PEERS[format].serialize(str(path), [[], *documents[:5], []], id2word=dictionary)
    theirs, ours = PEERS[format](str(path)), read_bow(path)
    assert list(ours) == list(theirs)
    if format != "mm":
        assert ours.id2word == (theirs.id2word if format == "low" else dict(dictionary))


def test_gensims_index_of_a_replaced_file_is_removed(tmp_path, corpus, documents):
    path = str(tmp_path / "x.mm")
    MmCorpus.serialize(path, documents[:2])
    corpus.write(path)
    assert (MmCorpus(path).index, len(MmCorpus(path))) == (None, 9)


def test_a_gensim_corpus_brings_its_words(tmp_path, documents, dictionary):
    UciCorpus.serialize(str(tmp_path / "x.uci"), documents, id2word=dictionary)
    corpus = BowCorpus.from_documents(UciCorpus(str(tmp_path / "x.uci")))
    assert (list(corpus), corpus.id2word) == (documents, dict(dictionary))


def test_gensims_own_test_files(real_data):
    folder = real_data / "gensim" / "corpora"
    for format, peer in PEERS.items():
        path = folder / f"testcorpus.{format}"
        assert list(read_bow(path)) == list(peer(str(path)))
    with pytest.raises(InputError, match="28 entries, but the file has 22"):
        read_bow(folder / "test_mmcorpus_no_index.mm.gz")


def test_a_saved_dictionary_gives_the_words(tmp_path, documents, dictionary):
    dictionary.save_as_text(str(tmp_path / "words.txt"))
    MmCorpus.serialize(str(tmp_path / "x.mm"), documents)
    assert read_bow(tmp_path / "x.mm", vocab=tmp_path / "words.txt").id2word == dict(dictionary)


def test_lda_trains_as_on_a_list_and_saves_without_the_corpus(
    tmp_path, corpus, documents, dictionary
):
    ours = LdaModel(corpus, id2word=corpus.id2word, num_topics=2, random_state=0)
    theirs = LdaModel(documents, id2word=dictionary, num_topics=2, random_state=0)
    assert len(list(ours[corpus])) == 9
    ours.save(str(tmp_path / "lda"))
    BowCorpus.create(corpus.path, [], overwrite=True)
    assert LdaModel.load(str(tmp_path / "lda")).show_topics() == theirs.show_topics()


def test_tfidf_trains_on_the_corpus_or_on_its_words(corpus, documents):
    expected = list(TfidfModel(documents)[documents])
    for model in TfidfModel(corpus, id2word=corpus.id2word), TfidfModel(dictionary=corpus.id2word):
        assert list(model[corpus]) == expected
        assert list(BowCorpus.from_documents(model[corpus])) == expected


def test_the_statistics_are_a_dictionarys(corpus, dictionary):
    for name in ("token2id", "dfs", "cfs", "num_docs", "num_nnz", "num_pos"):
        assert getattr(corpus.id2word, name) == getattr(dictionary, name)


@pytest.mark.parametrize("measure", ["u_mass", "c_v"])
def test_coherence(corpus, documents, dictionary, texts, measure):
    options = {"topics": [["graph", "trees", "minors"]], "texts": texts, "processes": 1}
    ours, theirs = (
        CoherenceModel(corpus=rows, dictionary=words, coherence=measure, **options).get_coherence()
        for rows, words in ((corpus, corpus.id2word), (documents, dictionary))
    )
    assert ours == pytest.approx(theirs)


def test_hdp_and_lsi_train(corpus):
    assert HdpModel(corpus, corpus.id2word, T=5, K=2).get_topics().shape == (5, 12)
    assert LsiModel(corpus, id2word=corpus.id2word, num_topics=2).get_topics().shape == (2, 12)


def test_scikit_learn_takes_the_matrix(corpus, texts):
    counted = CountVectorizer(analyzer=list, vocabulary=corpus.id2word.token2id).transform(texts)
    assert np.array_equal(corpus.sparse().toarray(), counted.toarray())
    labels = [0] * 5 + [1] * 4
    model = LinearSVC().fit(corpus.sparse(), labels)
    assert model.predict(corpus.sparse()).tolist() == labels
    assert model.predict(corpus.sparse(-1)).tolist() == [1]
