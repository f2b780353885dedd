"""Building on a real Dask cluster of worker processes."""

import os
import signal

import pytest

import lexpack
from lexpack.dataset import workers
from lexpack.sample import SAMPLE


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    import distributed

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(workers, "PROCESS_BLOCK_BYTES", 1500)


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
