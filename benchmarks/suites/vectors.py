"""Making an embedding matrix from 100,000 × 300 word vectors."""

import gzip
import mmap
import shutil
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import lexpack
from benchmarks.harness import Bench
from benchmarks.workloads import kept

WORDS, WIDTH, WANTED = 100_000, 300, 4_762


def run(bench: Bench) -> None:
    words = _words()
    text = kept(bench, "vectors.txt", partial(_text_lines, words))
    packed = _made(bench, "vectors.txt.gz", partial(_compress, text))
    binary = _made(bench, "vectors.bin", partial(_write_binary, words))
    chosen = np.random.default_rng(1).choice(WORDS, WANTED, replace=False)
    few, every = lexpack.Lexicon([words[row] for row in chosen]), lexpack.Lexicon(words)
    jobs = [
        (f"{WANTED:,} words, text", text, few, 2),
        (f"{WANTED:,} words, gzip", packed, few, 3),
        (f"{WANTED:,} words, binary", binary, few, None),
        ("every word, text", text, every, None),
        ("every word, binary", binary, every, None),
    ]
    for job, path, lexicon, target in jobs:
        loop = _careful_binary_loop if path == binary else _careful_loop
        tools = {
            "lexpack": partial(_lexpack, path, lexicon),
            "a careful loop": partial(loop, path, lexicon.tokens),
        }
        if lexicon is every:  # gensim cannot skip rows, so it takes as long for a few.
            tools["gensim"] = partial(_gensim, path, path == binary)
        size = path.stat().st_size / 1e6
        bench.compare(f"vectors: {job} ({size:.0f} MB)", tools, check=_same, target=target)

    tracemalloc.start()
    matrix = _lexpack(text, few)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note = f"of which the matrix is {matrix.nbytes / 1e6:.1f} MB"
    bench.record(f"vectors: peak allocation for {WANTED:,} words, text", peak / 1e6, "MB", note)


def _same(matrices: Mapping[str, np.ndarray]) -> None:
    for name, matrix in matrices.items():
        assert np.array_equal(matrix, matrices["lexpack"]), name


def _lexpack(path: Path, lexicon: lexpack.Lexicon) -> np.ndarray:
    return lexpack.load_vectors(path, lexicon).matrix


def _gensim(path: Path, is_binary: bool) -> np.ndarray:
    from gensim.models import KeyedVectors

    return KeyedVectors.load_word2vec_format(path, binary=is_binary).vectors


def _careful_loop(path: Path, tokens: list[str]) -> np.ndarray:
    """Read bytes through a large buffer, and give only the lines that match to NumPy's parser."""
    ids = {token.encode(): index for index, token in enumerate(tokens)}
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffering=2**20) as file:
        matrix = np.zeros((len(ids), int(file.readline().split()[1])), np.float32)
        matches = {}
        for line in file:
            space = line.find(b" ")
            index = ids.pop(line[:space], None)
            if index is not None:
                matches[index] = line[space:]
    matrix[list(matches)] = np.loadtxt(matches.values(), np.float64, comments=None)
    return matrix


def _careful_binary_loop(path: Path, tokens: list[str]) -> np.ndarray:
    ids = {token.encode(): index for index, token in enumerate(tokens)}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        rows, width = map(int, content.readline().split())
        matrix, position = np.zeros((len(ids), width), np.float32), content.tell()
        for _ in range(rows):
            space = content.find(b" ", position)
            index = ids.pop(content[position:space].lstrip(b"\n"), None)
            position = space + 1 + 4 * width
            if index is not None:
                matrix[index] = np.frombuffer(content, "<f4", width, space + 1)
    return matrix


def _words() -> list[str]:
    """Distinct made-up words of one to three Chinese characters."""
    generator, words = np.random.default_rng(0), {}
    while len(words) < WORDS:
        codes = generator.integers(0x4E00, 0x9FA5, generator.integers(1, 4))
        words["".join(map(chr, codes))] = None
    return list(words)


def _rows(words: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    generator = np.random.default_rng(0)
    return ((word, generator.normal(0, 0.4, WIDTH)) for word in words)


def _text_lines(words: list[str]) -> Iterator[str]:
    """Six decimals and a trailing space, as the word2vec program writes them."""
    yield f"{WORDS} {WIDTH}\n"
    template = "%s " + "%f " * WIDTH + "\n"
    for word, vector in _rows(words):
        yield template % (word, *vector.tolist())


def _write_binary(words: list[str], path: Path) -> None:
    with path.open("wb") as file:
        file.write(f"{WORDS} {WIDTH}\n".encode())
        for word, vector in _rows(words):
            file.write(f"{word} ".encode() + vector.astype("<f4").tobytes() + b"\n")


def _compress(source: Path, path: Path) -> None:
    with source.open("rb") as file, gzip.open(path, "wb", compresslevel=4) as packed:
        shutil.copyfileobj(file, packed)


def _made(bench: Bench, name: str, write: Callable[[Path], None]) -> Path:
    path = bench.work / name
    if not path.exists():
        draft = bench.fresh_path()
        write(draft)
        draft.replace(path)
    return path
