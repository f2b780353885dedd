import pickle
import shutil

import pytest

import lexpack
from lexpack import ConflictError, InputError, Lexicon, Vocabulary


def allennlp_ids(folder):
    """Read a folder by AllenNLP's rules, with its default options."""
    patterns = (folder / "non_padded_namespaces.txt").read_text().split()
    ids = {}
    for file in folder.iterdir():
        if file.name.startswith(".") or file.name == "non_padded_namespaces.txt":
            continue
        lines = file.read_bytes().decode().removesuffix("\n").split("\n")
        tokens = [line.replace("@@NEWLINE@@", "\n") for line in lines]
        if not any(file.stem == p or (p[0] == "*" and file.stem.endswith(p[1:])) for p in patterns):
            assert "@@UNKNOWN@@" in tokens
            tokens.insert(0, "@@PADDING@@")
        ids[file.stem] = {token: id_ for id_, token in enumerate(tokens)}
    return ids


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "model" / "vocabulary"
    path.mkdir(parents=True)
    (path / ".lock").touch()
    (path / "non_padded_namespaces.txt").write_bytes(b"*labels\r\n*tags\r\n")
    (path / "tokens.txt").write_bytes(b"a@@NEWLINE@@b\r\n@@UNKNOWN@@\r\n \r\n\r\nz")
    (path / "labels.txt").write_bytes(b"yes\nno\n")
    (path / "pos_tags.txt").touch()
    return path


def test_reads_a_folder_its_parent_and_their_archives(folder, tmp_path):
    (folder.parent / "config.json").write_text("{}")
    archives = [
        shutil.make_archive(tmp_path / each.name, kind, each)
        for each in (folder, folder.parent)
        for kind in ("zip", "gztar")
    ]
    for path in (folder, folder.parent, *archives):
        vocab = Vocabulary.load(path)
        assert vocab["tokens"].tokens == ["@@PADDING@@", "a\nb", "@@UNKNOWN@@", " ", "", "z"]
        assert (vocab["tokens"].pad_id, vocab["tokens"].unk_id) == (0, 2)
        assert (vocab["labels"], vocab["labels"].pad_id) == ({"yes": 0, "no": 1}, None)
        assert len(vocab["pos_tags"]) == 0


def test_one_file_of_a_padded_namespace_counts_from_1(folder):
    assert Vocabulary.load(folder / "tokens.txt")["tokens"] == Vocabulary.load(folder)["tokens"]


def test_other_spellings_of_the_specials_are_asked_for(folder):
    (folder / "tokens.txt").write_text("a\n[UNK]\n")
    with pytest.raises(InputError, match=r"tokens.txt has no line.*--unk-token"):
        Vocabulary.load(folder)
    vocab = Vocabulary.load(folder, pad_token="[PAD]", unk_token="[UNK]")
    assert vocab["tokens"].tokens == ["[PAD]", "a", "[UNK]"]


def test_a_repeated_line_is_refused(folder):
    (folder / "labels.txt").write_text("yes\nno\nyes\n")
    with pytest.raises(InputError, match=r"labels.txt, line 3"):
        Vocabulary.load(folder)


def test_writes_what_allennlp_reads_with_the_same_ids(tmp_path):
    counts = {"hashtags": {"a\nb": 1}, "labels": {"x": 1}, "topic": {"y": 1}}
    vocab = Vocabulary.from_counts(counts, unpadded=["labels", "topic"], pad_token="_")
    vocab.save(tmp_path, "allennlp")
    assert allennlp_ids(tmp_path) == {
        "hashtags": {"@@PADDING@@": 0, "@@UNKNOWN@@": 1, "a\nb": 2},
        "labels": {"x": 0},
        "topic": {"y": 0},
    }
    assert Vocabulary.load(tmp_path) == vocab


@pytest.mark.parametrize(
    ("vocab", "message"),
    [
        ({"tokens": Lexicon(["a", "<UNK>", "<PAD>"], unk_id=1, pad_id=2)}, "ids would move"),
        ({"../tokens": Lexicon([])}, "cannot name"),
        ({"non_padded_namespaces": Lexicon([])}, "cannot name"),
        ({"a": Lexicon([]), "A": Lexicon([])}, "only by case"),
    ],
)
def test_refuses_what_allennlp_cannot_hold(tmp_path, vocab, message):
    with pytest.raises(InputError, match=message):
        Vocabulary(vocab).save(tmp_path / "out", "allennlp")
    assert not any(tmp_path.iterdir())


def test_saving_again_drops_its_own_old_namespaces_and_no_other_file(tmp_path):
    labels = Vocabulary({"labels": Lexicon(["x"])})
    labels.extended(Vocabulary({"tags": Lexicon(["O"])})).save(tmp_path, "allennlp")
    labels.save(tmp_path, "allennlp")
    assert Vocabulary.load(tmp_path) == labels
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ConflictError, match=r"notes.txt"):
        Vocabulary({"tags": Lexicon(["O"])}).save(tmp_path, "allennlp")
    assert {each.name for each in tmp_path.glob("[!.]*")} == {
        "labels.txt",
        "non_padded_namespaces.txt",
        "notes.txt",
    }


def test_a_class_list_is_not_taken_for_an_earlier_save(tmp_path):
    (tmp_path / "labels.txt").write_text("mine")
    with pytest.raises(ConflictError):
        Vocabulary({"labels": Lexicon(["x"])}).save(tmp_path, "allennlp")
    assert (tmp_path / "labels.txt").read_text() == "mine"


def test_allennlps_own_folders_and_archives(real_data, tmp_path):
    folders = sorted((real_data / "allennlp").rglob("vocabulary"))
    assert folders
    for number, folder in enumerate(folders):
        vocab = Vocabulary.load(folder)
        vocab.save(tmp_path / str(number), "allennlp")
        assert vocab == allennlp_ids(folder) == allennlp_ids(tmp_path / str(number))
    for name in ("vocab.zip", "vocab.tar.gz"):
        tokens = Vocabulary.load(real_data / "allennlp" / "data" / name)["tokens"]
        assert (len(tokens), tokens.unk_id, tokens["the"]) == (18, 1, 2)


@pytest.mark.parametrize("unknown", ["@@UNKNOWN@@", "<UNK>", "[UNK]", "OOV"])
def test_set_from_file_counts_from_1_however_unknown_is_spelled(folder, tmp_path, unknown):
    (file := tmp_path / "words.txt").write_text(f"<S>\n{unknown}\na\n")
    vocab = Vocabulary(Vocabulary.load(folder), unpadded=["*ids", "*labels"])
    one = Vocabulary.load(file, format="allennlp", namespace="tokens", unk_token=unknown)
    changed = Vocabulary({**vocab, **one}, unpadded=vocab.unpadded)
    assert changed["tokens"].encode(["<S>", "absent", "a"]) == [1, 2, 3]
    changed.save(tmp_path / "saved", "allennlp")
    assert list(allennlp_ids(tmp_path / "saved")["tokens"])[1:] == ["<S>", "@@UNKNOWN@@", "a"]


def through(way, vocab, path):
    if way == "pickle":
        return pickle.loads(pickle.dumps(vocab))
    if way == "dataset":
        lexpack.build(["a"], path, vocab=vocab)
    else:
        vocab.save(path, way)
    return Vocabulary.load(path)


@pytest.mark.parametrize("way", ["allennlp", "lexpack", "dataset", "pickle"])
@pytest.mark.parametrize("patterns", [("*ids", "topic"), ()])
def test_unpadded_patterns_outlive_saving_and_extending(tmp_path, way, patterns):
    vocab = through(way, Vocabulary.from_counts({"a": 1}, unpadded=patterns), tmp_path / "saved")
    assert vocab.unpadded == patterns
    new = {name: {"x": 1} for name in ("user_ids", "topic", "labels")}
    grown = Vocabulary.from_counts(new, base=vocab)
    assert [len(grown[name]) for name in new] == ([1, 1, 3] if patterns else [3, 3, 3])
    assert grown.unpadded == patterns


def test_allennlps_own_patterns_are_written_back_and_reach_a_build(folder, tmp_path):
    (folder / "non_padded_namespaces.txt").write_text("*ids\n*labels\n*tags\n")
    Vocabulary.load(folder).save(tmp_path / "again", "allennlp")
    written = (tmp_path / "again" / "non_padded_namespaces.txt").read_text()
    assert written == "*ids\n*labels\n*tags\n"
    fields = {"text": lexpack.Text(namespace="user_ids")}
    grown = lexpack.build_vocab(["x y"], fields=fields, vocab=folder, extend=True)
    assert (grown["user_ids"].tokens, grown.unpadded) == (["x", "y"], tuple(written.split()))


def test_patterns_are_united_and_none_that_would_move_ids_is_written(tmp_path):
    padded = Vocabulary.from_counts({"user_ids": {"a": 1}})
    both = padded.extended(Vocabulary(unpadded=["*ids"]))
    assert both.unpadded == ("*ids", "*labels", "*tags")
    both.save(tmp_path, "allennlp")
    assert allennlp_ids(tmp_path)["user_ids"]["a"] == 2


def test_the_default_patterns_are_not_stored(tmp_path):
    lexpack.build(["a"], tmp_path / "data", unpadded=["*labels", "*tags"]).vocab.save(
        tmp_path / "v"
    )
    assert "unpadded" not in (tmp_path / "v").read_text()
    assert not list(tmp_path.rglob("*unpadded*"))
