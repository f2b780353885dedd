"""The THUCNews scripts' method, as the peer that lexpack is timed and checked against.

It follows their design step by step: two passes over the file, a dict of counts, and a Python list
for every row. It leaves out their progress bar and their vocabulary cache.

    python -m benchmarks.scripts FILE char|word
"""

import sys

UNK, PAD = "<UNK>", "<PAD>"


def tokenizer_for(word):
    """Split at each ASCII space, or into code points."""
    return (lambda text: text.split(" ")) if word else list


def build_vocab(path, tokenizer, max_size=10_000, min_freq=1):
    """Number tokens by descending count, then the unknown and padding tokens."""
    counts = {}
    with open(path, encoding="utf-8") as file:  # noqa: PTH123 (pathlib would slow its start)
        for line in file:
            if line := line.strip():
                for token in tokenizer(line.split("\t")[0]):
                    counts[token] = counts.get(token, 0) + 1
    frequent = [token for token, count in counts.items() if count >= min_freq]
    frequent.sort(key=counts.get, reverse=True)
    return {token: id_ for id_, token in enumerate([*frequent[:max_size], UNK, PAD])}


def load_rows(path, tokenizer, vocab, pad_size=32):
    """Return `(ids, label, length)` for each line, cut or padded to `pad_size` if it is set."""
    rows, unknown = [], vocab[UNK]
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        for line in file:
            if line := line.strip():
                text, label = line.split("\t")
                tokens = tokenizer(text)
                length = len(tokens)
                if pad_size:
                    length = min(length, pad_size)
                    tokens = tokens[:pad_size] + [PAD] * (pad_size - length)
                rows.append(([vocab.get(token, unknown) for token in tokens], int(label), length))
    return rows


def with_ngrams(rows, buckets):
    """Append the fastText variant's bigram and trigram hashes to each row."""
    hashed = []
    for ids, label, length in rows:
        previous, before = [0, *ids][: len(ids)], [0, 0, *ids][: len(ids)]
        bigrams = [14918087 * a % buckets for a in previous]
        pairs = zip(previous, before, strict=True)
        trigrams = [14918087 * (18408749 * b + a) % buckets for a, b in pairs]
        hashed.append((ids, label, length, bigrams, trigrams))
    return hashed


def load_bert_rows(path, tokenizer, pad_size=32):
    """Return the BERT variant's `(ids, label, length, mask)` for each line."""
    rows = []
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        for line in file:
            if line := line.strip():
                text, label = line.split("\t")
                tokens = ["[CLS]", *tokenizer.tokenize(text)]
                ids = tokenizer.convert_tokens_to_ids(tokens)[:pad_size]
                filler = [0] * (pad_size - len(ids))
                rows.append((ids + filler, int(label), len(ids), [1] * len(ids) + filler))
    return rows


def load(path, word=False, pad_size=32, max_size=10_000):
    """Return the vocabulary and the rows of one file."""
    tokenizer = tokenizer_for(word)
    vocab = build_vocab(path, tokenizer, max_size)
    return vocab, load_rows(path, tokenizer, vocab, pad_size)


def batches(rows, batch_size):
    """Yield `((x, length, ...), y)` as int64 tensors, in file order, with every row."""
    import torch

    for start in range(0, len(rows), batch_size):
        chunk = rows[start : start + batch_size]
        x, y, *rest = (torch.LongTensor([row[i] for row in chunk]) for i in range(len(chunk[0])))
        yield (x, *rest), y


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in ("char", "word"):
        sys.exit("usage: python -m benchmarks.scripts FILE char|word")
    vocabulary, loaded = load(sys.argv[1], word=sys.argv[2] == "word")
    print(f"{len(loaded)} rows, {len(vocabulary)} tokens")
