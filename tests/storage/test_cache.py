"""Loading from a store goes through a cache that is never trusted."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import lexpack
from lexpack import DamagedError
from lexpack.errors import StoreError
from lexpack.sample import SAMPLE
from lexpack.storage.manifest import json_checksum

FIXTURES = Path(__file__).parents[1] / "project"


def shard_of(store):
    return next(f"out/{name}" for name in store.names("out") if "train" in name)


def test_a_cached_file_is_not_fetched_again(store, machine, content):
    expected = content(lexpack.build(SAMPLE, store.url("out")))
    machine("reader")
    assert content(lexpack.load(store.url("out"))) == expected
    store.delete(shard_of(store))
    assert content(lexpack.load(store.url("out"))) == expected
    machine("new reader")
    with pytest.raises(DamagedError, match=r"s3://.*train-00000\.arrow is damaged: it is missing"):
        lexpack.load(store.url("out"))


@pytest.mark.parametrize("damage", [lambda e: e[::-1], lambda e: e[:-1], lambda e: b""])
def test_a_damaged_copy_is_fetched_again_and_a_damaged_object_is_refused(
    store, tmp_path, content, damage
):
    expected = content(lexpack.build(SAMPLE, store.url("out")))
    for path in (cached := list(tmp_path.glob("cache/**/data-*/*"))):
        path.write_bytes(damage(path.read_bytes()))
    assert cached
    assert content(lexpack.load(store.url("out"))) == expected
    for path in cached:
        path.unlink()
    store.put(shard_of(store), damage(store.get(shard_of(store))))
    with pytest.raises(DamagedError, match=r"train-00000\.arrow is damaged"):
        lexpack.load(store.url("out"))


def test_a_rebuild_replaces_the_copy_and_leaves_what_is_open(store, tmp_path, machine, content):
    expected = content(lexpack.build(SAMPLE, url := store.url("out")))
    machine("reader")
    opened = lexpack.load(url)
    assert len(pickle.loads(pickle.dumps(opened["dev"]))) == len(opened["dev"])
    machine("cache")
    lexpack.build(["new"], url, overwrite=True)
    machine("reader")
    assert len(lexpack.load(url)["train"]) == 1
    assert len(list(tmp_path.glob("reader/**/data-*"))) == 1
    assert content(opened) == expected


def test_several_processes_fill_one_cache(store, machine):
    rows = len(lexpack.build(SAMPLE, store.url("out"))["train"])
    machine("readers")
    code = "import sys, lexpack; print(len(lexpack.load(sys.argv[1])['train'].column('labels')))"
    command = [sys.executable, "-c", code, store.url("out")]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert [int(run.communicate()[0]) for run in runs] == [rows] * 3


@pytest.mark.parametrize("name", ["../../../../escaped", "..", "a/../../escaped", "..\\escaped"])
@pytest.mark.parametrize("key", ["folder", "file"])
def test_names_in_a_manifest_cannot_leave_the_cache(store, tmp_path, name, key):
    lexpack.build(["a"], tmp_path / "local")
    body = json.loads((tmp_path / "local/manifest.json").read_text())
    del body["checksum"]
    (body if key == "folder" else body["files"][0])["folder" if key == "folder" else "name"] = name
    store.put("out/manifest.json", json.dumps({**body, "checksum": json_checksum(body)}).encode())
    with pytest.raises(DamagedError, match=f"it names the {key}"):
        lexpack.load(store.url("out"))
    assert [each.name for each in tmp_path.iterdir()] == ["local"]


def test_a_cache_that_cannot_be_made_is_named(store, tmp_path, machine):
    (tmp_path / "file").touch()
    machine("file")
    with pytest.raises(StoreError, match="Set LEXPACK_CACHE_DIR"):
        lexpack.build(["a"], store.url("out"))


def test_format_1_opens_from_a_store(store, content):
    dataset, model = FIXTURES / "format-1/from-csv", FIXTURES / "format-1/fasttext"
    assert content(lexpack.load(store.upload(dataset, "data"))) == content(lexpack.load(dataset))
    remote, local = map(lexpack.Classifier.load, (store.upload(model, "model"), model))
    assert remote.rank(["a good film"]) == local.rank(["a good film"])


def test_opening_a_local_folder_imports_no_client_and_no_lock():
    code = "import sys, lexpack; lexpack.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, FIXTURES / "format-1/from-csv"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow.fs", "filelock"}.intersection(loaded)
