"""Labelled text to vocabularies, sharded corpora, batches, vectors and classifiers.

Each name is imported when first used, so `import lexpack` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lexpack.errors import (
    ConflictError,
    DamagedError,
    InputError,
    LexpackError,
    MissingExtraError,
    StoreError,
)

if TYPE_CHECKING:
    from lexpack.batching.batches import Batches
    from lexpack.bow.corpus import BowCorpus
    from lexpack.bow.reader import read_bow
    from lexpack.dataset.build import build, build_vocab
    from lexpack.dataset.config import read_config
    from lexpack.dataset.corpus import Corpus
    from lexpack.dataset.dataset import Dataset, load
    from lexpack.dataset.encoder import Encoder
    from lexpack.encoding.fields import Label, MultiLabel, Tags, Text
    from lexpack.models.classifier import Classifier
    from lexpack.report.audit import audit
    from lexpack.report.page import write_page
    from lexpack.report.statistics import info
    from lexpack.vectors.file import vector_words
    from lexpack.vectors.matrix import Vectors, load_vectors
    from lexpack.vocab.lexicon import Lexicon
    from lexpack.vocab.vocabulary import Vocabulary

__version__ = "0.1.0"

__all__ = [
    "Batches",
    "BowCorpus",
    "Classifier",
    "ConflictError",
    "Corpus",
    "DamagedError",
    "Dataset",
    "Encoder",
    "InputError",
    "Label",
    "Lexicon",
    "LexpackError",
    "MissingExtraError",
    "MultiLabel",
    "StoreError",
    "Tags",
    "Text",
    "Vectors",
    "Vocabulary",
    "audit",
    "build",
    "build_vocab",
    "info",
    "load",
    "load_vectors",
    "read_bow",
    "read_config",
    "vector_words",
    "write_page",
]

_HOMES = {
    "batching.batches": ("Batches",),
    "bow.corpus": ("BowCorpus",),
    "bow.reader": ("read_bow",),
    "dataset.build": ("build", "build_vocab"),
    "dataset.config": ("read_config",),
    "dataset.corpus": ("Corpus",),
    "dataset.dataset": ("Dataset", "load"),
    "dataset.encoder": ("Encoder",),
    "encoding.fields": ("Label", "MultiLabel", "Tags", "Text"),
    "models.classifier": ("Classifier",),
    "report.audit": ("audit",),
    "report.page": ("write_page",),
    "report.statistics": ("info",),
    "vectors.matrix": ("Vectors", "load_vectors"),
    "vectors.file": ("vector_words",),
    "vocab.lexicon": ("Lexicon",),
    "vocab.vocabulary": ("Vocabulary",),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"lexpack.{home}"), name)
            return globals()[name]
    if name in ("sklearn", "thucnews"):
        return import_module(f"lexpack.{name}")
    raise AttributeError(f"module 'lexpack' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
