"""A dataset in the place of gensim's `Dictionary` and of its lists of tokens."""

import pickle

import numpy as np
import pytest

pytest.importorskip("gensim")
from gensim.corpora import Dictionary, MmCorpus
from gensim.models import CoherenceModel, LdaModel, TfidfModel, Word2Vec
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import BowCorpus, InputError, Vocabulary, read_bow

NEW = ["graph", "user", "zebra", "graph", "apple"]


@pytest.fixture
def corpus(texts):
    return lexpack.build(texts)["train"].bow()


def alike(words, texts):
    """Return gensim's own dictionary of some texts, with our ids."""
    dictionary = Dictionary()
    dictionary.token2id = dict(words.token2id)
    dictionary.add_documents(texts)
    return dictionary


def statistics(words):
    return [getattr(words, name) for name in ("dfs", "cfs", "num_docs", "num_nnz", "num_pos")]


def test_documents_are_counted_as_a_dictionary_counts_them(corpus, texts):
    ours, theirs = corpus.id2word, alike(corpus.id2word, texts)
    for tokens in (NEW, [], [b"graph", "graph"], *texts):
        assert ours.doc2bow(iter(tokens)) == theirs.doc2bow(tokens)
        assert ours.doc2bow(tokens, False, True) == theirs.doc2bow(tokens, False, True)
        assert ours.doc2idx(tokens) == theirs.doc2idx(tokens)
    with pytest.raises(InputError, match="list of tokens"):
        ours.doc2bow("graph")
    with pytest.raises(InputError, match="extend=True"):
        ours.doc2bow(NEW, allow_update=True)


def test_a_saved_topic_model_answers_for_words_and_new_documents(corpus, texts, tmp_path):
    ours, theirs = (
        LdaModel(corpus, id2word=words, num_topics=2, random_state=0)
        for words in (corpus.id2word, alike(corpus.id2word, texts))
    )
    ours.save(str(tmp_path / "lda"))
    ours = LdaModel.load(str(tmp_path / "lda"))
    assert ours.get_term_topics("graph") == theirs.get_term_topics("graph") != []
    assert ours[ours.id2word.doc2bow(NEW)] == theirs[theirs.id2word.doc2bow(NEW)]


@pytest.mark.parametrize(
    ("measure", "processes"), [("u_mass", 1), ("c_v", 1), ("c_v", 2), ("c_npmi", 1)]
)
def test_coherence_from_token_lists(corpus, texts, measure, processes):
    model = LdaModel(corpus, id2word=corpus.id2word, num_topics=2, random_state=0)
    # With a window this small, the order of the words counts.
    options = {"coherence": measure, "window_size": 2, "topn": 5, "processes": processes}
    ours = CoherenceModel(model, texts=corpus.token_lists(), **options)
    theirs = CoherenceModel(model, texts=texts, dictionary=alike(corpus.id2word, texts), **options)
    assert ours.get_coherence_per_topic() == pytest.approx(theirs.get_coherence_per_topic())


def test_word2vec_learns_the_same_vectors_as_from_the_texts(corpus, texts):
    ours, theirs = (
        Word2Vec(each, vector_size=8, window=1, min_count=1, sample=0, workers=1, seed=0).wv
        for each in (corpus.token_lists(), texts)
    )
    assert ours.index_to_key == theirs.index_to_key
    assert np.array_equal(ours.vectors, theirs.vectors)


@given(st.lists(st.lists(st.sampled_from([*"abc我", "stop"]), max_size=9), max_size=8))
def test_token_lists_keep_the_order_of_the_known_words(tiny_blocks, rows):
    texts = ["a b c 我", *map(" ".join, rows)]
    fields = {"text": lexpack.Text(start="<s>", end="</s>")}
    data = lexpack.build(texts, fields=fields, stop_words=["stop"])
    expected = [[word for word in text.split() if word != "stop"] for text in texts]
    for corpus in (data["train"].bow(), pickle.loads(pickle.dumps(data.bow(texts)))):
        lists = corpus.token_lists()
        assert (list(lists), list(lists), len(lists)) == (expected, expected, len(expected))


def test_bags_without_an_order_repeat_their_words_on_every_loop():
    corpus = BowCorpus.from_documents([[(1, 1.8), (0, 1)], []], id2word=["a", "b"])
    with pytest.raises(InputError, match="--round-weights"):
        corpus.token_lists()
    lists = corpus.token_lists(round_weights=True)
    assert list(lists) == list(lists) == [["a", "b", "b"], []]
    assert list(lexpack.build(lists)["train"].bow().token_lists()) == list(lists)


@pytest.mark.parametrize("options", [{}, {"min_docs": 1}])
@pytest.mark.parametrize("stored", [False, True])
def test_extending_adds_documents_as_gensim_does(texts, tmp_path, stored, options):
    data = lexpack.build(texts[:3], tmp_path / "0" if stored else None, **options)
    for start in (3, 6):
        out, earlier = (tmp_path / str(start), data.path) if stored else (None, data.vocab)
        source = {"train": texts[start : start + 3], "test": [NEW]}
        data = lexpack.build(source, out, vocab=earlier, extend=True)
    data = lexpack.load(data.path) if stored else data
    corpus = data["train"].bow()
    theirs = alike(corpus.id2word, texts)
    for ours in (corpus, BowCorpus.create(tmp_path / "matrix", corpus)):
        assert statistics(ours.id2word) == statistics(theirs)
    weighted = [list(TfidfModel(dictionary=each)[corpus]) for each in (corpus.id2word, theirs)]
    assert weighted[0] == weighted[1]
    assert data["test"].bow().id2word.num_docs == data.bow([NEW]).id2word.num_docs == 1


def test_a_datasets_vocabulary_brings_its_document_counts_to_any_extension(texts):
    first, second = lexpack.build(texts[:4]).vocab, lexpack.build(texts[4:]).vocab
    theirs = Dictionary(texts)
    for vocab in (first.extended(second), Vocabulary.from_tokens(texts[4:], base=first)):
        words = vocab["tokens"]
        assert {theirs.token2id[w]: words.document_counts[words[w]] for w in theirs.values()} == (
            theirs.dfs
        )
        assert words.documents == len(texts)


def test_earlier_documents_that_were_never_counted_are_not_passed_over(texts, caplog):
    data = lexpack.build(texts[4:], vocab=lexpack.build_vocab(texts[:4]), extend=True)
    assert data["train"].bow().id2word.num_docs == 5
    assert "describes only these rows" in caplog.text


def test_an_extension_that_was_stored_without_document_counts_is_no_conflict(texts, tmp_path):
    def extend(**options):
        base = lexpack.build_vocab(texts[:4], **options)
        return lexpack.build(texts[4:], tmp_path, vocab=base, extend=True)

    assert extend()["train"].identity == extend(min_docs=1)["train"].identity


@pytest.mark.parametrize("way", ["vocab", "folder", "id2word", "command"])
@pytest.mark.parametrize(
    "options", [{}, {"specials": "last"}, {"fields": {"text": lexpack.Text(start="<s>")}}]
)
def test_a_dictionary_and_a_corpus_are_exported_together(cli, tmp_path, texts, way, options):
    texts.append(["<unk>", "graph"])  # An ordinary word, as in the Penn Treebank.
    source = {"train": texts, "test": [NEW]}
    data = lexpack.build(source, tmp_path / "data", **options)
    words, rows = tmp_path / "words.txt", tmp_path / "corpus.mm"
    if way == "command":
        assert cli("vocab", data.path, words, "--to", "gensim").code == 0
        assert cli("convert", data.path, rows).code == 0
    else:
        data["train"].bow().write(rows)
    if way == "id2word":
        data["train"].bow().id2word.save_as_text(words)
    elif way != "command":
        (data.vocab if way == "vocab" else Vocabulary.load(data.path)).save(words, "gensim")

    dictionary, corpus = Dictionary.load_from_text(str(words)), MmCorpus(str(rows))
    assert list(corpus) == [dictionary.doc2bow(text) for text in texts]
    assert (len(dictionary), dictionary.num_docs) == (corpus.num_terms, len(texts))
    assert list(TfidfModel(dictionary=dictionary)[corpus]) == list(TfidfModel(corpus)[corpus])
    for vocab in (words, data.path):
        assert read_bow(rows, vocab=vocab).id2word == dict(dictionary)


def test_document_counts_from_rows_equal_those_of_a_build():
    rows = [{"a": "x y x", "b": "y z"}, {"a": "w", "b": "x x"}]
    fields = {"a": lexpack.Text("a", start="<s>"), "b": lexpack.Text("b")}
    options = {"fields": fields, "count_splits": ["train", "dev"], "max_size": 3}
    source = {"train": rows, "dev": rows[:1], "test": rows}
    late = lexpack.build(source, **options).vocab["tokens"].with_document_counts()
    early = lexpack.build(source, min_docs=1, **options).vocab["tokens"]
    assert late.document_counts.tolist() == early.document_counts.tolist()
    assert late.documents == early.documents
