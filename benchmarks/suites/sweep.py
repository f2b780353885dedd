"""What no other suite times, on a tiny, a usual and a ten-times input, ranked by its distance.

The distance is lexpack's time over that of a peer or, where there is none, of the bytes: reading
the file, decoding it and splitting its lines. A command's bytes are read by a process that has
started NumPy, PyArrow and Numba.
"""

import csv
import json
import operator
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import rjieba
import tokenizers
from gensim.corpora import Dictionary
from sklearn.model_selection import train_test_split

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench, seconds_of

ROWS = {"tiny": 40, "usual": 10_000, "ten times": 100_000}
OTHER_SCRIPTS = ("Привет", "Ελλάδα", "مرحبا", "ひらがな", "한국어", "Ünïcödé", "👍🏽")
READ = "import sys, numba, numpy, pyarrow; open(sys.argv[1], encoding='utf-8').read().split('\\n')"
SECONDS_A_TOOL = 0.25


class Job(NamedTuple):
    """Our way and a peer's. `agree` is given what the two returned."""

    name: str
    ours: Callable[[], Any]
    peer: str
    theirs: Callable[[], Any]
    agree: Callable[[Any, Any], bool] = lambda ours, theirs: True


def mixed_rows(bench: Bench, count: int) -> list[tuple[str, str]]:
    """Rows of a headline, a word of another script and a banking query."""
    with (bench.data / "banking77" / "train.csv").open(encoding="utf-8", newline="") as file:
        queries = [" ".join(row["text"].split()) for row in csv.DictReader(file)]
    rows = zip(workloads.read_rows(workloads.news(bench)), cycle(OTHER_SCRIPTS), cycle(queries))
    return [
        (" ".join([*text.split(), word, query]), f"topic{int(label) % 4}")
        for (text, label), word, query in islice(rows, count)
    ]


def written(bench: Bench, name: str, lines) -> Path:
    path = bench.fresh_path(name)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def numbered(rows) -> dict[str, int]:
    """Count and number lists of tokens in plain Python. Returns the vocabulary."""
    rows = list(rows)
    ids = {token: id for id, (token, _) in enumerate(Counter(chain(*rows)).most_common())}
    np.fromiter(map(ids.__getitem__, chain(*rows)), np.uint32)
    return ids


def with_polars(read: Callable[[], pl.DataFrame], text=pl.col("text")) -> pl.Series:  # noqa: B008
    """Count and number words. Returns the vocabulary."""
    words = read()["text"].to_frame().select(text.str.split(" "))["text"]
    vocabulary = words.explode().value_counts(sort=True)["text"]
    words.cast(pl.List(pl.Enum(vocabulary)))
    return vocabulary


def same_tokens(data, vocabulary) -> bool:
    return set(data.vocab["tokens"].tokens[2:]) == set(vocabulary)


def build_jobs(bench: Bench, rows, file: Path, of_bytes) -> Iterator[Job]:
    texts, labels = map(list, zip(*rows, strict=True))
    lists, frame = [text.split() for text in texts], pl.DataFrame({"text": texts, "label": labels})
    words = partial(lexpack.build, tokenizer="word")
    options = {"separator": "\t", "has_header": False, "quote_char": None}
    read = partial(pl.read_csv, **options, new_columns=["text", "label"])

    def polars_job(name, ours, read, *text):
        return Job(name, ours, "Polars", partial(with_polars, read, *text), same_tokens)

    def python_job(name, ours, tokens):
        return Job(name, ours, "plain Python", lambda: numbered(tokens()), same_tokens)

    def filtered():
        dictionary = Dictionary(map(str.split, texts))
        dictionary.filter_extremes(2, 0.5, None)
        return dictionary.token2id

    def split():
        train = train_test_split(np.arange(len(rows)), test_size=0.2, stratify=labels)[0]
        return with_polars(lambda: read(file)[train])

    def with_characters_and_tags():
        sentences = (part.split("\n") for part in conll.read_text("utf-8").strip().split("\n\n"))
        pairs = [[line.split("\t") for line in sentence] for sentence in sentences]
        numbered(token for sentence in pairs for token, _ in sentence)
        numbered([tag for _, tag in sentence] for sentence in pairs)
        return numbered([token for token, _ in sentence] for sentence in pairs)

    starts = range(0, len(rows), min(len(rows) // 4, 500))
    documents = (f"{' '.join(texts[at : at + starts.step])}\t{labels[at]}" for at in starts)
    long, folder = written(bench, "long.txt", documents), bench.fresh_path()
    for at in range(0, len(rows), 10):
        (folder / labels[at]).mkdir(parents=True, exist_ok=True)
        (folder / labels[at] / f"{at}.txt").write_text(" ".join(texts[at : at + 10]), "utf-8")
    tagged = ("".join(f"{token}\tB-{len(token) % 5}\n" for token in row) for row in lists[::4])
    conll = written(bench, "tags.conll", tagged)
    fields = {"words": lexpack.Text(tokenizer="word", characters=True), "ner": lexpack.Tags()}
    bpe, definition = tokenizers.ByteLevelBPETokenizer(), bench.fresh_path("tokenizer.json")
    bpe.train_from_iterator(texts[:2000], vocab_size=2000, show_progress=False)
    bpe.save(str(definition))
    stored, few = bench.fresh_path(), texts[::4]
    lexpack.build(file, stored)

    yield Job("build: mixed scripts", partial(lexpack.build, file), *of_bytes)
    yield Job("build: reuse", partial(lexpack.build, file, stored), *of_bytes)
    yield Job("build_vocab", partial(lexpack.build_vocab, file), *of_bytes)
    yield polars_job("build: long documents", partial(words, long), partial(read, long))
    lower = partial(words, file, lowercase=True)
    yield polars_job("build: lower-casing", lower, lambda: read(file), pl.all().str.to_lowercase())
    for name, table in ("Polars", frame), ("Arrow", frame.to_arrow()), ("tuples", rows):
        as_frame = partial(pl.DataFrame, table, ["text", "label"], orient="row")
        yield polars_job(f"build: from {name}", partial(words, table), as_frame)
    yield python_job("build: from token lists", partial(words, lists), lambda: lists)
    yield python_job(
        "build: many small files",
        partial(words, folder),
        lambda: (path.read_text("utf-8").split() for path in folder.glob("*/*")),
    )
    function = partial(lexpack.build, texts, tokenizer=str.split)
    yield python_job("build: a function", function, lambda: map(str.split, texts))
    jieba = partial(lexpack.build, few, tokenizer="jieba")
    yield Job("build: jieba", jieba, "rjieba alone", lambda: list(map(rjieba.cut, few)))
    yield Job(
        "build: byte-level BPE",
        partial(lexpack.build, few, tokenizer=f"hf:{definition}"),
        "tokenizers",
        lambda: [row.ids for row in bpe._tokenizer.encode_batch_fast(few)],
        lambda data, ids: data["train"].lengths().tolist() == list(map(len, ids)),
    )
    tags = partial(lexpack.build, conll, fields=fields)
    yield Job(
        "build: characters, tags", tags, "plain Python", with_characters_and_tags, same_tokens
    )
    filters = partial(words, texts, min_docs=2, max_doc_fraction=0.5)
    yield Job("build: document filters", filters, "gensim", filtered, same_tokens)
    yield Job("build: splitting", partial(words, file, test=0.2), "scikit-learn, Polars", split)


def library_jobs(bench: Bench, rows, data, model, of_bytes) -> Iterator[Job]:
    texts = [text for text, _ in rows]
    corpus, lexicon, bow = data["train"], data.vocab["tokens"], data["train"].bow()
    lists, ids = [text.split() for text in texts], dict(lexicon)
    tokens, dictionary = list(chain(*lists)), Dictionary(lists)
    numbers, saved = lexicon.encode(tokens), bench.fresh_path()
    data.vocab.save(saved)
    as_json = written(bench, "vocab.json", [json.dumps(ids)])
    groups = [texts[at : at + 32] for at in range(0, len(texts) // 4, 32)]

    def padded(group):
        found = [[ids[token] for token in text.split()] for text in group]
        width = max(map(len, found))
        return np.array([row + [0] * (width - len(row)) for row in found])

    def bags():
        return [dictionary.doc2bow(row) for row in lists]

    def same_entries(matrix, documents):
        return matrix.nnz == sum(map(len, documents))

    yield Job("load, and one row", lambda: lexpack.load(data.path)["train"][0], *of_bytes)
    yield Job("Dataset.verify", lambda: lexpack.load(data.path).verify(), *of_bytes)
    yield Job("Corpus.take", partial(corpus.take, np.arange(len(rows))[::-1]), *of_bytes)
    yield Job(
        "Encoder: batches of 32",
        lambda: [data.encoder(group)["input_ids"] for group in groups],
        "plain Python",
        lambda: list(map(padded, groups)),
        lambda ours, theirs: all(map(np.array_equal, ours, theirs, strict=True)),
    )
    yield Job("Encoder.encode", partial(data.encoder.encode, texts), *of_bytes)
    yield Job("Corpus.bow", lambda: corpus.bow().sparse(), "gensim", bags, same_entries)
    yield Job("Dataset.bow", lambda: data.bow(texts).sparse(), "gensim", bags, same_entries)
    yield Job(
        "BowCorpus.create, reshard",
        lambda: lexpack.BowCorpus.create(bench.fresh_path(), bow).reshard(20_000),
        *of_bytes,
    )
    for name, given, table in ("encode", tokens, ids), ("decode", numbers, lexicon.tokens):
        look_up = partial(lambda table, given: [table[each] for each in given], table, given)
        ours = partial(getattr(lexicon, name), given)
        yield Job(f"Lexicon.{name}", ours, "plain Python", look_up, operator.eq)
    yield Job(
        "Vocabulary.save",
        lambda: data.vocab.save(bench.fresh_path()),
        "JSON",
        lambda: bench.fresh_path().write_text(json.dumps(ids)),
    )
    yield Job(
        "Vocabulary.load",
        lambda: lexpack.Vocabulary.load(saved)["tokens"].tokens,
        "JSON",
        lambda: list(json.loads(as_json.read_bytes())),
        operator.eq,
    )
    yield Job("Classifier.load", partial(lexpack.Classifier.load, model.path), *of_bytes)
    yield Job("Classifier.evaluate", partial(model.evaluate, corpus), *of_bytes)
    yield Job(
        "Classifier.predict: one text at a time",
        lambda: [model.predict([text])[0] for text in texts[::40]],
        "itself, in one call",
        partial(model.predict, texts[::40]),
        operator.eq,
    )


def transformer_jobs(bench: Bench, rows, of_bytes) -> Iterator[Job]:
    """Pairs, tags, spans and packing, with RoBERTa's tokenizer."""
    name, texts = "hf:FacebookAI/roberta-base", [text for text, _ in rows]
    build = partial(lexpack.build, tokenizer=name)
    pairs = pl.DataFrame({"text": texts, "pair": texts[::-1]})
    words = [text.split() for text in texts]
    tagged = pl.DataFrame({"text": words, "tags": [["O"] * len(row) for row in words]})
    spans = [{"text": text, "spans": [[0, len(text), "ALL"]]} for text in texts]
    spanned = written(bench, "spans.jsonl", map(json.dumps, spans))
    fields = {"text": lexpack.Text(tokenizer=name), "spans": lexpack.Tags(spans=True)}
    plain = "a plain RoBERTa build", partial(build, texts)
    corpus, paired = build(texts)["train"], build(pairs, text="text", pair="pair")["train"]

    def epoch(corpus, size=32, **options):
        return lambda: sum(1 for _ in corpus.batches(size, shuffle=True, **options))

    yield Job("build: pairs", partial(build, pairs, text="text", pair="pair"), *plain)
    yield Job("build: tags on subwords", partial(build, tagged, tags="tags"), *plain)
    yield Job("build: spans", partial(lexpack.build, spanned, fields=fields), *plain)
    usual = "a plain epoch", epoch(corpus)
    yield Job("batches: pairs", epoch(paired, max_length=64), *usual)
    yield Job("batches: left padding", epoch(corpus, padding_side="left"), *usual)
    yield Job("batches: packed", epoch(corpus, None, max_tokens=2048, pack=True), *usual)
    yield Job("build: RoBERTa", plain[1], *of_bytes)


def model_jobs(bench: Bench, rows, file: Path, data, model, of_bytes) -> Iterator[Job]:
    texts, bow = [text for text, _ in rows], data["train"].bow()
    train = partial(lexpack.Classifier.train, file)
    usual, whole = ("plain training", train), ("predict", partial(model.predict, texts))
    lists, dictionary = [text.split() for text in texts], Dictionary(map(str.split, texts))

    yield Job("train: balanced", partial(train, balanced=True), *usual)
    yield Job(
        "train: a teacher",
        partial(train, teacher=model, unlabelled=[e[::-1] for e in texts]),
        *usual,
    )
    yield Job("audit", partial(lexpack.audit, file), *usual)
    yield Job("predict_table", lambda: model.predict_table(file, bench.fresh_path("a.csv")), *whole)
    yield Job("explain: one text in 100", lambda: list(map(model.explain, texts[::100])), *whole)
    yield Job("Classifier.save", lambda: model.save(bench.fresh_path()), *of_bytes)
    yield Job(
        "token_lists",
        lambda: list(bow.token_lists()),
        "str.split",
        lambda: list(map(str.split, texts)),
    )
    ours, theirs = (
        partial(lambda each: list(map(each.doc2bow, lists)), each)
        for each in (bow.id2word, dictionary)
    )
    yield Job("id2word.doc2bow", ours, "gensim", theirs)


def command_jobs(bench: Bench, rows, file: Path, data, model) -> Iterator[Job]:
    def process(*arguments):
        filled = (bench.fresh_path(each[4:]) if each[:4] == "NEW/" else each for each in arguments)
        subprocess.run([sys.executable, *filled], capture_output=True, check=True)

    known = data.vocab["tokens"].tokens[2::4]
    names = {
        "FILE": file,
        "DATA": data.path,
        "MODEL": model.path,
        "LINE": written(bench, "line.txt", [rows[0][0]]),
        "VECTORS": written(bench, "words.vec", (token + " 0.125" * 50 for token in known)),
    }
    for command in (
        "build FILE NEW/data",
        "show DATA --limit 10",
        "info DATA --verify --html NEW/page.html",
        "vocab DATA NEW/vocab.txt",
        "vectors DATA VECTORS NEW/matrix.npy",
        "convert DATA NEW/corpus.mm",
        "train FILE NEW/model",
        "evaluate MODEL FILE --split train --errors NEW/errors.csv --html NEW/page.html",
        "audit FILE --out NEW/suspects.csv --html NEW/page.html",
        "predict MODEL FILE --out NEW/answers.csv",
        "predict MODEL FILE",
        "predict MODEL LINE",
    ):
        arguments = (str(names.get(word, word)) for word in command.split())
        ours = partial(process, "-m", "lexpack", *arguments)
        yield Job(
            f"lexpack {command[:36]}", ours, "the bytes", partial(process, "-c", READ, str(file))
        )


def jobs(bench: Bench, count: int) -> Iterator[Job]:
    rows = mixed_rows(bench, count)
    file = written(bench, "mixed.txt", map("\t".join, rows))
    of_bytes = "the bytes", lambda: file.read_text("utf-8").split("\n")
    data = lexpack.build(file, bench.fresh_path(), tokenizer="word")
    model = lexpack.Classifier.train(data, bench.fresh_path())
    yield from build_jobs(bench, rows, file, of_bytes)
    yield from library_jobs(bench, rows, data, model, of_bytes)
    yield from transformer_jobs(bench, rows, of_bytes)
    yield from model_jobs(bench, rows, file, data, model, of_bytes)
    yield from command_jobs(bench, rows, file, data, model)


def median_seconds(tool: Callable[[], Any], repeats: int) -> float:
    runs = [seconds_of(tool)]
    while len(runs) < repeats and sum(runs) < SECONDS_A_TOOL:
        runs.append(seconds_of(tool))
    return statistics.median(runs)


def run(bench: Bench) -> None:
    times: dict[tuple[str, str], list[list[float]]] = {}
    for size, count in ROWS.items():
        for name, ours, peer, theirs, agree in jobs(bench, count):
            if size != "ten times":  # This also loads the kernels, some of which need bulk.
                assert agree(ours(), theirs()), f"{name} disagrees with {peer}"
            pair = [median_seconds(tool, bench.repeats) for tool in (ours, theirs)]
            times.setdefault((name, peer), []).append(pair)
            seconds = dict(zip(("lexpack", peer), pair, strict=True))
            job = f"{name}, {size}"
            bench.results.append({"job": job, "seconds": seconds, "against": peer, "target": None})

    print(f"{'ms (distance), furthest first':<48}{''.join(f'{size:>19}' for size in ROWS)}  growth")
    for (name, peer), own in sorted(times.items(), key=lambda e: e[1][-1][1] / e[1][-1][0]):
        cells = "".join(
            f"{ours * 1000:>10,.1f} {f'({ours / theirs:.2f})':>8}" for ours, theirs in own
        )
        print(f"{name:<48}{cells}{own[-1][0] / own[-2][0]:>7.1f}×  against {peer}")
