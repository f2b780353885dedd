"""`TextVectorizer` against scikit-learn's `TfidfVectorizer`."""

from itertools import accumulate, takewhile

from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import workloads
from benchmarks.harness import Bench
from lexpack.sklearn import TextVectorizer

SIZE = 13_000_000


def run(bench: Bench) -> None:
    texts = [text for text, _ in workloads.read_rows(workloads.prose(bench))]
    texts = texts[: len(list(takewhile(SIZE.__ge__, accumulate(map(len, texts)))))]

    def check(matrices):
        ours, peer = matrices.values()
        assert abs(ours - peer).max() < 1e-12

    # Splitting at spaces is scikit-learn's quickest way, and gives both the same tokens.
    options = {"tokenizer": str.split, "token_pattern": None, "ngram_range": (1, 2)}
    tools = {
        "lexpack": lambda: TextVectorizer("word", ngrams=2).fit_transform(texts),
        "scikit-learn": lambda: TfidfVectorizer(**options).fit_transform(texts),
    }
    bench.compare("TF-IDF of 13 MB of prose, 1- and 2-grams", tools, check=check, target=10)
    tools = {
        "lexpack": lambda: TextVectorizer(ngrams=2).fit_transform(texts),
        "scikit-learn": lambda: TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts),
    }
    bench.compare("the same, each with its default tokens", tools, check=lambda _: None, target=10)
