import os
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
# The hub's HTTP client raises OverflowError if it is told to wait for more than 2**31 milliseconds.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 10**6:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(10**6)

settings.register_profile(
    "lexpack",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("lexpack")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"auto_tokenizer", "cluster"}.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    folder = os.environ.get("LEXPACK_TEST_DATA")
    if not folder:
        pytest.skip("LEXPACK_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def gensim():
    """It has no wheel for this Python, so only `make test-all` installs it."""
    return pytest.importorskip("gensim")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Start Dask worker processes on loopback, with the present environment, and give a client."""

    @contextmanager
    def cluster(workers=2, threads=1):
        import distributed

        with (
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                local_directory=tmp_path_factory.mktemp("dask"),
            ) as started,
            distributed.Client(started, set_as_default=False) as client,
        ):
            yield client

    return cluster


# Sizes that no option sets. Tests lower them, so that a small input crosses every boundary.
SIZES = {
    "thread_block": "dataset.workers.THREAD_BLOCK_BYTES",
    "process_block": "dataset.workers.PROCESS_BLOCK_BYTES",
    "held_ids": "dataset.passes.HELD_BYTES",
    "sent_counts": "dataset.tasks.SENT_BYTES",
    "least_shard": "dataset.passes.LEAST_SHARD_BYTES",
    "most_shard": "dataset.passes._MOST_SHARD_BYTES",
    "stretch": "encoding.stretches.STRETCH_BYTES",
    "least_chinese": "encoding.splitter.LEAST_CHINESE_BYTES",
    "kept_rows": "sources.holdout._KEPT_BYTES",
    "file_part": "storage.lines.PART_BYTES",
    "longest_row": "storage.lines.MAX_ROW_BYTES",
    "matrix_in_memory": "bow.matrix.MEMORY_BYTES",
    "vector_block": "vectors.file.BLOCK_BYTES",
    "vector_head": "vectors.file._HEAD_BYTES",
    "vector_rows": "vectors.file._BLOCK_ROWS",
}


@pytest.fixture
def shrink(monkeypatch):
    def shrink(**sizes):
        for name, size in sizes.items():
            monkeypatch.setattr(f"lexpack.{SIZES[name]}", size)

    return shrink


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""
    from lexpack.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
