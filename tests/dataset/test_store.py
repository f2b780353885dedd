"""What a build leaves on disk, and what the next one does with it."""

import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lexpack
from lexpack.sample import SAMPLE


@pytest.fixture
def source(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "source")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def content(data):
    rows = {
        name: [{key: str(value) for key, value in row.items()} for row in corpus]
        for name, corpus in data.items()
    }
    return rows, {name: (each.tokens, each.counts.tolist()) for name, each in data.vocab.items()}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("block_bytes", [1, 700])
def test_results_do_not_depend_on_blocks_workers_or_spilling(shrink, out, threads, block_bytes):
    fields = {"text": lexpack.Text(lowercase=True, characters=True), "label": lexpack.Label()}
    options = {"fields": fields, "min_docs": 2, "count_splits": ["test", "dev"]}
    expected = content(lexpack.build(SAMPLE, **options))
    shrink(thread_block=block_bytes, held_ids=5000, least_shard=1)
    with ThreadPoolExecutor(threads) as executor:
        assert content(lexpack.build(SAMPLE, out, executor=executor, **options)) == expected
    assert content(lexpack.load(out)) == expected
    assert not list(out.rglob("*.waiting"))


def test_other_libraries_open_the_shards(out, tmp_path):
    import datasets
    import polars as pl
    import pyarrow as pa

    data = lexpack.build(SAMPLE, out, tokenizer="char")
    (shard,) = out.glob("*/train-*.arrow")
    expected = [row["input_ids"].tolist() for row in data["train"]]
    table = pa.ipc.open_file(shard).read_all()
    assert table.schema.types == [pa.list_(pa.uint16()), pa.uint8()]
    assert table["input_ids"].to_pylist() == pl.read_ipc(shard)["input_ids"].to_list() == expected
    from datasets.packaged_modules.arrow.arrow import Arrow

    builder = Arrow(data_files=str(shard), cache_dir=str(tmp_path / "cache"))
    builder.download_and_prepare()
    opened = builder.as_dataset("train")
    assert isinstance(opened, datasets.Dataset)
    assert list(opened["input_ids"]) == expected


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_build_is_reused_even_after_both_folders_move(source, out, tmp_path, overwrite):
    expected = content(lexpack.build(source, out))
    source, out = source.rename(tmp_path / "s"), out.rename(tmp_path / "o")
    (source / "train.txt").touch()
    before = snapshot(out)
    assert content(lexpack.build(source, out, overwrite=overwrite)) == expected
    assert snapshot(out) == before


def test_an_edit_that_keeps_size_and_time_is_noticed(source, out):
    lexpack.build(source, out)
    before, path = snapshot(out), source / "dev.txt"
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"e", b"a", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(lexpack.ConflictError, match=r"dev\.txt has changed.*--overwrite"):
        lexpack.build(source, out)
    assert snapshot(out) == before
    assert content(lexpack.build(source, out, overwrite=True)) == content(lexpack.build(source))
    assert len(list(out.glob("data-*"))) == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"max_size": 9}, "max_size of tokens was None and is now 9"),
        ({"tokenizer": "char"}, "tokenizer of text was 'basic' and is now 'char'"),
        ({"lowercase": True}, "lowercase"),
        ({"specials": "last"}, "specials"),
        ({"count_splits": ["train", "dev"]}, "count_splits"),
        ({"stop_words": ["the"]}, "stop_words"),
        ({"skip_bad_rows": True}, "skip_bad_rows"),
        (
            {"vocab": lexpack.Vocabulary({"tokens": lexpack.Lexicon(["?"], unk_id=0)})},
            "another vocab",
        ),
    ],
)
def test_a_changed_setting_is_named(out, options, named):
    lexpack.build(SAMPLE, out)
    with pytest.raises(lexpack.ConflictError, match=named):
        lexpack.build(SAMPLE, out, **options)


def test_a_removed_file_and_an_edited_class_list_are_named(source, out):
    lexpack.build(source, out)
    (source / "test.txt").unlink()
    (source / "class.txt").write_text("a\nb\nc\nd\n")
    with pytest.raises(
        lexpack.ConflictError, match=r"test\.txt is no longer.*class\.txt has changed"
    ):
        lexpack.build(source, out)


def test_rows_in_memory_and_functions_are_compared_by_their_result(source, out, tmp_path):
    lexpack.build([("a b", "x")], out)
    before = snapshot(out)
    lexpack.build(iter([("a b", "x")]), out)
    for other in ([("a c", "x")], [("a b", "y")], source):
        with pytest.raises(lexpack.ConflictError):
            lexpack.build(other, out)
    assert snapshot(out) == before
    lexpack.build(source, tmp_path / "function", tokenizer=str.split)
    with pytest.raises(lexpack.ConflictError, match="tokens have changed"):
        lexpack.build(source, tmp_path / "function", tokenizer=list)


def test_equal_rows_are_the_same_build_however_they_are_sharded(shrink, out):
    rows = [(f"word {number}", "x") for number in range(3000)]
    lexpack.build(rows, out)
    before = snapshot(out)
    shrink(thread_block=5000, least_shard=1, most_shard=1)
    assert len(lexpack.build(rows)["train"].shards) > 1
    lexpack.build(rows, out)
    with pytest.raises(lexpack.ConflictError, match="rows"):
        lexpack.build([*rows[:-1], ("2999 word", "x")], out)
    assert snapshot(out) == before


def test_numpy_numbers_are_the_same_settings_as_pythons(out):
    lexpack.build(SAMPLE / "train.txt", out, dev=np.float32(0.25), seed=np.int64(3))
    assert lexpack.build(SAMPLE / "train.txt", out, dev=0.25, seed=3).settings["seed"] == 3


def test_another_name_for_the_encoding_is_the_same_setting(out):
    settings = lexpack.build(SAMPLE, out).settings
    assert lexpack.build(SAMPLE, out, encoding="UTF8").settings == settings


def test_a_source_that_changes_during_the_build_is_refused(source, out):
    def meddle(text):
        (source / "class.txt").write_text("a\nb\nc\nd\n")
        return [text]

    with pytest.raises(lexpack.InputError, match="changed while"):
        lexpack.build(source, out, tokenizer=meddle)
    assert not out.exists()


def test_bad_input_leaves_the_earlier_dataset(source, out):
    lexpack.build(source, out)
    before = snapshot(out)
    with (source / "test.txt").open("a") as file:
        file.write("one more\t4\n")
    with pytest.raises(lexpack.InputError, match=r"test\.txt, line 41.*4 classes"):
        lexpack.build(source, out, overwrite=True)
    assert snapshot(out) == before


def test_files_that_lexpack_did_not_write_are_never_deleted(out):
    lexpack.build(SAMPLE, out)
    mine = [out / "notes.txt", out / "train-00000.arrow", next(out.glob("data-*")) / "mine.arrow"]
    for path in mine:
        path.write_text("mine")
    lexpack.build(SAMPLE, out, tokenizer="char", overwrite=True)
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.parametrize("foreign", ['{"name": "my app"}', "not JSON"])
def test_someone_elses_manifest_is_never_replaced(out, foreign):
    out.mkdir()
    (out / "manifest.json").write_text(foreign)
    with pytest.raises(lexpack.ConflictError, match="not lexpack's"):
        lexpack.build(SAMPLE, out, overwrite=True)
    assert (out / "manifest.json").read_text() == foreign


def test_a_read_only_folder_is_read_and_reused_without_a_write(monkeypatch, out):
    expected = content(lexpack.build(SAMPLE, out))
    (out / ".lexpack.lock").unlink(missing_ok=True)
    before = out.stat().st_mtime_ns, snapshot(out)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions do not bind root.
    assert content(lexpack.load(out)) == content(lexpack.build(SAMPLE, out)) == expected
    assert (out.stat().st_mtime_ns, snapshot(out)) == before


def test_an_open_dataset_outlives_its_replacement(out):
    expected = content(lexpack.build(SAMPLE))
    lexpack.build(SAMPLE, out)
    opened = lexpack.load(out)
    lexpack.build(SAMPLE, out, tokenizer="char", overwrite=True)
    assert content(opened) == expected
    assert opened.encoder.tokenize("the") == ["the"]


@pytest.mark.parametrize("stored", [False, True])
def test_a_dataset_pickles(out, stored):
    data = lexpack.build(SAMPLE, out if stored else None)
    copy = pickle.loads(pickle.dumps(data))
    assert content(copy) == content(data)
    assert copy.encoder.identity == data.encoder.identity


def test_the_manifest_is_versioned_json_without_paths(source, out, tmp_path):
    lexpack.build(source, out)
    text = (out / "manifest.json").read_text()
    assert json.loads(text)["version"] == 3
    assert str(tmp_path) not in text


def test_build_vocab_gives_the_vocabulary_of_a_build():
    vocab = lexpack.build_vocab(SAMPLE, lowercase=True, min_count=2)
    assert vocab == lexpack.build(SAMPLE, lowercase=True, min_count=2).vocab


def test_an_encoder_gives_its_ids_to_new_data():
    first = lexpack.build(SAMPLE, tokenizer="char", lowercase=True)
    second = lexpack.build([("A 球", "new label")], encoder=first.encoder)
    assert second.encoder.identity == first.encoder.identity
    assert second["train"][0]["input_ids"].tolist() == first.encoder.ids("a 球").tolist()
    assert second.vocab["labels"].tokens == ["new label"]
    assert lexpack.build(SAMPLE, tokenizer="char").encoder.identity != first.encoder.identity


def test_class_folders_by_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in ("pos", "neg"):
        (tmp_path / "texts" / label).mkdir(parents=True)
        (tmp_path / "texts" / label / "1.txt").write_text(f"a {label} text")
    assert len(lexpack.build("texts", "out")["train"]) == 2


@pytest.mark.parametrize(("pattern", "place"), [("", ""), ("", "out"), ("**/*", "out")])
def test_a_dataset_inside_its_source_is_no_part_of_it(source, pattern, place):
    expected = content(lexpack.build(source / pattern, source / place))
    assert content(lexpack.build(source / pattern, source / place)) == expected


def test_read_only_rows_from_memory_are_not_taken_for_a_files_build(monkeypatch, out):
    lexpack.build([("other rows", "x")], out)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(lexpack.ConflictError):
        lexpack.build(SAMPLE, out)
