"""Bag-of-words files and sharded rows, against gensim, on documents drawn from KOS."""

import warnings
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
from gensim.corpora import LowCorpus, MmCorpus, UciCorpus
from gensim.corpora.sharded_corpus import ShardedCorpus
from gensim.matutils import corpus2csc

from benchmarks.harness import Bench
from lexpack import BowCorpus, read_bow

# Each format's peer, and the targets for reading and for writing.
FORMATS = {"uci": (UciCorpus, 6, 12), "low": (LowCorpus, 20, 10), "mm": (MmCorpus, None, None)}


def run(bench: Bench) -> None:
    kos = read_bow(bench.data / "uci_kos" / "docword.kos.txt")
    generator = np.random.default_rng(0)
    drawn = kos.sparse(generator.integers(len(kos), size=40_000))

    corpus = BowCorpus.from_documents(drawn[:32_000], id2word=kos.id2word)
    for format in FORMATS:
        _files(bench, corpus, format)

    # As wide as makes 1.2 GB in gensim's dense shards.
    commonest = np.sort(np.argsort(-drawn.sum(axis=0), kind="stable")[:3_750])
    _random_rows(bench, drawn[:, commonest], generator.integers(40_000, size=50).tolist())


def read_with_scipy(path: Path) -> scipy.sparse.csr_array:
    return scipy.io.mmread(path, spmatrix=False).tocsr()


def _files(bench: Bench, corpus: BowCorpus, format: str) -> None:
    """Each tool starts from, or ends with, its own form of the corpus."""
    peer, read_target, write_target = FORMATS[format]
    documents, words, matrix = list(corpus), dict(corpus.id2word), corpus.sparse()
    size = f"{matrix.nnz / 1e6:.1f} million entries"
    ours, theirs, scipys = (bench.fresh_path(f"x.{format}") for _ in range(3))

    def same_files(_: object) -> None:
        if format == "mm":
            assert all((read_with_scipy(path) != matrix).nnz == 0 for path in (ours, theirs))
        else:
            assert ours.read_bytes() == theirs.read_bytes()

    def scipy_write() -> None:
        with scipys.open("wb") as file:
            scipy.io.mmwrite(file, matrix)

    writers = {
        "lexpack": lambda: corpus.write(ours),
        "gensim": lambda: peer.save_corpus(str(theirs), documents, id2word=words),
        **({"SciPy": scipy_write} if format == "mm" else {}),
    }
    bench.compare(f"write {format}, {size}", writers, check=same_files, target=write_target)

    def gensim_read() -> None:
        for _ in peer(str(theirs)):
            pass  # Keeping the documents would only slow it.

    def same_documents(results: dict) -> None:
        expected = corpus2csc(peer(str(theirs)), results["lexpack"].dim).T
        assert (results["lexpack"].sparse() != expected).nnz == 0

    readers = {
        "lexpack": lambda: read_bow(theirs),
        "gensim": gensim_read,
        **({"SciPy": lambda: read_with_scipy(theirs)} if format == "mm" else {}),
    }
    bench.compare(f"read {format}, {size}", readers, check=same_documents, target=read_target)

    def as_pairs() -> BowCorpus:
        read = read_bow(theirs)
        for _ in read:
            pass
        return read

    tools = {"lexpack": as_pairs, "gensim": gensim_read}
    bench.compare(f"read {format} as Python pairs, {size}", tools, check=same_documents)


def _random_rows(bench: Bench, matrix: scipy.sparse.csr_array, rows: list[int]) -> None:
    """Each tool opens its store and reads the rows, in the order drawn, as one dense array."""
    ours = BowCorpus.create(bench.fresh_path(), matrix)
    dense, sparse = bench.fresh_path(), bench.fresh_path()
    with warnings.catch_warnings(action="ignore"):  # gensim warns about its own way of saving.
        ShardedCorpus.serialize(str(dense), list(ours), dim=ours.dim)
        ShardedCorpus.serialize(str(sparse), list(ours), dim=ours.dim, sparse_serialization=True)

    def same_rows(results: dict) -> None:
        assert all(np.array_equal(each, matrix[rows].toarray()) for each in results.values())

    def gensim_rows(path: Path) -> np.ndarray:
        stored = ShardedCorpus.load(str(path))
        return np.vstack([stored[row] for row in rows])

    tools = {
        "lexpack": lambda: BowCorpus.load(ours.path).dense(rows),
        "lexpack, already open": lambda: ours.dense(rows),
        "gensim": lambda: gensim_rows(dense),
        "gensim, sparse shards": lambda: gensim_rows(sparse),
    }
    job = f"{len(rows)} random rows of {len(ours):,}"
    bench.compare(job, tools, check=same_rows, target=1000, against="gensim")
    for name, path in ("lexpack", ours.path), ("gensim", dense), ("gensim, sparse shards", sparse):
        size = sum(file.stat().st_size for file in path.parent.rglob("*") if file.is_file())
        bench.record(f"that matrix on disk, {name}", size / 1e6, "MB")
