"""The default classifier against fastText: training and predicting."""

import random
import re
from functools import partial

import fasttext
import numpy as np

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench, seconds_of
from lexpack.runtime.threads import cores

# Of six settings tried on THUCNews dev, the most accurate (91.18%) and the quickest (91.07%).
BEST = {"dim": 50, "epoch": 5, "lr": 0.5, "wordNgrams": 3}
QUICK = {"dim": 16, "epoch": 3, "lr": 0.5, "wordNgrams": 3}
TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+|\S")


def spaced(text: str) -> str:
    """Tokenise for fastText, which only splits at spaces. Its time does not include this."""
    return " ".join(TOKEN.findall(text.lower()))


def run(bench: Bench) -> None:
    news = workloads.news(bench)
    rows, test = workloads.read_rows(news), workloads.read_rows(news.with_name("test.txt"))
    prepared = workloads.kept(
        bench, "news.fasttext", lambda: (f"__label__{b} {spaced(a)}\n" for a, b in rows)
    )
    names = news.with_name("class.txt").read_text(encoding="utf-8").split()

    def train_peer(settings):
        model = fasttext.train_supervised(str(prepared), thread=cores(), verbose=0, **settings)
        model.save_model(str(bench.scratch / "model.bin"))
        return model

    def numbers(answers):
        """Return either tool's answers as class numbers."""
        if isinstance(answers, tuple):
            return np.array([int(labels[0].removeprefix("__label__")) for labels in answers[0]])
        return np.array([names.index(answer) for answer in answers])

    models = {}

    def check_accuracy(trained):
        models.update(trained)
        for name, model in trained.items():
            texts = [text if name == "lexpack" else spaced(text) for text, _ in test]
            accuracy = np.mean(numbers(model.predict(texts)) == [int(label) for _, label in test])
            bench.record(f"THUCNews test accuracy, {name}", 100 * accuracy, "%")
            assert accuracy > 0.9

    bench.compare(
        "train on news, file to saved model",
        {
            "lexpack": lambda: lexpack.Classifier.train(news, bench.fresh_path()),
            "fastText, best setting": partial(train_peer, BEST),
            "fastText, quick setting": partial(train_peer, QUICK),
        },
        check=check_accuracy,
        target=2,
    )

    def check_agreement(answers):
        ours = numbers(answers["lexpack"])
        assert all(np.mean(numbers(each) == ours) > 0.9 for each in answers.values())

    texts = [text for text, _ in rows]
    tokenised = list(map(spaced, texts))
    bench.compare(
        "predict the 180,000 texts of news (fastText's are already tokenised)",
        {
            name: partial(model.predict, texts if name == "lexpack" else tokenised)
            for name, model in models.items()
        },
        check=check_agreement,
        target=6,
    )

    many_labels(bench)


def many_labels(bench: Bench) -> None:
    """Each of 5,000 dictionary entries is a label, with three passages to learn and one to test."""
    entries = (re.findall("[A-Za-z]+", each) for each in re.split(r"\n(?=\S)", workloads.gcide()))
    generator = random.Random(1)
    chosen = generator.sample([words for words in entries if 60 < len(words) < 200], 5000)
    train, test = [], []
    for label, words in enumerate(chosen):
        passages = [" ".join(words[at * len(words) // 4 :][:15]) for at in range(4)]
        generator.shuffle(passages)
        test.append((passages.pop(), f"entry {label}"))
        train += [(passage, f"entry {label}") for passage in passages]
    seconds = min(seconds_of(partial(lexpack.Classifier.train, train)) for _ in range(3))
    accuracy = lexpack.Classifier.train(train).evaluate(test).accuracy
    bench.record("train with 5,000 labels", seconds, "s", f"(accuracy {accuracy:.2%})")
