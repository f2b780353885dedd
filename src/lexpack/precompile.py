"""Filling the kernel cache, by running small jobs that reach every kernel.

Numba compiles a kernel once for each mix of argument types. Those types follow from the width of
the ids, the tokenizer and the model, so the jobs vary all three.

To cover a new kernel, add a tokenizer to `_tokenizers`, or a function to `_JOBS`. A test fails for
a kernel that no job reaches. The `lexpack` logger names each compilation at the level DEBUG.
"""

import base64
import compileall
import json
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

import lexpack
from lexpack.batching.padding import pad_by_length
from lexpack.encoding.splitter import LEAST_CHINESE_BYTES
from lexpack.errors import LexpackError, MissingExtraError
from lexpack.models.inputs import Inputs
from lexpack.models.linear.format_1 import features_of_ids
from lexpack.models.replies import quick_replier
from lexpack.models.texts import open_texts
from lexpack.runtime.buffers import Ragged
from lexpack.runtime.jit import Compiled, recording
from lexpack.runtime.progress import log, track

type Rows = list[tuple[str, Any]]

# With so many distinct tokens or labels, an id takes 8, 16 and 32 bits.
_SIZES = (20, 300, 66_000)
_FEW = _SIZES[0]
_MANY_LABELS = 1100  # With over a thousand, the default model is trained in another way.
_TEXT = "Two words, <s> 两个词。"


def precompile() -> list[Compiled]:
    """Compile and store every kernel that is not in the cache yet, and return those.

    A kernel that only runs with a missing extra is left out. The package's Python files get their
    bytecode too, where their folder is writable.

    Raises:
        LexpackError: the cache cannot be written.
    """
    compileall.compile_dir(Path(__file__).parent, quiet=2)
    with _quietly(), recording() as compiled, track("Compiling", len(_JOBS)) as advance:
        for job in _JOBS:
            scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            with scratch as folder, suppress(MissingExtraError):
                job(Path(folder))
            if any(each.folder is None for each in compiled):
                raise LexpackError(
                    "The kernels cannot be stored. Set NUMBA_CACHE_DIR to a folder that is "
                    "writable and has room."
                )
            advance(1)
    return compiled


def precompile_predicting(model: lexpack.Classifier) -> None:
    """Answer a file of one line, so that the first `lexpack predict` finds its kernels.

    Starting the compiler takes longer than compiling those, and training has started it already.
    """
    with _quietly(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, options = _written(Path(folder, "texts.txt"), _TEXT), {}
        if model.encoder.text.pair is not None:
            path = _written(Path(folder, "pairs.tsv"), "text\tpair", f"{_TEXT}\t{_TEXT}")
            options = {"text": "text", "pair": "pair"}
        for _, rows in open_texts(path, model.encoder, options):
            model.predict(rows.columns["text"])


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the jobs' notes, which are about data that the user never gave."""

    def is_debug(record: logging.LogRecord) -> bool:
        return record.levelno == logging.DEBUG

    log.addFilter(is_debug)
    try:
        yield
    finally:
        log.removeFilter(is_debug)


def _words(count: int) -> list[str]:
    return [f"w{number}" for number in range(count)]


def _rows(types: int = _FEW, labels: int = 2) -> Rows:
    """Return rows with about so many distinct tokens and labels. The first row is repeated."""
    words, count = _words(types), max(labels, 40)
    rows = [
        (" ".join([f"r{row % 40}", *words[row::count]]), f"c{row % labels}") for row in range(count)
    ]
    return [*rows, rows[0], (_TEXT, "c0")]


def _splits(rows: Rows) -> dict[str, Rows]:
    """A small split has narrow provisional ids, whatever the width of its final ids."""
    return {"train": rows, "dev": [(f"r{at} w1", label) for at, (_, label) in enumerate(rows[:4])]}


def _labellings(labels: int) -> Iterator[tuple[Rows, dict[str, Any]]]:
    """Yield rows with one label each and rows with several, with the options that read them."""
    rows = _rows(labels=labels)
    yield rows, {"label": "label"}
    lists = [(text, sorted({label, "c0"})) for text, label in rows]
    yield lists, {"label": "label", "multi_label": True}


def _written(path: Path, *lines: str) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def _tokenizers(folder: Path, size: int) -> Iterator[dict[str, Any]]:
    """Yield the options of each kind of tokenizer, for a vocabulary of about `size` tokens.

    Those that need an extra come last, since a missing extra ends the job.
    """
    yield {"tokenizer": "basic", "max_size": size}
    yield {"tokenizer": "word", "max_size": size, "lowercase": True, "rank_by": "documents"}
    yield {"tokenizer": "char"}
    yield {"tokenizer": str.split, "max_size": size}
    yield {"tokenizer": _wordpiece(folder, size)}
    yield {"tokenizer": _byte_pairs(folder, size)}
    yield {"tokenizer": _unigram(folder, size)}


def _wordpiece(folder: Path, size: int) -> str:
    specials = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
    return f"hf:{_written(folder / 'vocab.txt', *specials, *_words(size))}"


def _byte_pairs(folder: Path, size: int) -> str:
    tokens = ["<s>", "w", *"0123456789", *_words(size)[10:], "w1"]
    model = {"type": "BPE", "vocab": {e: at for at, e in enumerate(tokens)}, "merges": ["w 1"]}
    split = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    return _tokenizer_file(folder, model=model, pre_tokenizer=split)


def _unigram(folder: Path, size: int) -> str:
    model = {"type": "Unigram", "unk_id": 0, "vocab": [[e, -1] for e in ["<s>", *_words(size)]]}
    split = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    empty = base64.b64encode((1024).to_bytes(4, "little") + bytes(1025)).decode()
    normalizer = {"type": "Precompiled", "precompiled_charsmap": empty}
    return _tokenizer_file(folder, model=model, pre_tokenizer=split, normalizer=normalizer)


def _tokenizer_file(folder: Path, **parts: Any) -> str:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": 0, "content": "<s>", "special": True, **flags}]
    definition = json.dumps({"version": "1.0", "added_tokens": added, **parts})
    return f"hf:{_written(folder / 'tokenizer.json', definition)}"


def _use_dataset(data: lexpack.Dataset) -> None:
    lexpack.info(data, max_length=4)
    for corpus in data.values():
        corpus[0]
        corpus.bow()
        next(iter(corpus.batches(2, padding_side="left")))
        if corpus.encoder.text.pair is None:
            next(iter(corpus.batches(None, max_tokens=2**20, pack=True)))
        next(iter(corpus.batches(2, shuffle=True, seed=0, ngrams=2)))
        next(iter(corpus.take([0, 1]).batches(None, max_tokens=2**20, bucket=True)))
        # Scoring divides a shard only if it has millions of scores, which no job should wait for.
        next(next(Inputs.of_corpus(corpus, ids_only=True)).blocks(1)).spelled()
    for texts in ([_TEXT], [_TEXT, ""]):
        data.encoder(texts if data.encoder.text.pair is None else [(e, e) for e in texts])


def _use_model(model: lexpack.Classifier, rows: Rows) -> None:
    texts = [text for text, _ in rows]
    for some in ([_TEXT], texts[:2], texts, [_TEXT * 4000], [" ".join(texts)]):
        model.predict(some)
    precompile_predicting(model)
    quick_replier(model)(_TEXT, None)
    model.explain(_TEXT)
    model.evaluate(rows[:3]).to_json()


def _read_layouts(folder: Path) -> None:
    rows = _rows()[:40]
    layouts = {
        "a.tsv": [f"{text}\t{label}" for text, label in rows],
        "b.csv": ["text,label", *(f'"{text}, ""q""",{label}' for text, label in rows)],
        "c.jsonl": [f'{{"text": "{text}", "label": {label[1:]}}}' for text, label in rows],
        "f.json": [json.dumps([{"text": text, "label": label} for text, label in rows])],
        "d.txt": [f"__label__{label} __label__all {text}" for text, label in rows],
        "e.conll": [f"{text.split()[0]} B-X\nword O\n" for text, _ in rows],
    }
    for name, lines in layouts.items():
        _use_dataset(lexpack.build(_written(folder / name, *lines), folder / name[0], dev=0.2))


def _build_datasets(folder: Path) -> None:
    lexpack.build(["中" * LEAST_CHINESE_BYTES])
    for size in _SIZES:
        for rows, options in _labellings(size):
            _use_dataset(lexpack.build(_splits(rows), **options))
            lexpack.build(2 * rows, test=0.2, **options)


def _build_fields(folder: Path) -> None:
    fields = {
        "text": lexpack.Text("text", tokenizer="word", characters=True, start="<s>"),
        "tags": lexpack.Tags("tags"),
    }
    for size in _SIZES:
        words = [chr(0x20000 + number) for number in range(size)]
        rows = [{"text": some, "tags": some} for some in (words, words[:2], words[:2])]
        splits = {"train": rows, "dev": rows[1:]}
        _use_dataset(lexpack.build(splits, fields=fields, rank_by="documents"))


def _tokenize(folder: Path) -> None:
    for size in _SIZES:
        with suppress(MissingExtraError):
            for options in _tokenizers(folder, size):
                for types in (_FEW, _SIZES[-1]):
                    data = lexpack.build(_splits(rows := _rows(types)), **options)
                    _use_dataset(data)
                    _use_model(lexpack.Classifier.train(data, epochs=1), rows)


def _build_for_transformers(folder: Path) -> None:
    for size in _SIZES:
        tokenizer, words = _wordpiece(folder, size), _words(size)
        pairs = [(text, text, label) for text, label in _rows(size)]
        data = lexpack.build(pairs, tokenizer=tokenizer, text=0, pair=1, label=2)
        _use_dataset(data)
        for rows in (Inputs.of([("a", "b")], data.encoder), *Inputs.of_corpus(data["train"])):
            ids, firsts = rows.sequences()
            next(pad_by_length(ids, data.encoder.columns, 2**20, firsts))
            rows.parts()["pair"].strings()
        tagged = [(some, some) for some in (words, words[:2], words[:2])]
        _use_dataset(lexpack.build({"train": tagged, "dev": tagged[1:]}, tokenizer=tokenizer))
    fields = {"text": lexpack.Text(0), "tags": lexpack.Tags(1, spans=True)}
    lexpack.build([(_TEXT, [[0, 3, "NUMBER"]])], fields=fields)


def _train_linear(folder: Path) -> None:
    for rows, options in (*_labellings(2), *_labellings(_MANY_LABELS)):
        lexpack.Classifier.train(rows, folder, balanced=True, overwrite=True, **options)
        _use_model(teacher := lexpack.Classifier.load(folder), rows)
        lexpack.Classifier.train(rows, teacher=teacher, unlabelled=["w1 w2", "w3"], **options)
        lexpack.audit(rows, folds=2, **options)


def _train_network(folder: Path) -> None:
    rows = _rows()
    _use_model(lexpack.Classifier.train(rows, model="textcnn", epochs=1, device="cpu"), rows)


def _score_format_1(folder: Path) -> None:
    """No job can train a model of format 1 any more."""
    offsets = np.array([0, 1])
    features_of_ids(Ragged(np.zeros(1, np.uint32), offsets), Ragged(np.ones(1, np.uint8), offsets))


def _read_vectors(folder: Path) -> None:
    (folder / "a.bin").write_bytes(b"1 2\nw1 " + np.array([0.1, 0.2], "<f4").tobytes() + b"\n")
    for path in (folder / "a.bin", _written(folder / "a.txt", "w1 0.1 0.2", "w2 0.3 0.4")):
        data = lexpack.build(_rows(), pretrained_words=path, add_pretrained=1)
        lexpack.load_vectors(path, data.vocab["tokens"]).missing()


def _convert_bags(folder: Path) -> None:
    bags = lexpack.build(_rows())["train"].bow()
    stored = lexpack.BowCorpus.create(folder / "matrix", bags)
    for layout in ("uci", "low", "mm"):
        for corpus in (bags, stored):
            corpus.write(folder / f"a.{layout}", layout)
        lexpack.read_bow(folder / f"a.{layout}").write(folder / "b.low", "low")


_JOBS: tuple[Callable[[Path], None], ...] = (
    _read_layouts,
    _build_datasets,
    _build_fields,
    _tokenize,
    _build_for_transformers,
    _train_linear,
    _train_network,
    _score_format_1,
    _read_vectors,
    _convert_bags,
)
