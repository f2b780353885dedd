"""The THUCNews scripts' interface, against the scripts' own method."""

from types import SimpleNamespace

from benchmarks import scripts
from benchmarks.harness import Bench

BUCKETS = 250_499


def run(bench: Bench) -> None:
    """Time loading all three splits, then one epoch, for each variant."""
    from transformers import BertTokenizer

    from lexpack import Vocabulary, thucnews
    from lexpack.thucnews import bert, fasttext

    paths = [bench.data / "thucnews" / f"{name}.txt" for name in ("train", "dev", "test")]
    ids = dict(Vocabulary.load(bench.data / "bert_base_chinese" / "vocab.txt")["tokens"])
    tokenizer = BertTokenizer(vocab=ids)

    def config():
        return SimpleNamespace(
            **{f"{path.stem}_path": path for path in paths},
            vocab_path=bench.fresh_path("vocab.pkl"),
            pad_size=32,
            n_gram_vocab=BUCKETS,
            tokenizer=tokenizer,
        )

    def theirs(word=False):
        cut = scripts.tokenizer_for(word)
        vocab = scripts.build_vocab(paths[0], cut)
        return [scripts.load_rows(path, cut, vocab) for path in paths]

    variants = {
        "char": (lambda: thucnews.build_dataset(config(), False)[1:], theirs),
        "word": (lambda: thucnews.build_dataset(config(), True)[1:], lambda: theirs(word=True)),
        "fastText": (
            lambda: fasttext.build_dataset(config(), False)[1:],
            lambda: [scripts.with_ngrams(rows, BUCKETS) for rows in theirs()],
        ),
        "BERT": (
            lambda: bert.build_dataset(config()),
            lambda: [scripts.load_bert_rows(path, tokenizer) for path in paths],
        ),
    }
    for name, (ours, peer) in variants.items():
        _compare(bench, name, ours, peer)


def _compare(bench, name, ours, peer):
    from lexpack.thucnews import DatasetIterater

    training = {}

    def check_rows(outputs):
        training.update({tool: splits[0][:] for tool, splits in outputs.items()})
        assert list(outputs["lexpack"]) == outputs["the scripts"]

    def check_batches(outputs):
        for (x, y), (peer_x, peer_y) in zip(*outputs.values(), strict=True):
            assert all(a.equal(b) for a, b in zip((*x, y), (*peer_x, peer_y), strict=True))

    loaders = {"lexpack": ours, "the scripts": peer}
    bench.compare(f"THUCNews build_dataset, {name}", loaders, check=check_rows)
    epochs = {
        "lexpack": lambda: list(DatasetIterater(training["lexpack"], 128, "cpu")),
        "the scripts": lambda: list(scripts.batches(training["the scripts"], 128)),
    }
    bench.compare(f"THUCNews build_iterator, one epoch, {name}", epochs, check=check_batches)
