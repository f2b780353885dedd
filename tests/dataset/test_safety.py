"""Reruns, changing sources and paths: ways to lose data or to mix it."""

import errno
import gzip
import os
import stat
import subprocess
import sys
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path

import pytest

import lexpack
from lexpack import BowCorpus, InputError, Vocabulary
from lexpack.sample import SAMPLE


class Rerunning(Executor):
    """Runs each task at once. `rerun` runs them all again, as Dask does when it loses a worker."""

    def __init__(self, before=lambda: None):
        self.tasks, self.before = [], before

    def submit(self, function, job):
        self.before()
        self.tasks.append((function, job))
        future = Future()
        future.set_result(function(job))
        return future

    def rerun(self):
        for function, job in self.tasks:
            with suppress(OSError):
                function(job)


def test_a_task_that_runs_again_during_the_commit_touches_no_published_file(tmp_path, monkeypatch):
    executor, rename, unlink = Rerunning(), Path.rename, Path.unlink

    def rerunning(path, target):
        if Path(target).name.startswith("data-"):
            before = {each: each.stat().st_mtime_ns for each in path.iterdir()}
            executor.rerun()
            assert {each: each.stat().st_mtime_ns for each in path.iterdir()} == before
            reruns.append(path)
        return rename(path, target)

    reruns = []
    monkeypatch.setattr(Path, "rename", rerunning)
    monkeypatch.setattr(Path, "unlink", lambda p, **o: p.suffix == ".waiting" or unlink(p, **o))
    lexpack.build(SAMPLE, tmp_path, executor=executor)
    executor.rerun()
    lexpack.load(tmp_path).verify()
    assert len(reruns) == 1
    assert len([each for each in tmp_path.iterdir() if each.is_dir()]) == 1


def replace_keeping_size_and_time(path):
    status, new = path.stat(), path.with_suffix(".new")
    new.write_text(path.read_text().replace("good", "fine"))
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    new.replace(path)


@pytest.mark.parametrize("job", [lexpack.build, lexpack.build_vocab, lexpack.Classifier.train])
@pytest.mark.parametrize("change", [replace_keeping_size_and_time, Path.unlink])
def test_a_source_that_changes_during_a_job_in_memory_stops_it(tmp_path, job, change):
    path, pending = tmp_path / "rows.tsv", [change]
    path.write_text("a good film\tpos\na bad film\tneg\n" * 20)
    with pytest.raises(InputError, match=r"rows\.tsv changed while it was being read"):
        job(path, executor=Rerunning(lambda: pending and pending.pop()(path)))


def test_a_class_list_that_is_edited_before_it_is_fingerprinted_stops_the_build(tmp_path):
    (tmp_path / "train.txt").write_text("a good film\t0\na bad film\t1\n" * 20)
    (tmp_path / "class.txt").write_text("pos\nneg\n")
    editing = Rerunning(lambda: (tmp_path / "class.txt").write_text("neg\npos\n"))
    with pytest.raises(InputError, match=r"class\.txt changed"):
        lexpack.build(tmp_path, tmp_path / "out", executor=editing)
    assert lexpack.build(tmp_path, tmp_path / "out").vocab["labels"].tokens == ["neg", "pos"]


VOCAB = Vocabulary.from_tokens([["a", "b"]])
BOW = BowCorpus.from_documents([[(0, 1)]], id2word=["a"])
WRITERS_AND_READERS = {
    "v.json": (VOCAB.save, Vocabulary.load),
    "resumed.json": (lambda path: Vocabulary.resume(path, lambda: VOCAB), Vocabulary.load),
    "matrix": (lambda path: BowCorpus.create(path, BOW), BowCorpus.load),
    "corpus.mm": (BOW.write, lexpack.read_bow),
    "data": (lambda path: lexpack.build(["a"], path), lexpack.load),
    "model": (lambda path: lexpack.Classifier.train(SAMPLE, path), lexpack.Classifier.load),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    yield tmp_path
    assert not list((tmp_path / "work").iterdir())


@pytest.mark.parametrize("name", WRITERS_AND_READERS)
def test_a_tilde_is_home_and_a_url_that_cannot_be_used_is_refused(home, name):
    write, read = WRITERS_AND_READERS[name]
    write(f"~/{name}")
    assert (home / name).exists()
    assert read(f"~/{name}")
    for function in (write, read, lexpack.build):
        for url in (f"ftp://key:secret@127.0.0.1/{name}", Path(f"s3://key:secret@bucket/{name}")):
            with pytest.raises(InputError, match=r"^\w+://\.\.\. is a URL") as refusal:
                function(url)
            assert "secret" not in str(refusal.value)


def test_the_commands_treat_paths_alike(home, cli):
    assert cli("build", SAMPLE, "~/data").code == 0
    assert cli("info", "~/data", "--html=~/page.html").code == 0
    assert cli("convert", "~/data", "~/corpus.mm").code == 0
    assert "already exists" in cli("convert", "~/data", "~/corpus.mm").err
    assert "is a URL" in cli("vocab", "~/data", "ftp://127.0.0.1/v.json").err


@pytest.mark.parametrize(
    "name",
    ["vocab.x.txt", "words.txt", *(f"docword.x.txt.{e}" for e in ("vocab", "labels", "index"))],
)
def test_convert_replaces_no_file_unasked(tmp_path, cli, name):
    BOW.write(tmp_path / "in.mm")
    (tmp_path / name).write_text("mine")
    command = "convert", tmp_path / "in.mm", tmp_path / "docword.x.txt"
    command += "--write-vocab", tmp_path / "words.txt"
    assert f"{name} already exists" in cli(*command).err
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "docword.x.txt").exists()
    assert cli(*command, "--overwrite").code == 0


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/stdout")
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_standard_output_is_appended_to(tmp_path, flags):
    BOW.write(tmp_path / "in.mm")
    (tmp_path / "log").write_text("earlier\n")
    (tmp_path / "out").symlink_to("/dev/stdout")
    command = [sys.executable, "-m", "lexpack", "convert", "in.mm", "out", "--to", "low", *flags]
    with (tmp_path / "log").open("a") as log:
        subprocess.run(command, cwd=tmp_path, stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "earlier\n1\na\n"
    assert not list(tmp_path.glob("out.*"))


def test_a_share_that_cannot_sync_folders_takes_a_dataset(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    assert len(lexpack.build(SAMPLE, tmp_path)["train"]) == 240


@pytest.mark.parametrize("command", ["train", "build", "evaluate", "convert", "vocab"])
def test_a_missing_argument_is_refused(cli, command):
    code, _, err = cli(command, SAMPLE)
    assert code == 2
    assert "Missing argument" in err


def test_blank_lines_are_passed_over_up_to_a_limit(tmp_path):
    path, rows, blank = (
        tmp_path / "rows.tsv.gz",
        b"a good film\tpos\na bad film\tneg\n",
        b"\n" * 2**21,
    )
    path.write_bytes(gzip.compress(rows * 2 + blank + rows))
    assert len(lexpack.build(path)["train"]) == 6
    path.write_bytes(gzip.compress(blank + rows))
    with pytest.raises(InputError, match="over 1 MB of blank lines"):
        lexpack.build(path)


@pytest.mark.skipif(os.name == "nt", reason="limits the number of open files")
def test_a_shard_of_many_spilled_blocks_needs_few_open_files(tmp_path, shrink):
    import resource

    shrink(thread_block=40, held_ids=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 100, limits[1])
    )
    try:
        assert len(lexpack.build([f"text {at}" for at in range(900)], tmp_path)["train"]) == 900
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_failed_build_keeps_a_version_whose_manifest_is_missing(tmp_path):
    lexpack.build(SAMPLE, tmp_path / "out")
    (tmp_path / "out" / "manifest.json").rename(tmp_path / "kept")
    with pytest.raises(ZeroDivisionError):
        lexpack.build(["a"], tmp_path / "out", tokenizer=lambda text: 1 / 0)
    (tmp_path / "kept").rename(tmp_path / "out" / "manifest.json")
    lexpack.load(tmp_path / "out").verify()
