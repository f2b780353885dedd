import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lexpack
from lexpack import InputError, Lexicon, Vocabulary
from lexpack.vocab.rules import rules_for
from lexpack.vocab.selection import Counts, select

SPECIALS = ["<PAD>", "<UNK>"]
words = st.sampled_from([*SPECIALS, *"abcdefg", "", "<PAD", "词" * 11, "x" * 16, "y" * 17])
word_lists = st.lists(words, max_size=5)
counters = st.dictionaries(words, st.sampled_from([0, 1, 1, 2, 3, 1022, 1023, 1024, 2**40]))
option_sets = st.fixed_dictionaries(
    {},
    optional={
        "max_size": st.integers(1, 6),
        "min_count": st.integers(1, 4),
        "specials": st.sampled_from(["first", "last"]),
        "add_tokens": word_lists,
        "stop_words": word_lists,
        "keep_tokens": word_lists,
        "pretrained_words": word_lists,
        "pretrained_mode": st.sampled_from(["rescue", "restrict"]),
        "add_pretrained": st.integers(-1, 3),
    },
)


def model(counter, options):
    """The ordinary tokens that the options choose, in plain Python."""
    get, pretrained_words = options.get, options.get("pretrained_words")
    ranked = [word for word, count in Counter(counter).most_common() if count]
    ranked = [word for word in ranked if word not in SPECIALS]
    kept = [word for word in ranked if word in get("keep_tokens", ())]

    def passes(word):
        is_frequent = counter[word] >= get("min_count", 1)
        if pretrained_words is None:
            return is_frequent
        if get("pretrained_mode") == "restrict":
            return is_frequent and word in pretrained_words
        return is_frequent or word in pretrained_words

    others = [w for w in ranked if passes(w) and w not in kept and w not in get("stop_words", ())]
    chosen = kept + others[: max(get("max_size", 99) - len(kept), 0)]
    leading = list(dict.fromkeys(pretrained_words or ()))[: get("add_pretrained", 0) % 100]
    added = [*get("add_tokens", ()), *(w for w in leading if w not in get("stop_words", ()))]
    tokens = [word for word in ranked if word in chosen] + added
    return [word for word in dict.fromkeys(tokens) if word not in SPECIALS]


def selected(counter, options, base=None):
    sliced = pa.array(["before", *counter], pa.large_string())[1:]
    counts = Counts(sliced, np.array(list(counter.values()), np.int64))
    return select(counts, rules_for("tokens", options), base)


def counts_in(counter, lexicon):
    return [0 if word in SPECIALS else counter.get(word, 0) for word in lexicon]


@settings(max_examples=300)
@given(counters, option_sets)
def test_agrees_with_a_plain_model(counter, options):
    lexicon, ids = selected(counter, options)
    tokens = model(counter, options)
    is_last = options.get("specials") == "last"
    assert lexicon.tokens == ([*tokens, "<UNK>", "<PAD>"] if is_last else [*SPECIALS, *tokens])
    assert lexicon.decode([lexicon.pad_id, lexicon.unk_id]) == SPECIALS
    assert ids.dtype == np.uint32
    assert ids.tolist() == lexicon.encode(counter)
    assert lexicon.counts.tolist() == counts_in(counter, lexicon)


@given(counters, option_sets, counters, option_sets)
def test_extending_appends_what_the_new_counts_choose(old, old_options, new, options):
    base, _ = selected(old, old_options)
    lexicon, ids = selected(new, options, base)
    assert lexicon.tokens == list(dict.fromkeys([*base, *model(new, options)]))
    assert (lexicon.pad_id, lexicon.unk_id) == (base.pad_id, base.unk_id)
    assert ids.tolist() == lexicon.encode(new)
    totals = Counter(dict(zip(base, base.counts, strict=True))) + Counter(new)
    assert lexicon.counts.tolist() == counts_in(totals, lexicon)


@given(
    st.lists(st.lists(st.sampled_from("abcdefgh"), max_size=6), min_size=1, max_size=12),
    st.integers(1, 4),
    st.sampled_from([0.3, 0.5, 0.7, 1.0]),
    st.sampled_from([None, 2, 3, 5]),
    st.lists(st.sampled_from("abz"), max_size=2),
)
def test_document_filters_agree_with_gensim(gensim, documents, least, share, size, keep):
    documents = [sorted(each) for each in documents]  # So that both break ties alike.
    dictionary = gensim.corpora.Dictionary(documents)
    holders = {word: dictionary.dfs[id_] for word, id_ in dictionary.token2id.items()}
    if keep and len(documents) in holders.values():
        keep = []  # gensim lets a word that is in every document push out a kept one.
    dictionary.filter_extremes(least, share, size, keep or None)
    lexicon = Vocabulary.from_tokens(
        iter(documents),
        min_docs=least,
        max_doc_fraction=share,
        max_size=size,
        keep_tokens=keep,
        rank_by="documents",
    )["tokens"]
    assert set(lexicon.tokens[2:]) == set(dictionary.token2id)
    assert lexicon.document_counts[2:].tolist() == [holders[word] for word in lexicon.tokens[2:]]
    assert lexicon.documents == len(documents)


def test_counts_long_streams_of_tokens():
    documents = [[str(n % 7), str(n % 11), str(n % 7)] for n in range(50_000)]
    lexicon = Vocabulary.from_tokens(map(iter, documents))["tokens"]
    totals = Counter(word for each in documents for word in each)
    holders = Counter(word for each in documents for word in set(each))
    assert list(zip(lexicon, lexicon.counts, strict=True))[2:] == totals.most_common()
    assert lexicon.document_counts[2:].tolist() == [holders[word] for word in lexicon.tokens[2:]]


def test_ids_pass_sixteen_bits():
    lexicon, ids = selected({str(n): 1 + n % 2 for n in range(70_000)}, {})
    assert lexicon.decode(ids) == [str(n) for n in range(70_000)]


COUNTS = {
    "tokens": {"a": 1, "the": 9, "cat": 3},
    "title": {"x": 2, "y": 1},
    "token_characters": {"a": 4, "t": 12},
    "labels": {"no": 1, "yes": 5},
    "pos_tags": {"<UNK>": 1, "DET": 0},
}


def tokens_of(vocab):
    return {name: [t for t in lexicon if t not in SPECIALS] for name, lexicon in vocab.items()}


def test_tags_and_labels_are_unpadded_and_never_cut():
    vocab = Vocabulary.from_counts(COUNTS, max_size=1, min_count=2, add_tokens=["[MASK]"])
    assert vocab["tokens"].tokens == [*SPECIALS, "the", "[MASK]"]
    assert vocab["labels"].tokens == ["yes", "no"]
    assert vocab["pos_tags"].tokens == ["<UNK>", "DET"]
    assert (vocab["labels"].pad_id, vocab["pos_tags"].unk_id) == (None, None)


def test_options_go_by_namespace():
    vocab = Vocabulary.from_counts(
        COUNTS,
        min_count={"tokens": 2},
        max_size={"title": 1, "tokens": None},
        add_tokens={"labels": ["maybe", "no"], "extra": ["z"]},
        unk_token={"title": "?"},
    )
    assert tokens_of(vocab) == {
        "tokens": ["the", "cat"],
        "title": ["?", "x"],
        "token_characters": ["t", "a"],
        "labels": ["yes", "no", "maybe"],
        "pos_tags": ["DET"],
        "extra": ["z"],
    }


def test_options_about_words_leave_characters_alone():
    vocab = tokens_of(Vocabulary.from_counts(COUNTS, stop_words=["a"], add_tokens=["[MASK]"]))
    assert (vocab["tokens"], vocab["token_characters"]) == (["the", "cat", "[MASK]"], ["t", "a"])


def test_patterns_say_which_namespaces_are_unpadded():
    vocab = Vocabulary.from_counts(COUNTS, unpadded=["title", "*ters"])
    assert [name for name in vocab if vocab[name].pad_id is None] == ["title", "token_characters"]
    extended = Vocabulary.from_counts({"title": {"z": 1}}, base=vocab)
    assert extended["title"].tokens == ["x", "y", "z"]
    assert extended["tokens"] is vocab["tokens"]
    with pytest.raises(InputError, match="cannot be extended"):
        Vocabulary.from_counts({"title": {"z": 1}}, base=vocab, unpadded=[])


def test_a_word_list_can_be_a_file_as_people_type_it(tmp_path):
    path = tmp_path / "stop.txt"
    path.write_bytes("\ufeffthe \r\n\r\n a".encode())
    for given_as in (path, str(path)):
        assert tokens_of(Vocabulary.from_counts(COUNTS, stop_words=given_as))["tokens"] == ["cat"]


def test_a_set_is_added_in_a_fixed_order_and_a_list_is_left_as_given():
    additions = {"tokens": ["b"], "title": set("qponm")}
    vocab = Vocabulary.from_counts(
        {}, add_tokens=additions, pretrained_words=["v"], add_pretrained=1
    )
    assert tokens_of(vocab) == {"tokens": ["b", "v"], "title": list("mnopqv")}
    assert additions["tokens"] == ["b"]


def test_adding_by_hand_makes_no_other_namespace():
    base = Vocabulary({"labels": Lexicon(["no"])})
    added = Vocabulary.from_counts({}, base=base, add_tokens={"labels": ["yes"]})
    assert added == {"labels": {"no": 0, "yes": 1}}
    assert Vocabulary.from_counts({}, add_tokens=["a"])["tokens"].tokens == [*SPECIALS, "a"]


def test_extends_from_another_vocabulary():
    first = Vocabulary.from_counts({"tokens": {"a": 2}, "labels": {"no": 1}}, specials="last")
    words = ["[PAD]", "z", "[UNK]", "a", "<PAD>", "b"]
    other = Lexicon(words, counts=[0, 1, 0, 3, 4, 9], pad_id=0, unk_id=2)
    both = first.extended(Vocabulary({"tokens": other, "tags": Lexicon(["O"])}))
    assert list(both) == ["tokens", "labels", "tags"]
    assert both["tokens"].tokens == ["a", "<UNK>", "<PAD>", "z", "b"]
    assert both["tokens"].counts.tolist() == [5, 0, 0, 1, 9]
    assert len(first["tokens"]) == 3
    with pytest.raises(InputError, match="cannot be extended"):
        first.extended(Vocabulary({"labels": other}))


def test_a_resumed_run_keeps_its_first_vocabulary(tmp_path):
    path = tmp_path / "run" / "vocab.json"
    first = Vocabulary.resume(path, lambda: Vocabulary.from_counts(COUNTS))
    assert Vocabulary.resume(path, pytest.fail) == first == Vocabulary.from_counts(COUNTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_vocab_size": 5}, "no option 'max_vocab_size'.*max_size"),
        ({"max_size": 0}, "1 or more"),
        ({"min_count": "2"}, "whole number"),
        ({"min_count": {"token": 2}}, "namespace 'token'"),
        ({"max_size": {"labels": 1}}, "keeps everything"),
        ({"specials": "middle"}, "first, last"),
        ({"max_doc_fraction": 50}, "at most 1"),
        ({"max_doc_fraction": float("nan")}, "at most 1"),
        ({"min_docs": 2}, "need the documents"),
        ({"stop_words": "english"}, "give a list"),
        ({"stop_words": "the, a, " * 100}, "give a list"),
        ({"stop_words": iter(["a"])}, "give a list"),
        ({"add_tokens": [1]}, "must be a string"),
        ({"pretrained_words": "glove.txt"}, "vector_words"),
        ({"add_pretrained": 5}, "needs --pretrained-words"),
        (
            {"pretrained_mode": {"tokens": "restrict"}, "pretrained_words": {"title": []}},
            "needs --pre",
        ),
        ({"unpadded": "*tags"}, "give a list"),
        ({"pad_token": "<UNK>"}, "both"),
    ],
)
def test_refuses_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        Vocabulary.from_counts(COUNTS, **options)


@pytest.mark.parametrize("counts", [{"a": -1}, {"a": 0.5}, {"a": 2**70}, {1: 1}, ["a"]])
def test_refuses_bad_counts(counts):
    with pytest.raises(InputError):
        Vocabulary.from_counts(counts)


@pytest.mark.parametrize("documents", ["a text", ["a text"], [[1]], [None], [[["a"]]]])
def test_refuses_what_is_not_lists_of_tokens(documents):
    with pytest.raises(InputError):
        Vocabulary.from_tokens(documents)


def test_settings_change_with_any_word():
    many = [str(n) for n in range(50)]
    same, shuffled, other = (
        lexpack.build(["a"], stop_words=each).settings for each in (many, many[::-1], many[1:])
    )
    assert same == shuffled != other


def test_default_rules_load_neither_pandas_nor_arrow_compute():
    program = (
        "import lexpack, sys; lexpack.Vocabulary.from_counts({'a': 1}, max_size=5);"
        "assert not {'pandas', 'pyarrow.compute'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
