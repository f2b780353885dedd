"""Counting, choosing and opening vocabularies."""

from collections import Counter

from benchmarks import workloads
from benchmarks.harness import Bench

LEAST, SHARE = 5, 0.5


def run(bench: Bench) -> None:
    """Time each way to a vocabulary, on the words of the prose workload."""
    from gensim.corpora import Dictionary
    from sklearn.feature_extraction.text import CountVectorizer

    import lexpack

    path = workloads.prose(bench)
    filters = {"min_docs": LEAST, "max_doc_fraction": SHARE}

    def documents():
        with path.open(encoding="utf-8", newline="\n") as file:
            for line in file:
                yield line.rpartition("\t")[0].split()

    def filtered(source):
        dictionary = Dictionary(source, prune_at=None)
        dictionary.filter_extremes(LEAST, SHARE, keep_n=None)
        return dictionary.token2id

    def fitted(source):
        return CountVectorizer(analyzer=iter, min_df=LEAST, max_df=SHARE).fit(source).vocabulary_

    def counted():
        counts = Counter()
        for words in documents():
            counts.update(words)
        return {word: id_ for id_, (word, _) in enumerate(counts.most_common(), 2)}

    def ours(**options):
        return lexpack.build_vocab(path, tokenizer="word", text=0, label=1, **options)["tokens"]

    def same_words(outputs):
        first, *others = (set(each) - {"<PAD>", "<UNK>"} for each in outputs.values())
        assert first and all(each == first for each in others)

    def same_ids(outputs):
        first, *others = (dict(each) | {"<PAD>": 0, "<UNK>": 1} for each in outputs.values())
        assert all(each == first for each in others)

    bench.compare(
        "vocabulary of prose, from the file",
        {"lexpack": ours, "collections.Counter": counted},
        check=same_ids,
    )
    bench.compare(
        "vocabulary of prose by document frequency, from the file",
        {
            "lexpack": lambda: ours(**filters),
            "gensim": lambda: filtered(documents()),
            "scikit-learn": lambda: fitted(documents()),
        },
        check=same_words,
    )
    listed = list(documents())
    bench.compare(
        "vocabulary of prose by document frequency, from lists of tokens",
        {
            "lexpack": lambda: lexpack.Vocabulary.from_tokens(listed, **filters)["tokens"],
            "gensim": lambda: filtered(listed),
            "scikit-learn": lambda: fitted(listed),
        },
        check=same_words,
    )

    saved = bench.fresh_path("dictionary.txt")
    lexpack.Vocabulary({"tokens": ours(min_docs=1)}).save(saved, "gensim")

    bench.compare(
        "read gensim's text dictionary of prose",
        {
            "lexpack": lambda: lexpack.Vocabulary.load(saved)["tokens"],
            "gensim": lambda: Dictionary.load_from_text(str(saved)).token2id,
        },
        check=same_ids,
    )
