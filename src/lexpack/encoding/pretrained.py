"""Hugging Face tokenizers, which bring their own vocabulary."""

import functools
import json
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import IdMap, Interned, compact, take_rows, translate
from lexpack.encoding.subwords.bpe import with_spaces
from lexpack.encoding.subwords.compiled import compiled_form
from lexpack.encoding.subwords.steps import added_tokens, model_ids, steps_of
from lexpack.encoding.templates import Template, template_of
from lexpack.encoding.tokenizers import BY_SPACES
from lexpack.errors import InputError, option, require
from lexpack.runtime.buffers import Array, Ragged, offsets_from, stacked, string_bytes, strings_of
from lexpack.runtime.spans import gather
from lexpack.sources.values import compute, is_list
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
        template: the ids that it puts around one text, such as that of `[CLS]`.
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
        # Version 1 of the library spells some added tokens in another way in its own vocabulary.
        added = (each["content"] for each in added_tokens(definition))
        ids = model_ids(definition) | {each: self._library.token_to_id(each) for each in added}
        named = (definition.get("padding") or {}).get("pad_token")
        usual = next((token for token in _PAD_TOKENS if token in ids), None)
        pad_token = named if named in ids else usual
        if pad_token != usual:
            self.definition = json.dumps({**plain, "padding": {"pad_token": pad_token}})
        self.checksum = checksum(self.definition.encode())
        self.lexicon = _lexicon(ids, definition, ids.get(pad_token))
        self.template = template_of(self._library, is_pair=False)
        steps = steps_of(definition, "pre_tokenizer")
        # A byte-level tokenizer knows the start of a word only by the space before it.
        self._needs_spaces = any(
            each["type"] == "ByteLevel" and not each["add_prefix_space"] for each in steps
        )
        self.compiled = compiled_form(definition, self.lexicon)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, (self.definition,)

    def __repr__(self) -> str:
        return f"<Pretrained tokenizer of {len(self.lexicon):,} tokens>"

    def split(self, texts: pa.Array) -> tuple[Interned, IdMap]:
        """Return each text as pieces, and the ids of each distinct piece."""
        if is_list(texts.type):
            texts = compute().binary_join(texts, strings_of([" "])[0].cast(texts.type.value_type))
        if self.compiled is None:
            ids, offsets = self._asked(texts)
            every = np.arange(len(self.lexicon), dtype=np.uint32)
            return Interned(compact(ids, len(every)), offsets, self.lexicon.strings), every
        pieces = self.compiled.splitter.split(texts)
        table, others = self.compiled.encode(pieces.types)
        if not len(others):
            return pieces, table
        data, bounds = string_bytes(pieces.types)
        asked = self._asked(gather(data, bounds[others], bounds[others + 1]))
        order = np.arange(len(pieces.types))
        order[others] = len(order) + np.arange(len(others))
        return pieces, take_rows(stacked(table, asked), order)

    def split_words(self, texts: pa.Array) -> tuple[Interned, Ragged]:
        """Return each text as words, and the ids of each distinct word, encoded by itself."""
        words = BY_SPACES.tokenize(texts)
        return words, self.encode(with_spaces(words.types) if self._needs_spaces else words.types)

    def encode(self, texts: pa.Array, *, with_specials: bool = False) -> Ragged:
        """Return the uint32 ids of each text."""
        (ids, offsets, _), table = self.split(texts)
        ends = (self.template.head, self.template.tail) if with_specials else ()
        return translate(Ragged(ids, offsets), table, np.uint32, *ends)

    def character_spans(self, texts: pa.Array) -> Ragged:
        """Return the first character and the end of each token of each text, as [tokens, 2]."""
        rows = self._library.encode_batch(texts.to_pylist(), add_special_tokens=False)
        if rows and not hasattr(rows[0], "offsets"):
            raise InputError(
                "This version of tokenizers does not say where tokens are in a text, which spans "
                'need. Install another with: pip install "tokenizers<1"'
            )
        # Each row's tuples are freed at once, or the garbage collector would slow this down.
        spans = chain.from_iterable(row.offsets for row in rows)
        values = np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 2)
        return Ragged(values, offsets_from(np.fromiter(map(len, rows), np.int64, len(rows))))

    def ids(self, text: object) -> Array | None:
        """Return the library's int64 ids for one text, or None if it is not a valid string."""
        if isinstance(text, str):
            with suppress(TypeError, UnicodeError):
                return np.array(self._library.encode(text).ids, np.int64)
        return None

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": self.name, "lowercase": self.lowercase, "definition": self.checksum}

    @functools.cached_property
    def pair_template(self) -> Template:
        """What the tokenizer puts around and between a pair of texts."""
        return template_of(self._library, is_pair=True)

    def _asked(self, strings: pa.Array) -> Ragged:
        texts = strings.to_pylist()
        # Version 0.x works out character offsets unless it is called by this other name.
        encode = getattr(self._library, "encode_batch_fast", self._library.encode_batch)
        ids, lengths = [np.zeros(0, np.uint32)], list[int]()
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            encoded = encode(texts[start : start + _TEXTS_PER_CALL], add_special_tokens=False)
            rows = [row.ids for row in encoded]
            ids.append(np.fromiter(chain.from_iterable(rows), np.uint32))
            lengths.extend(map(len, rows))
        return Ragged(np.concatenate(ids), offsets_from(np.array(lengths, np.int64)))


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
