"""Workers read their own parts of a source, and need no disk in common with the caller."""

import gzip
import json
import pickle
from concurrent.futures import Executor, Future

import pyarrow as pa
import pytest
from pyarrow import parquet

import lexpack
from lexpack import ConflictError, InputError
from lexpack.errors import StoreError
from lexpack.sample import SAMPLE

ROWS = [{"text": f"row{n} has word{n % 37}", "label": "abc"[n % 3]} for n in range(1600)]


class Far(Executor):
    """Runs each task on a pickled copy, and keeps all that it was sent."""

    sent = b""

    def submit(self, function, job):
        self.sent += (message := pickle.dumps((function, job)))
        function, job = pickle.loads(message)
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(job))))
        return future


def write_gzip(folder, rows, files=8):
    step = len(rows) // files
    for number in range(files):
        lines = "".join(f"{json.dumps(row)}\n" for row in rows[number * step :][:step])
        (folder / f"part-{number}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))


def write_parquet(folder, rows):
    parquet.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet", row_group_size=90)


@pytest.fixture
def source(tmp_path, shrink):
    shrink(thread_block=1500, process_block=1500, least_shard=8000)
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def client(only_in_urls, cluster):
    with cluster() as client:
        yield client


@pytest.mark.parametrize("write", [write_gzip, write_parquet])
@pytest.mark.parametrize("sent_counts", [0, 2**24])
def test_no_text_is_sent_to_a_worker(source, tmp_path, content, shrink, write, sent_counts):
    shrink(sent_counts=sent_counts)
    write(source, ROWS)
    data = lexpack.build(source, tmp_path / "out", executor=(far := Far()))
    assert b"row1500 has" not in far.sent
    assert content(data) == content(lexpack.build(source)) == content(lexpack.build(ROWS))


def test_one_large_compressed_file_is_still_shared_among_the_workers(source, monkeypatch, content):
    monkeypatch.setattr("lexpack.dataset.workers.cores", lambda: 4)
    write_gzip(source, ROWS, files=1)
    assert content(lexpack.build(source, executor=(far := Far()))) == content(lexpack.build(ROWS))
    assert b"row1500 has" in far.sent


@pytest.mark.parametrize(
    ("write", "place"), [(write_gzip, r"part-7\.jsonl\.gz, line 101"), (write_parquet, "row 1501")]
)
def test_a_worker_names_the_place_of_a_bad_row(source, write, place):
    write(source, [*ROWS[:1500], {"text": "a text", "label": None}, *ROWS[1501:]])
    with pytest.raises(InputError, match=f"{place}: it has no label"):
        lexpack.build(source, executor=Far())


def test_other_processes_are_given_no_local_path(store, source, tmp_path, content, shrink):
    shrink(sent_counts=0)
    write_gzip(source, ROWS)
    data = lexpack.build(store.upload(source, "in"), store.url("out"), executor=(far := Far()))
    assert tmp_path.name.encode() not in far.sent
    assert content(data) == content(lexpack.build(ROWS))
    assert len(store.folders("out")) == 1


def test_rows_from_workers_replace_a_dataset_only_if_they_are_equal(store):
    lexpack.build(ROWS, store.url("out"))
    lexpack.build(ROWS, store.url("out"), executor=Far())
    with pytest.raises(ConflictError, match="rows or their tokens"):
        lexpack.build(ROWS[1:], store.url("out"), executor=Far())


def test_shards_that_were_replaced_before_they_were_fetched_say_so(store):
    data = lexpack.build(ROWS, store.url("out"), executor=Far())
    lexpack.build(["new"], store.url("out"), overwrite=True)
    with pytest.raises(StoreError, match="Load it again"):
        data["train"][0]


def test_a_cluster_builds_from_a_store_into_a_store(
    store, only_in_urls, client, source, tmp_path, cli, content
):
    write_parquet(source, ROWS)
    for name, local in {"sample": SAMPLE, "parquet": source}.items():
        store.upload(local, name)
        urls = [store.url(each, only_in_urls) for each in (name, f"{name}.out")]
        run = cli("build", *urls, "--json", "--scheduler", client.scheduler.address)
        expected = lexpack.build(local)
        tokens = expected["train"].lengths().sum()
        assert json.loads(run.out)["splits"]["train"]["tokens"] == tokens
        assert not list(tmp_path.glob("cache/**/*.arrow"))
    assert content(lexpack.load(urls[1])) == content(expected)
