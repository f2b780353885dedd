"""Kills, full disks, interrupts, races and damage: the old version or the new one is whole."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack.sample import SAMPLE
from lexpack.storage.manifest import checksum, json_checksum, read_manifest

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")

# Forks a rebuild that is stopped at its nth file operation, for each n that it reads.
STOPPER = """
import os, resource, signal, sys
import lexpack
from lexpack.sample import SAMPLE

out, how = sys.argv[1:]
lexpack.build(SAMPLE, out + "-warm", tokenizer="char")
OPERATIONS = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir"}
for line in sys.stdin:
    left = int(line)
    if os.fork() == 0:
        def stop(event, arguments):
            global left
            if event in OPERATIONS and out in str(arguments[0]):
                left -= 1
                if left == -1:
                    os.kill(os.getpid(), getattr(signal, how))
        if how == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (left * 1500, left * 1500))
        else:
            sys.addaudithook(stop)
        try:
            lexpack.build(SAMPLE, out, tokenizer="char", overwrite=True)
        except (KeyboardInterrupt, OSError):
            os._exit(1)
        os._exit(0 if left >= 0 else 1)
    print(os.wait()[1], flush=True)
"""


def tokens(data):
    data.verify()
    return data.vocab["tokens"].decode(data["train"][0]["input_ids"])


@pytest.fixture(scope="module")
def versions():
    return [tokens(lexpack.build(SAMPLE, tokenizer=name)) for name in ("word", "char")]


def leftovers(out):
    names = {path.name for path in out.iterdir()} - {"manifest.json", ".lexpack.lock"}
    return names - {read_manifest(out).folder}


@posix
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT", "full"])
@pytest.mark.slow
def test_a_rebuild_that_is_stopped_anywhere_leaves_one_whole_version(tmp_path, versions, how):
    out, seen = tmp_path / "out", []
    command = [sys.executable, "-c", STOPPER, str(out), how]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        for point in itertools.count():
            lexpack.build(SAMPLE, out, tokenizer="word", overwrite=True)
            assert not leftovers(out)
            print(point, file=child.stdin, flush=True)
            status = int(child.stdout.readline())
            seen.append(versions.index(tokens(lexpack.load(out))))
            if how == "full":
                assert not leftovers(out)
            if status == 0:
                break
    assert len(seen) > 8
    assert (seen[0], seen[-1]) == (0, 1)


@posix
def test_ctrl_c_in_a_first_build_leaves_nothing(tmp_path):
    def interrupt(text):
        os.kill(os.getpid(), signal.SIGINT)
        return [text]

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with pytest.raises(KeyboardInterrupt):
        lexpack.build([("one row", "x")], tmp_path / "out", tokenizer=interrupt)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_builds_into_one_folder_take_turns_while_readers_see_whole_versions(tmp_path, versions):
    lexpack.build(SAMPLE, tmp_path, tokenizer="word")
    script = (
        "import sys, lexpack; from lexpack.sample import SAMPLE\n"
        "for name in ('word', 'char') * 8:\n"
        "    lexpack.build(SAMPLE, sys.argv[1], tokenizer=name, overwrite=True).verify()"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(2)]
    while any(writer.poll() is None for writer in writers):
        assert tokens(lexpack.load(tmp_path)) in versions
    assert [writer.returncode for writer in writers] == [0, 0]
    assert not leftovers(tmp_path)


def test_of_two_different_first_builds_one_wins(tmp_path, versions):
    with ThreadPoolExecutor(2) as pool:
        runs = [
            pool.submit(lexpack.build, SAMPLE, tmp_path / "o", tokenizer=n)
            for n in ("word", "char")
        ]
    errors = [run.exception() for run in runs]
    assert {type(error) for error in errors} == {type(None), lexpack.ConflictError}
    assert tokens(lexpack.load(tmp_path / "o")) == versions[errors.index(None)]


def test_a_build_outlasts_a_first_one_that_fails_and_takes_the_folder_away(tmp_path, monkeypatch):
    out, acquire, calls = tmp_path / "out", FileLock.acquire, itertools.count()

    def acquire_as_the_folder_goes(lock, **options):
        if next(calls) == 0:
            out.rmdir()
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return acquire(lock, **options)

    monkeypatch.setattr(FileLock, "acquire", acquire_as_the_folder_goes)
    assert len(lexpack.build(["a"], out)["train"]) == 1


def test_a_full_disk_is_named(tmp_path, monkeypatch, cli):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    code, _, err = cli("build", SAMPLE, tmp_path / "out")
    assert code == 1
    assert f"No space left on device: {str(tmp_path / 'out')!r}" in err


def test_waiting_ids_that_are_cut_short_stop_the_build(tmp_path, shrink):
    def cutting(text):
        for path in tmp_path.glob("*/*.waiting"):
            path.write_bytes(path.read_bytes()[:-4])
        return [text]

    shrink(held_ids=0)
    with pytest.raises(lexpack.DamagedError, match="cut short"):
        lexpack.build({"train": ["a", "b"], "dev": ["a"]}, tmp_path, tokenizer=cutting)


@pytest.fixture
def built(tmp_path):
    lexpack.build(SAMPLE, tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*/train-*.arrow", lambda content: content[:-1], r"train-00000\.arrow.*bytes, not"),
        ("*/dev-*.arrow", None, r"dev-00000\.arrow.*missing"),
        ("manifest.json", lambda content: content[:200], "manifest.json is damaged"),
        ("manifest.json", lambda c: c.replace(b'"rows": 240', b'"rows": 241'), "checksum"),
        ("manifest.json", lambda c: c.replace(b'"version": 3', b'"version": 4'), "Upgrade lexpack"),
    ],
)
def test_damage_is_named_on_opening_and_mended_only_on_request(built, pattern, damage, message):
    (path,) = built.glob(pattern)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(lexpack.DamagedError, match=message):
        lexpack.load(built)
    with pytest.raises(lexpack.DamagedError, match="--overwrite"):
        lexpack.build(SAMPLE, built)
    lexpack.build(SAMPLE, built, overwrite=True).verify()
    assert not leftovers(built)


def test_a_flipped_bit_in_any_file_is_found(built, cli):
    for path in built.glob("data-*/[!.]*"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        original = path.read_bytes()
        path.write_bytes(content)
        code, _, err = cli("info", built, "--verify")
        assert code == 1
        assert path.name in err
        with pytest.raises(lexpack.DamagedError):
            lexpack.build(SAMPLE, built)
        path.write_bytes(original)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    text = lexpack.Text(characters=True, lowercase=True, start="<s>")
    lexpack.build(SAMPLE / "dev.txt", folder, fields={"text": text, "label": lexpack.Label()})
    return folder


@contextlib.contextmanager
def tampered(original):
    """Give a copy to alter. It must then work or raise lexpack's own error."""
    copy = original.with_name("copy")
    shutil.rmtree(copy, ignore_errors=True)
    yield shutil.copytree(original, copy)
    with contextlib.suppress(lexpack.LexpackError):
        data = lexpack.load(copy)
        for corpus in data.values():
            list(corpus.batches(7, shuffle=True, bucket=True, ngrams=2, max_length=9))
            list(corpus)
            list(corpus.bow())
        data.encoder(["Some 新 text", ""])
        data.encoder.tokenize("İΣ text")
        lexpack.info(data)


def altered(value, data):
    """Replace one part of a JSON value."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 9)):
        key = data.draw(
            st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))
        )
        value[key] = altered(value[key], data)
        return value
    return data.draw(
        st.sampled_from([None, -1, 0, 3, 300, 2**31, 2**70, 1.5, "", "../x", "tags", [], {}])
    )


@given(data=st.data())
def test_any_manifest_with_a_right_checksum_is_safe(original, data):
    with tampered(original) as copy:
        body = json.loads((copy / "manifest.json").read_bytes())
        del body["checksum"]
        key = data.draw(st.sampled_from(["columns", "splits", "files"]))
        holder = body if key == "files" else body["content"]
        holder[key] = altered(holder[key], data)
        (copy / "manifest.json").write_text(json.dumps({**body, "checksum": json_checksum(body)}))


@given(data=st.data())
def test_any_file_with_a_right_checksum_is_safe(original, data):
    with tampered(original) as copy:
        manifest = read_manifest(copy)
        entry = data.draw(st.sampled_from(manifest.files))
        path = copy / manifest.folder / entry.name
        content = bytearray(path.read_bytes())
        if path.suffix == ".json":
            content = json.dumps(altered(json.loads(content), data)).encode()
        else:
            for position in data.draw(st.lists(st.integers(0, len(content) - 1), max_size=4)):
                content[position] = data.draw(st.sampled_from([0, 1, 0x7F, 0xFF]))
        path.write_bytes(content)
        new = replace(entry, size=len(content), checksum=checksum(content))
        files = tuple(new if each is entry else each for each in manifest.files)
        (copy / "manifest.json").write_bytes(replace(manifest, files=files).to_json())
