"""Whatever happens to its writers, a store holds the old version or the new one, whole."""

import os
import subprocess
import sys

import pytest

import lexpack
from lexpack import ConflictError, DamagedError
from lexpack.errors import StoreError
from lexpack.sample import SAMPLE
from lexpack.storage import uploads
from lexpack.storage.manifest import Stored
from lexpack.storage.urls import Url

KILLED = """
import os, signal, sys
import lexpack
from lexpack.storage.urls import Url

Url.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
lexpack.build(["killed"], sys.argv[1], overwrite=True)
"""


def words(url):
    data = lexpack.load(url)
    data.verify()
    return data.vocab["tokens"].tokens[2:]


@pytest.fixture
def overtaking(monkeypatch, machine):
    """Let another machine publish once the next writer has uploaded its files."""

    def arrange(other):
        upload = uploads.upload

        def upload_and_wait(*arguments):
            upload(*arguments)
            monkeypatch.setattr(uploads, "upload", upload)
            machine("other")
            other()
            machine("cache")

        monkeypatch.setattr(uploads, "upload", upload_and_wait)

    return arrange


def test_a_dataset_has_the_same_files_as_on_a_disk(store, tmp_path, content):
    lexpack.build(SAMPLE, store.url("out"))
    for name in store.names("out"):
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / name).write_bytes(store.get(f"out/{name}"))
    assert content(lexpack.load(tmp_path / "copy")) == content(lexpack.build(SAMPLE))


def test_a_build_is_reused_refused_or_replaced(store):
    lexpack.build(SAMPLE, url := store.url("out"))
    first = store.names("out")
    lexpack.build(SAMPLE, url)
    with pytest.raises(ConflictError, match="lowercase"):
        lexpack.build(SAMPLE, url, lowercase=True)
    with pytest.raises(ConflictError, match="holds a lexpack dataset, not a model"):
        lexpack.Classifier.train(SAMPLE, url, overwrite=True)
    assert store.names("out") == first
    lexpack.build(["new"], url, overwrite=True)
    assert (words(url), len(store.folders("out"))) == (["new"], 1)


def test_other_objects_are_never_touched(store):
    lexpack.build(["old"], store.url("out"))
    (old,) = store.folders("out")
    own = ["out/notes.txt", f"out/{old}/notes.txt", "out/data-0123456789abcdef/a", "out-2/a"]
    for name in own:
        store.put(name, b"mine")
    store.put(f"out/{old}/.files", store.get(f"out/{old}/.files") + b"\n../notes.txt")
    lexpack.build(["new"], store.url("out"), overwrite=True)
    assert [store.get(name) for name in own] == [b"mine"] * len(own)
    assert store.names(f"out/{old}") == ["notes.txt"]


def test_what_is_not_lexpacks_is_not_replaced(store):
    store.put("out/manifest.json", b"{}")
    for name, message in {"out": "not lexpack's", "out/manifest.json": "is a file"}.items():
        with pytest.raises(ConflictError, match=message):
            lexpack.build(["a"], store.url(name), overwrite=True)
    assert store.names("out") == ["manifest.json"]


@pytest.mark.parametrize("failing", range(9))
def test_a_store_that_stops_answering_at_any_step_keeps_a_whole_version(
    store, monkeypatch, machine, failing
):
    lexpack.build(["old"], url := store.url("out"))
    steps = iter(range(failing))

    def stopping(method):
        def call(self, *arguments):
            if arguments[:1] != ("rb",) and next(steps, None) is None:
                raise StoreError("no answer")
            return method(self, *arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("open", "replace", "unlink", "remove_tree"):
            patch.setattr(Url, name, stopping(getattr(Url, name)))
        try:
            lexpack.build(["new"], url, overwrite=True)
            expected = ["new"]
        except StoreError:
            expected = ["old"]
    machine("reader")
    assert words(url) == expected
    machine("cache")
    lexpack.build(["last"], url, overwrite=True)
    assert (words(url), len(store.folders("out"))) == (["last"], 1)


@pytest.mark.skipif(os.name == "nt", reason="it needs SIGKILL")
@pytest.mark.parametrize("cleared_by", ["its own machine", "any machine in time"])
def test_a_killed_writer_changes_nothing_and_is_cleared(store, machine, monkeypatch, cleared_by):
    lexpack.build(["old"], url := store.url("out"))
    assert subprocess.run([sys.executable, "-c", KILLED, url]).returncode < 0
    machine("other")
    assert words(url) == ["old"]
    lexpack.build(["new"], url, overwrite=True)
    assert len(store.folders("out")) == 2  # For all that this machine knows, the writer lives.
    if cleared_by == "its own machine":
        machine("cache")
    else:
        monkeypatch.setattr(uploads, "ABANDONED_AFTER_SECONDS", -60)
    lexpack.build(["last"], url, overwrite=True)
    assert (words(url), len(store.folders("out"))) == (["last"], 1)


def test_of_two_writers_that_overwrite_the_last_one_stays(store, overtaking, machine):
    lexpack.build(["old"], url := store.url("out"))
    overtaking(lambda: lexpack.build(["quick"], url, overwrite=True))
    lexpack.build(["slow"], url, overwrite=True)
    machine("reader")
    assert (words(url), len(store.folders("out"))) == (["slow"], 1)


def test_a_writer_that_may_not_overwrite_gives_way(store, overtaking):
    url = store.url("out")
    overtaking(lambda: lexpack.build(["quick"], url))
    with pytest.raises(ConflictError, match="Another writer"):
        lexpack.build(["slow"], url)
    assert (words(url), len(store.folders("out"))) == (["quick"], 1)


def test_two_writers_of_the_same_build_share_it(store, overtaking, content):
    url, results = store.url("out"), []
    overtaking(lambda: results.append(lexpack.build(SAMPLE, url)))
    assert content(lexpack.build(SAMPLE, url)) == content(results[0])
    assert len(store.folders("out")) == 1


def test_a_version_that_is_replaced_while_it_is_compared_is_no_fault(store, monkeypatch, machine):
    lexpack.build(["old"], url := store.url("out"))
    verify = Stored.verify

    def replace_and_verify(stored):
        monkeypatch.setattr(Stored, "verify", verify)
        machine("other")
        lexpack.build(["quick"], url, overwrite=True)
        machine("cache")
        verify(stored)

    monkeypatch.setattr(Stored, "verify", replace_and_verify)
    lexpack.build(["slow"], url, overwrite=True)
    assert words(url) == ["slow"]


def test_a_checkpoint_stays_in_the_cache_until_its_model_is_published(store, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise StoreError("no answer")

    def train():
        return lexpack.Classifier.train(SAMPLE, store.url("out"), model="textcnn", epochs=1)

    monkeypatch.setattr("lexpack.models.neural.trainer._MOST_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(uploads, "upload", refuse)
        train()
    assert list(tmp_path.glob("cache/**/checkpoint-*"))
    assert train().labels == lexpack.Classifier.load(store.url("out")).labels
    assert not list(tmp_path.glob("cache/**/checkpoint-*"))


def test_a_damaged_object_is_found_though_the_cache_is_sound(store):
    data = lexpack.build(SAMPLE, url := store.url("out"))
    shard = next(f"out/{name}" for name in store.names("out") if "train" in name)
    store.put(shard, store.get(shard)[::-1])
    for job in (data.verify, lambda: lexpack.build(SAMPLE, url)):
        with pytest.raises(DamagedError, match=r"train-00000\.arrow is damaged"):
            job()
    lexpack.build(SAMPLE, url, overwrite=True).verify()


def test_a_reader_can_reuse_a_build_and_is_refused_another_before_any_work(store):
    lexpack.build(SAMPLE, store.url("out"))
    url = store.url("out", ("dummy-reader", "dummy-reader-secret"))
    assert len(lexpack.build(SAMPLE, url)) == 3
    with pytest.raises(StoreError, match="ACCESS_DENIED"):
        lexpack.build(["a"], url, overwrite=True, tokenizer=lambda text: pytest.fail("it began"))
