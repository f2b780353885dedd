"""Models with a pretrained encoder: hybrid, its student, and bert. It takes about half an hour."""

import time
from collections import defaultdict
from functools import partial
from statistics import mean

import numpy as np
import pyarrow as pa
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from benchmarks import labelled
from benchmarks.harness import Bench
from lexpack import Classifier
from lexpack.models.hybrid.embedder import embedded, open_embedder

FEW_ROWS, DRAWS = 500, 3
MOST_UNLABELLED = 20_000  # Only THUCNews has more.


def texts_of(rows):
    return [text for text, _ in rows]


def frozen_accuracy(encoder, train, test_vectors, test):
    """Score logistic regression on an encoder's sentence embeddings."""
    vectors = encoder.encode(texts_of(train), normalize_embeddings=True)
    regression = LogisticRegression(alpha=1 / 30, max_iter=1000).fit(vectors, [e for _, e in train])
    return regression.score(test_vectors, [label for _, label in test])


def run(bench: Bench) -> None:
    embedding(bench)
    whole_banking(bench)
    few_rows(bench)
    fine_tuning(bench)


def embedding(bench: Bench, device: str = "cpu", names=("banking77", "thucnews")) -> None:
    for name in names:
        _, test, encoder = labelled.load(bench.data, name)
        texts = list(dict.fromkeys(texts_of(labelled.shuffled(test, 0))))[:2000]
        ours = open_embedder(encoder, {"device": device}, pa.array(texts))
        peer = SentenceTransformer(encoder, device=device)

        def check(vectors):
            a, b = vectors["lexpack"][:, -1], vectors["sentence-transformers"]
            cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
            assert cosines.mean() > 0.99

        tools = {
            "lexpack": partial(embedded, ours, pa.array(texts)),
            "sentence-transformers": partial(peer.encode, texts),
        }
        job = f"embed 2,000 texts of {name}, {device}"
        bench.compare(job, tools, check=check, target=1.5 if device == "cpu" else None)


def whole_banking(bench: Bench) -> None:
    train, test, encoder = labelled.load(bench.data, "banking77")
    start = time.perf_counter()
    model = Classifier.train(train, bench.fresh_path(), model="hybrid", pretrained=encoder)
    note = f"trained in {time.perf_counter() - start:.0f} s"
    bench.score("hybrid, all of banking77", model.evaluate(test).accuracy, 94, note)


def few_rows(bench: Bench) -> None:
    """Train on 500 rows, then teach the default model with the other training texts."""
    means = defaultdict(list)
    for name in ("sst2", "trec", "banking77", "waimai", "thucnews"):
        train, test, encoder = labelled.load(bench.data, name)
        peer, scores = SentenceTransformer(encoder, device="cpu"), defaultdict(list)
        vectors = peer.encode(texts_of(test), normalize_embeddings=True)
        for draw in range(DRAWS):
            rows = labelled.shuffled(train, draw)
            few, more = rows[:FEW_ROWS], texts_of(rows[FEW_ROWS:][:MOST_UNLABELLED])
            models = {
                "default": Classifier.train(few),
                "hybrid": Classifier.train(few, model="hybrid", pretrained=encoder),
            }
            data = {"train": few, "test": test}  # So that no test text reaches the student.
            models["student"] = Classifier.train(data, teacher=models["hybrid"], unlabelled=more)
            scores["frozen"].append(frozen_accuracy(peer, few, vectors, test))
            for kind, model in models.items():
                scores[kind].append(model.evaluate(test).accuracy)
        for kind, each in scores.items():
            means[kind].append(mean(each))
        note = ", ".join(f"{kind} {each[-1]:.2%}" for kind, each in means.items())
        least = 100 * max(means["default"][-1], means["frozen"][-1]) - 0.5
        bench.score(f"hybrid, {FEW_ROWS} rows of {name}", means["hybrid"][-1], least, note)
        if name == "banking77":
            student_speed(bench, models["student"], models["hybrid"], texts_of(test))
    overall = {kind: mean(each) for kind, each in means.items()}
    note = f"default {overall['default']:.2%}, frozen {overall['frozen']:.2%}"
    bench.score(f"hybrid, {FEW_ROWS} rows, mean", overall["hybrid"], 79, note)
    bench.score("its student, mean", overall["student"], 100 * overall["hybrid"] - 1)


def student_speed(bench: Bench, student, teacher, texts) -> None:
    def check(answers):
        assert np.mean(np.equal(*answers.values())) > 0.8

    tools = {"lexpack": partial(student.predict, texts), "teacher": partial(teacher.predict, texts)}
    bench.compare(f"predict {len(texts):,} texts with a student", tools, check=check, target=300)


def fine_tuning(bench: Bench) -> None:
    train, test, encoder = labelled.load(bench.data, "banking77")
    by_label = defaultdict(list)
    for row in labelled.shuffled(train, 0):
        by_label[row[1]].append(row)
    few = [row for rows in by_label.values() for row in rows[:8]]
    peer = SentenceTransformer(encoder, device="cpu")
    frozen = frozen_accuracy(
        peer, few, peer.encode(texts_of(test), normalize_embeddings=True), test
    )
    data, more = {"train": few, "test": test}, texts_of(train)
    trainers = {
        "fasttext": partial(Classifier.train, few),
        "textcnn": partial(Classifier.train, few, model="textcnn"),
        "hybrid": partial(Classifier.train, few, model="hybrid", pretrained=encoder),
        "student": lambda: Classifier.train(data, teacher=models["hybrid"], unlabelled=more),
        "bert": partial(Classifier.train, few, model="bert", pretrained=encoder),
    }
    models = {}
    for kind, trainer in trainers.items():
        start = time.perf_counter()
        model = models[kind] = trainer()
        middle = time.perf_counter()
        accuracy = mean(
            map(str.__eq__, model.predict(texts_of(test)), (e for _, e in test), strict=True)
        )
        speed = len(test) / (time.perf_counter() - middle)
        note = f"trained in {middle - start:.1f} s, {speed:,.0f} texts a second"
        job = f"{kind}, 8 rows a class of banking77"
        if kind == "bert":
            bench.score(job, accuracy, 83, f"{note}; frozen {frozen:.2%}")
        else:
            bench.record(job, 100 * accuracy, "%", note)
