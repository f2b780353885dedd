import pickle

import pytest

import lexpack
from lexpack.encoding.fields import requests_for
from lexpack.sources.splits import open_source


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, exactly as given, to a file in a temporary folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def as_written(column):
    return [str(cell) if isinstance(cell, int) else cell for cell in column.to_pylist()]


@pytest.fixture
def read():
    """Read the cells of a split as written, in large and in tiny blocks that were pickled."""

    def read(source, fields=None, split="train", **options):
        requests = fields and [one for each in fields.items() for one in requests_for(*each)]
        chosen = open_source(source, requests, **options).splits[split]
        large, tiny = (
            [
                row
                for block in chosen.blocks(size)
                for columns in [pickle.loads(pickle.dumps(block)).read().columns.values()]
                for row in zip(*(as_written(column) for column in columns), strict=True)
            ]
            for size in (2**21, 24)
        )
        assert large == tiny
        return large

    return read


@pytest.fixture
def built():
    """Build by characters, and decode a split to (text, label) pairs."""

    def built(source, split="train", **options):
        data = lexpack.build(source, tokenizer="char", count_splits=("train", split), **options)
        tokens, labels = data.vocab["tokens"].tokens, data.vocab.get("labels")
        return [
            (
                "".join(tokens[each] for each in row["input_ids"]),
                labels.tokens[row["labels"]] if "labels" in row else None,
            )
            for row in data[split]
        ]

    return built


@pytest.fixture
def rows():
    """Labelled rows, more than the first ones that propose a reading."""
    events = {"sport": "the team won the final match", "weather": "rain kept falling all night"}
    return [(f"{events[label]} on day {at}", label) for at in range(120) for label in events]
