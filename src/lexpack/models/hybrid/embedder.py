"""What the hybrid model asks of a frozen encoder, and choosing the kind that a name stands for."""

from collections.abc import Mapping
from typing import Any, Protocol, Self, cast

import pyarrow as pa

from lexpack.encoding.interned import intern_strings
from lexpack.errors import check_choice, require
from lexpack.models.hybrid.static import StaticEmbedder, is_static
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array

DEFAULT_PRETRAINED = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Embedder(Protocol):
    """Turns texts into vectors.

    Attributes:
        kind: its name in a stored model.
        shape: how many views of a text it gives, and their width. The last is the usual embedding.
    """

    kind: str
    shape: tuple[int, int]

    @classmethod
    def open(cls, name: str, options: ModelOptions, texts: pa.Array) -> Self:
        """Open a folder or a hub name for texts like these, and run no code that comes with it."""

    def __call__(self, texts: pa.Array) -> Array:
        """Return float32 [texts, views, width]."""

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return everything that `restore` needs."""

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, Array], device: str | None
    ) -> Self:
        """Rebuild an exported embedder, without the network."""


def embedder_type(kind: str) -> type[Embedder]:
    """Import a kind of embedder. Only a transformer needs torch."""
    check_choice("The kind of encoder", kind, ("static", "transformer"))
    if kind == "static":
        return StaticEmbedder
    module = require("lexpack.models.hybrid.transformer", "bert")
    return cast(type[Embedder], module.TransformerEmbedder)


def open_embedder(name: str, options: ModelOptions, texts: pa.Array) -> Embedder:
    """Open an encoder. The default is not looked up first, so one message names all it needs."""
    kind = "static" if name != DEFAULT_PRETRAINED and is_static(name) else "transformer"
    return embedder_type(kind).open(name, options, texts)


def embedded(embedder: Embedder, texts: pa.Array) -> Array:
    """Embed each distinct text once."""
    positions, _, distinct = intern_strings(texts)
    vectors = embedder(distinct)
    return vectors if len(distinct) == len(texts) else vectors[positions]
