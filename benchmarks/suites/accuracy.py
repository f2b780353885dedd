"""The default model on test sets: clean, with typing errors, and with rare labels."""

import random
import re
import statistics

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks import labelled
from benchmarks.harness import Bench
from lexpack import Classifier

CLEAN = {"thucnews": 92.8, "banking77": 91.46, "sst2": 84.2, "trec": 83.0}


def svm(rows, **options):
    """Train scikit-learn's SVM on the TF-IDF of words, word pairs and runs of characters."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True)
    pipeline = make_pipeline(make_union(words, characters), LinearSVC(**options))
    return pipeline.fit(*zip(*rows, strict=True))


def mistyped(text: str, share: float, generator: random.Random) -> str:
    """Swap two neighbouring letters in a share of the words of five letters or more."""

    def swapped(match: re.Match) -> str:
        word, at = match[0], generator.randrange(len(match[0]) - 1)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

    return re.sub(
        "[A-Za-z]{5,}", lambda e: swapped(e) if generator.random() < share else e[0], text
    )


def run(bench: Bench) -> None:
    for name, target in CLEAN.items():
        options = {"encoding": "latin-1"} if name == "trec" else {}
        trained = Classifier.train(bench.data / name, **options)
        bench.score(f"test accuracy, {name}", trained.summary["accuracy"]["test"], target)

    train, test, _ = labelled.load(bench.data, "banking77")
    ours, peer = Classifier.train(train), svm(train)
    for share, target in ((0.3, 87), (1, 73)):
        generator = random.Random(0)
        rows = [(mistyped(text, share, generator), label) for text, label in test]
        note = f"SVM {peer.score(*zip(*rows, strict=True)):.2%}"
        bench.score(f"banking77, {share:.0%} mistyped", ours.evaluate(rows).accuracy, target, note)

    rare_positives(bench)
    plain, balanced = (
        Classifier.train(bench.data / "goemotions", multi_label=True, balanced=each).summary
        for each in (False, True)
    )
    note = f"without balanced {plain['estimate']['macro_f1']:.2%}"
    bench.score("goemotions, balanced, macro-F1", balanced["estimate"]["macro_f1"], 49, note)


def rare_positives(bench: Bench) -> None:
    """Train on waimai's negative rows and 100 positive ones. Its test rows are left as they are."""
    train, test, _ = labelled.load(bench.data, "waimai")
    texts, labels = zip(*test, strict=True)
    scores = {"balanced": [], "without balanced": [], "balanced SVM": []}
    for draw in range(5):
        positives = labelled.shuffled([row for row in train if row[1] == "1"], draw)[:100]
        rows = [row for row in train if row[1] == "0"] + positives
        models = Classifier.train(rows, balanced=True), Classifier.train(rows)
        for each, model in zip(
            scores.values(), (*models, svm(rows, class_weight="balanced")), strict=True
        ):
            each.append(f1_score(labels, list(map(str, model.predict(texts))), average="macro"))
    means = {name: statistics.mean(each) for name, each in scores.items()}
    ours, note = means.pop("balanced"), ", ".join(f"{name} {e:.2%}" for name, e in means.items())
    bench.score("waimai with 100 positive rows, balanced, macro-F1", ours, 70, note)
