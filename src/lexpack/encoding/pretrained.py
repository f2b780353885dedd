"""Hugging Face tokenizers, which bring their own vocabulary."""

import functools
import json
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import IdMap, Interned, compact, take_rows, translate
from lexpack.encoding.subwords.compiled import compiled_form
from lexpack.errors import InputError, option, require
from lexpack.runtime.buffers import Array, Ragged, offsets_from, stacked, string_bytes
from lexpack.runtime.spans import gather
from lexpack.sources.values import is_list
from lexpack.storage.manifest import checksum
from lexpack.vocab.lexicon import Lexicon

# For a tokenizer that names no padding token.
_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|padding|>", "<|endoftext|>", "</s>")
# The library makes an object for each text, so it is given this many at a time.
_TEXTS_PER_CALL = 8192


class Pretrained:
    """A tokenizer defined by a `tokenizer.json`. Make one with `from_json`.

    Attributes:
        definition: that JSON, with no truncation. Of its padding only `pad_token` is kept, where
            that is not the usual one.
        lexicon: every token, with the library's ids.
        head: the ids that open every row, such as that of `[CLS]`.
        tail: the ids that close it.
        compiled: the compiled form, or None if only the library can run this pipeline.
    """

    name = "hf"

    def __init__(self, definition: dict[str, Any]) -> None:
        plain = {**definition, "padding": None, "truncation": None}
        self.definition = json.dumps(plain)
        self.lowercase = _lowercases(definition.get("normalizer"))
        library = require("tokenizers", "hf").Tokenizer
        try:
            loaded = library.from_str(self.definition)
            self._library = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # The library raises only plain Exception.
            raise InputError(
                f"The tokenizers library cannot load this tokenizer: {error}"
            ) from error
        ids, named = self._library.get_vocab(), (definition.get("padding") or {}).get("pad_token")
        usual = next((token for token in _PAD_TOKENS if token in ids), None)
        pad_token = named if named in ids else usual
        if pad_token != usual:
            self.definition = json.dumps({**plain, "padding": {"pad_token": pad_token}})
        self.checksum = checksum(self.definition.encode())
        self.lexicon = _lexicon(ids, definition, ids.get(pad_token))
        self.head, self.tail = self._template()
        self.compiled = compiled_form(definition, self.lexicon)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, (self.definition,)

    def __repr__(self) -> str:
        return f"<Pretrained tokenizer of {len(self.lexicon):,} tokens>"

    def tokenize(self, texts: pa.Array) -> Interned:
        """Return each row as pieces that `table` gives the ids of."""
        if is_list(texts.type):
            import pyarrow.compute as pc

            texts = pc.binary_join(texts, pa.scalar(" ", texts.type.value_type))
        if self.compiled is not None:
            return self.compiled.splitter.split(texts)
        ids, offsets = self._encode(texts.to_pylist())
        return Interned(compact(ids, len(self.lexicon)), offsets, self.lexicon.strings)

    def normalise(self, pieces: Interned) -> Interned:
        return pieces

    def table(self, types: pa.Array) -> IdMap:
        """Return the ids of the distinct pieces that `tokenize` gave."""
        if self.compiled is None:
            return np.arange(len(types), dtype=np.uint32)
        ids, others = self.compiled.encode(types)
        if not len(others):
            return ids
        data, bounds = string_bytes(types)
        asked = self._encode(gather(data, bounds[others], bounds[others + 1]).to_pylist())
        order = np.arange(len(types))
        order[others] = len(types) + np.arange(len(others))
        return take_rows(stacked(ids, asked), order)

    def encode(self, texts: pa.Array, *, with_specials: bool = False) -> Ragged:
        """Return the uint32 ids of each text."""
        ids, offsets, types = self.tokenize(texts)
        ends = (self.head, self.tail) if with_specials else ()
        return translate(Ragged(ids, offsets), self.table(types), np.uint32, *ends)

    def ids(self, text: object) -> Array | None:
        """Return the library's int64 ids for one text, or None if it is not a valid string."""
        if isinstance(text, str):
            with suppress(TypeError, UnicodeError):
                return np.array(self._library.encode(text).ids, np.int64)
        return None

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": self.name, "lowercase": self.lowercase, "definition": self.checksum}

    def _encode(self, texts: list[str]) -> Ragged:
        # Version 0.x works out character offsets unless it is called by this other name.
        encode = getattr(self._library, "encode_batch_fast", self._library.encode_batch)
        ids, lengths = [np.zeros(0, np.uint32)], list[int]()
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            encoded = encode(texts[start : start + _TEXTS_PER_CALL], add_special_tokens=False)
            rows = [row.ids for row in encoded]
            ids.append(np.fromiter(chain.from_iterable(rows), np.uint32))
            lengths.extend(map(len, rows))
        return Ragged(np.concatenate(ids), offsets_from(np.array(lengths, np.int64)))

    def _template(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Find the special tokens around a text, by encoding a sample with and without them."""
        bare = self._library.encode("a 1 中", add_special_tokens=False).ids
        full = self._library.encode("a 1 中", add_special_tokens=True).ids
        for start in range(len(full) - len(bare) + 1):
            if full[start : start + len(bare)] == bare:
                return tuple(full[:start]), tuple(full[start + len(bare) :])
        raise InputError("This tokenizer changes a text when it adds its special tokens.")


@functools.lru_cache(maxsize=4)
def from_json(text: str | bytes, lowercase: bool | None = None) -> Pretrained:
    """Load the content of a `tokenizer.json`. `lowercase=None` keeps its own setting."""
    try:
        definition = json.loads(text)
        normalizer = definition.get("normalizer")
        if lowercase not in (None, _lowercases(normalizer)):
            definition["normalizer"] = _with_case(normalizer, bool(lowercase))
        return Pretrained(definition)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"This is not a whole tokenizer.json: {error!r}") from error


def _lowercases(normalizer: dict[str, Any] | None) -> bool:
    if normalizer is None:
        return False
    if normalizer["type"] == "Lowercase" or normalizer.get("lowercase"):
        return True
    return any(map(_lowercases, normalizer.get("normalizers", ())))


def _with_case(normalizer: dict[str, Any] | None, lowercase: bool) -> dict[str, Any]:
    if normalizer is not None and normalizer["type"] == "BertNormalizer":
        return {**normalizer, "lowercase": lowercase}
    if not lowercase:
        raise InputError(f"This tokenizer always lower-cases; leave out {option('lowercase')}.")
    return {"type": "Sequence", "normalizers": [*filter(None, [normalizer]), {"type": "Lowercase"}]}


def _lexicon(ids: dict[str, int], definition: dict[str, Any], pad_id: int | None) -> Lexicon:
    size = max(ids.values()) + 1
    if size > 2 * len(ids) + 1000:
        raise InputError(f"This tokenizer has {len(ids):,} tokens but ids up to {size - 1:,}.")
    by_id = {each: token for token, each in ids.items()}
    tokens = [by_id.get(each, f"<no token {each}>") for each in range(size)]
    model = definition["model"]
    unk_id = ids.get(model.get("unk_token"), model.get("unk_id"))
    return Lexicon(tokens, pad_id=pad_id, unk_id=unk_id)
