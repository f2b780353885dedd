import contextlib
import gzip
import json
import pickle
import shutil
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lexpack
from lexpack import DamagedError, InputError, Lexicon, LexpackError, Vocabulary

FORMATS = ["lexpack", "allennlp", "lines", "pickle", "gensim"]
AWKWARD = [" ", "", "a\nb", "\n", "a\r", "\ra", "\r\n", "a\tb", "\x85", "\u2028", "\0", "\ufeff"]
AWKWARD += ["@@NEWLINE@@", "@@NEWLINE\n", "@@UNKNOWN@@", "@@PADDING@@", "😀"]
REFUSED = {
    "allennlp": {"a\r", "@@NEWLINE@@", "@@NEWLINE\n", "@@UNKNOWN@@", "@@PADDING@@"},
    "lines": {"a\nb", "\n", "a\r", "\r\n", "@@NEWLINE\n"},
    "gensim": {"a\nb", "\n", "\r\n", "a\tb", "@@NEWLINE\n"},
}
DOCUMENTS = [["human", "computer", "human"], ["系统", "computer"], []]


def padded(*tokens):
    return Vocabulary({"tokens": Lexicon(["<PAD>", "<UNK>", *tokens], pad_id=0, unk_id=1)})


def facts(vocab):
    return {name: (each.tokens, each.pad_id, each.unk_id) for name, each in vocab.items()}


def statistics(lexicon):
    held = lexicon.document_counts
    return lexicon.counts.tolist(), None if held is None else held.tolist(), lexicon.documents


def loaded(path, content, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Vocabulary.load(path, **options)["tokens"]


@pytest.mark.parametrize("format", FORMATS)
def test_an_awkward_token_keeps_its_id_or_is_named(tmp_path, format):
    for number, token in enumerate(AWKWARD):
        vocab, path = padded(token, "last"), tmp_path / str(number)
        if token in REFUSED.get(format, ()):
            with pytest.raises(InputError) as refusal:
                vocab.save(path, format)
            assert repr(token) in str(refusal.value)
            assert not path.exists()
        else:
            vocab.save(path, format)
            if format == "gensim":
                assert Vocabulary.load(path)["tokens"].tokens == [token, "last"]
            else:
                assert facts(Vocabulary.load(path)) == facts(vocab)


@given(
    st.lists(st.text() | st.sampled_from([*AWKWARD, "7", "1\ta\t1"]), unique=True, min_size=1),
    st.sampled_from(FORMATS),
)
def test_whatever_is_written_is_read_back(tmp_path_factory, tokens, format):
    path = tmp_path_factory.mktemp("each") / "vocab"
    try:
        Vocabulary({"labels": Lexicon(tokens)}).save(path, format)
    except InputError:
        assert format in REFUSED
    else:
        assert Vocabulary.load(path, format=format, namespace="labels")["labels"].tokens == tokens


@pytest.mark.parametrize("name", ["vocab.json", "vocab", "vocab.json.gz"])
def test_json_holds_everything(tmp_path, name):
    vocab = Vocabulary.from_tokens({"a/b": DOCUMENTS, "labels": [["x"]]}, specials="last")
    vocab.save(tmp_path / name)
    again = Vocabulary.load(tmp_path / name)
    assert facts(again) == facts(vocab)
    assert statistics(again["a/b"]) == ([2, 2, 1, 0, 0], [1, 2, 1, 0, 0], 3)


def test_version_1_of_the_json_opens_and_a_later_one_asks_for_an_upgrade(tmp_path):
    text = """{"format": "lexpack-vocabulary", "version": 1, "namespaces": {"tokens":
        {"pad_id": 2, "unk_id": 1, "tokens": ["猫", "?", "_"], "counts": [3, 0, 0]}}}"""
    lexicon = loaded(tmp_path / "v.json", text)
    assert (lexicon.encode(["猫", "狗"]), lexicon.pad_id, lexicon.counts[0]) == ([0, 1], 2, 3)
    with pytest.raises(DamagedError, match="Upgrade"):
        loaded(tmp_path / "v.json", text.replace('"version": 1', '"version": 2'))


def test_reads_a_json_object_of_ids(tmp_path):
    lexicon = loaded(tmp_path / "vocab.json", '{"format": 2, "<pad>": 1, "<unk>": 0}')
    assert (lexicon.tokens, lexicon.pad_id, lexicon.unk_id) == (["<unk>", "<pad>", "format"], 1, 0)


def test_a_stored_vocabulary_keeps_any_namespace_and_checks_each_when_used(tmp_path):
    names = ["tokens", "Tokens", "../标签", "-2d-", ""]
    vocab = Vocabulary.from_tokens(dict.fromkeys(names, DOCUMENTS)).extended(padded(*AWKWARD))
    lexpack.build(["a"], tmp_path / "data", vocab=vocab)
    again = pickle.loads(pickle.dumps(Vocabulary.load(tmp_path / "data")))
    assert list(again) == names
    assert facts(again) == facts(vocab)
    assert list(map(statistics, again.values())) == list(map(statistics, vocab.values()))

    (file,) = tmp_path.rglob("vocab-tokens.feather")
    file.write_bytes(file.read_bytes().replace(b"human", b"humor"))
    damaged = Vocabulary.load(tmp_path / "data")
    assert damaged["Tokens"] == vocab["Tokens"]
    with pytest.raises(DamagedError, match=r"vocab-tokens\.feather"):
        damaged["tokens"]


@pytest.mark.parametrize("text", ["a\n \nb", "\ufeffa\r\n \r\nb\r\n", "a\n \nb\n\n\n"])
def test_lines_read_alike_however_they_were_saved(tmp_path, text):
    lexicon = loaded(tmp_path / "vocab.txt", text)
    assert (lexicon.tokens, lexicon.pad_id, lexicon.unk_id) == (["a", " ", "b"], None, None)


def test_unusual_specials_are_noted_and_can_be_named(tmp_path, caplog):
    vocab = Vocabulary.from_counts({"a": 1}, pad_token="_", unk_token="?")
    vocab.save(tmp_path / "vocab.txt")
    assert "unk_token= in Python) as '?'" in caplog.text
    again = Vocabulary.load(tmp_path / "vocab.txt", pad_token="_", unk_token="?")
    assert facts(again) == facts(vocab)
    with pytest.raises(InputError, match="does not hold '!'"):
        Vocabulary.load(tmp_path / "vocab.txt", unk_token="!")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", "a\nb\na\n", "line 3: 'a' is also on line 1"),
        ("v.txt", "a\n狗\n".encode("gbk"), "line 2, is not UTF-8"),
        ("v.txt", "the 90\ncat 5\ndog 2\n", "a number after each token"),
        ("v.txt", "", "is empty"),
        ("v.txt", "2\n0\ta\t1\nb\n", "line 3"),
        ("v.txt", "2\n0\ta\t1\n5\tb\t1\n", "the id of 'b' is 5"),
        ("v.txt.gz", gzip.compress(b"a\nb\n")[:-9], "cut short"),
        ("v.json", '{"a": 0', "not JSON"),
        ("v.json", "[" * 10**5, "not JSON"),
        ("v.json", '{"model": {}}', "whole number"),
        ("v.json", '{"format": "lexpack-vocabulary"}', "damaged"),
        ("v.pkl", pickle.dumps({"a": 0, "b": 1})[:-3], "cut short"),
        ("v.pkl", pickle.dumps(["a", 0]), "not a plain dict"),
        ("v.pkl", pickle.dumps({"a": {"b": 0}}), "not a plain dict"),
        ("v.pkl", pickle.dumps({0: "a"}), "whole number"),
        ("v.pkl", pickle.dumps({"a": 0, "<UNK>": 2}), "the id of '<UNK>' is 2"),
        ("v.pkl", pickle.dumps({"a": 0, "b": 0}), "the id of 'b' is 0"),
        ("v.pkl", b"\x80\x04}\x8d" + (2**60).to_bytes(8, "little"), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        loaded(tmp_path / name, content)
    assert name in str(refusal.value)


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickled_dict_loads_and_pickled_code_never_runs(tmp_path, protocol):
    ids = {f"词\n{n}": n for n in reversed(range(2500))}
    assert loaded(tmp_path / "vocab.pkl", pickle.dumps(ids, protocol)) == ids

    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for value in (Touch(), {"a": Touch()}, OrderedDict(a=0)):
        with pytest.raises(InputError, match="names a class or function"):
            loaded(tmp_path / "vocab.pkl", pickle.dumps(value, protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", range(6))
def test_gensims_own_pickle_is_refused(gensim, tmp_path, protocol):
    with pytest.raises(InputError, match="names a class or function"):
        loaded(tmp_path / "vocab.pkl", pickle.dumps(gensim.corpora.Dictionary(DOCUMENTS), protocol))


def test_pickle_holds_the_tokens_and_says_what_it_leaves_out(tmp_path, caplog):
    vocab = padded("a").extended(Vocabulary({"labels": Lexicon(["x"])}))
    vocab.save(tmp_path / "vocab.pkl")
    assert pickle.loads((tmp_path / "vocab.pkl").read_bytes()) == {"<PAD>": 0, "<UNK>": 1, "a": 2}
    assert "leaving out ['labels']" in caplog.text


@pytest.mark.parametrize("by_word", [True, False])
def test_gensim_dictionaries_go_both_ways(gensim, tmp_path, by_word):
    dictionary = gensim.corpora.Dictionary(DOCUMENTS)
    dictionary.save_as_text(str(tmp_path / "theirs.txt"), sort_by_word=by_word)
    vocab = Vocabulary.load(tmp_path / "theirs.txt")
    assert vocab["tokens"] == dictionary.token2id
    vocab.save(tmp_path / "ours.txt", "gensim")
    dictionary.save_as_text(str(tmp_path / "theirs.txt"))
    assert (tmp_path / "ours.txt").read_bytes() == (tmp_path / "theirs.txt").read_bytes()


def test_gensim_is_not_given_totals_as_document_frequencies(gensim, tmp_path, caplog):
    Vocabulary.from_counts({"a": 5}).save(tmp_path / "ours.txt", "gensim")
    assert gensim.corpora.Dictionary.load_from_text(str(tmp_path / "ours.txt")).dfs == {0: 0}
    assert "min_docs=1" in caplog.text


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@settings(max_examples=400)
@given(
    st.sampled_from(["lexpack", "lines", "pickle", "gensim"]),
    st.lists(
        st.tuples(
            st.integers(0, 999),
            st.integers(0, 3),
            st.binary(max_size=3) | st.sampled_from([b"[", b"[1],", b"-", b"9" * 30, b"null"]),
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_an_altered_file_loads_or_is_refused(tmp_path, format, edits):
    original = tmp_path / format
    if not original.exists():
        Vocabulary.from_tokens(DOCUMENTS).save(original, format)
    content = bytearray(original.read_bytes())
    for place, length, replacement in edits:
        content[place % len(content) : place % len(content) + length] = replacement
    (tmp_path / "altered").write_bytes(content)
    with contextlib.suppress(LexpackError):
        for lexicon in Vocabulary.load(tmp_path / "altered", format=format).values():
            assert sorted(lexicon.values()) == list(range(len(lexicon.counts)))


def test_berts_chinese_vocabulary(real_data, tmp_path):
    path = real_data / "bert_base_chinese" / "vocab.txt"
    vocab = Vocabulary.load(path)
    lexicon = vocab["tokens"]
    assert (len(lexicon), lexicon["哦"], lexicon["我"]) == (21_128, 1521, 2769)
    assert (lexicon.pad_id, lexicon.unk_id) == (0, 100)
    vocab.save(tmp_path / "vocab.txt")
    assert (tmp_path / "vocab.txt").read_bytes() == path.read_bytes()


def test_the_thucnews_pickle(real_data):
    lexicon = Vocabulary.load(real_data / "thucnews" / "vocab.pkl")["tokens"]
    assert (len(lexicon), lexicon[" "], lexicon.unk_id, lexicon.pad_id) == (4762, 0, 4760, 4761)


def test_the_command_converts_through_every_format(cli, tmp_path):
    vocab, source = padded("猫", " "), tmp_path / "start.json"
    vocab.save(source)
    for format in FORMATS[:-1]:
        run = cli("vocab", source, tmp_path / format, "--to", format, "--json")
        assert json.loads(run.out) == {"tokens": {"size": 4, "pad_id": 0, "unk_id": 1}}
        source = tmp_path / format
    assert facts(Vocabulary.load(source)) == facts(vocab)
    run = cli("vocab", source, tmp_path / "gensim", "--to", "gensim", "--json")
    assert json.loads(run.out) == {"tokens": {"size": 2, "pad_id": None, "unk_id": None}}
    assert "Leaving out ['<PAD>', '<UNK>']" in run.err


def test_the_command_replaces_only_when_asked(cli, tmp_path):
    source, out = tmp_path / "in.json", tmp_path / "out.txt"
    padded("a").extended(Vocabulary({"labels": Lexicon(["x"])})).save(source)
    shutil.copy(source, out)
    assert "--overwrite" in cli("vocab", source, out).err
    for wrong in (["--to", "yaml"], ["--from", "yaml"], ["--namespace", "tags"]):
        run = cli("vocab", source, out, "--overwrite", *wrong)
        assert run.code == 1
        assert "choose from" in run.err
    assert out.read_bytes() == source.read_bytes()
    run = cli("vocab", source, out, "--overwrite", "--namespace", "labels")
    assert run.out.split("\n")[1].split() == ["labels", "1", "-", "-"]
    assert out.read_text() == "x\n"


def test_converting_does_not_load_numba(tmp_path):
    program = (
        "import lexpack, sys; lexpack.Vocabulary.load('in.txt').save('out', 'allennlp');"
        "assert not {'numba', 'pandas'} & set(sys.modules)"
    )
    (tmp_path / "in.txt").write_text("[PAD]\n[UNK]\na\n")
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
