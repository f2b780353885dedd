"""Building on a real Dask cluster of worker processes."""

import itertools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import lexpack
from lexpack.sample import SAMPLE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(cluster):
    with cluster() as client:
        yield client


@pytest.fixture(autouse=True)
def small_blocks(shrink):
    shrink(process_block=1500)


def content(data):
    rows = [[(row["input_ids"].tolist(), row["labels"]) for row in each] for each in data.values()]
    return rows, {name: (each.tokens, each.counts.tolist()) for name, each in data.vocab.items()}


@pytest.mark.parametrize("stored", [False, True])
def test_a_cluster_gives_the_same_rows_and_ids(client, tmp_path, stored):
    data = lexpack.build(SAMPLE, tmp_path if stored else None, lowercase=True, executor=client)
    assert content(data) == content(lexpack.build(SAMPLE, lowercase=True))


def test_the_command_reaches_a_scheduler_with_relative_paths(client, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("text,label\n" + '"a, b",x\nc d,y\n' * 300)
    (tmp_path / "rows.txt").write_text("a b\tx\nc d\ty\n" * 300)
    for name in ("rows.csv", "rows.txt"):
        assert cli("build", name, f"{name}.out", "--scheduler", client.scheduler.address).code == 0
        assert content(lexpack.load(f"{name}.out")) == content(lexpack.build(name))


def test_bad_input_on_a_worker_names_its_line(client, tmp_path):
    (tmp_path / "train.txt").write_text("some text\t1\n" * 5000 + "no label\n")
    with pytest.raises(lexpack.InputError, match="line 5001"):
        lexpack.build(tmp_path / "train.txt", tmp_path / "out", executor=client)
    assert not (tmp_path / "out").exists()


def test_a_worker_killed_in_mid_build_changes_nothing(client, tmp_path):
    fatal = (SAMPLE / "train.txt").read_text(encoding="utf-8").split("\n")[150].split("\t")[0]
    marker = tmp_path / "killed"

    def dying(text):
        if text == fatal and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return text.split()

    data = lexpack.build(SAMPLE, tmp_path / "out", tokenizer=dying, executor=client)
    assert marker.exists()
    data.verify()
    assert content(data) == content(lexpack.build(SAMPLE, tokenizer="word"))


def test_no_task_runs_on_after_a_build_has_failed(client, tmp_path):
    def slow(text):
        if text == "fatal":
            time.sleep(0.3)
            raise ValueError("fatal")
        time.sleep(0.01)
        with (tmp_path / "calls").open("a") as file:
            file.write("x")
        return [text]

    with pytest.raises(ValueError, match="fatal"):
        lexpack.build(["fatal", *["text"] * 400], tmp_path / "out", tokenizer=slow, executor=client)
    calls = (tmp_path / "calls").stat().st_size
    client.gather([client.submit(len, "", workers=[e], pure=False) for e in client.nthreads()])
    assert (tmp_path / "calls").stat().st_size == calls
    assert not (tmp_path / "out").exists()


def test_tasks_are_queued_while_a_cluster_has_no_workers():
    both_began, first = threading.Barrier(2, timeout=30), itertools.count()

    def meeting(job):
        if next(first) < 2:
            both_began.wait()
        return job[0](job[1])

    class Pool(ThreadPoolExecutor):
        def submit(self, function, job):
            return super().submit(meeting, (function, job))

    with Pool(2) as pool:
        empty = SimpleNamespace(nthreads=dict, get_executor=lambda pure: pool, status="running")
        assert len(lexpack.build(["some text"] * 300_000, executor=empty)["train"]) == 300_000
