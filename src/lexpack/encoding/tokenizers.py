"""Tokenizers whose vocabulary is counted from the data."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

import pyarrow as pa

from lexpack.encoding.characters import Characters, character_table, lower, packaged_characters
from lexpack.encoding.code_points import split_code_points
from lexpack.encoding.interned import Interned, intern_strings
from lexpack.encoding.jieba import UserDictionary, cut_with
from lexpack.encoding.splitter import ALONE, SEPARATOR, Splitter
from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import token_lists
from lexpack.sources.values import is_list
from lexpack.vocab.lexicon import checked_strings

type Function = Callable[[str], Iterable[str]]

RULE_TOKENIZERS = ("basic", "char", "word")
CALLABLE = "callable"

# A user's function may not be safe on two threads, and would hold the GIL in any case.
_ONE_CALLER = threading.RLock()


@dataclass(frozen=True)
class Tokenizer:
    """Tokenizes by a rule, or by calling `function`. Lists of tokens pass through."""

    name: str
    lowercase: bool = False
    function: Function | None = None
    characters: Characters = field(default_factory=packaged_characters, repr=False)
    user_dict: UserDictionary | None = None

    @cached_property
    def splitter(self) -> Splitter:
        classes = self.characters
        if self.name == "char":
            return Splitter(character_table(("0-10FFFF", ALONE)))
        alone = f"{classes.cjk} {classes.punctuation}" if self.name == "basic" else ""
        return Splitter(character_table((alone, ALONE), (classes.whitespace, SEPARATOR)))

    def tokenize(self, texts: pa.Array) -> Interned:
        """Return the tokens of each row, in their original case."""
        if is_list(texts.type):
            return intern_strings(texts)
        if self.name == "char" and (pieces := split_code_points(texts)):
            return pieces
        if self.name in RULE_TOKENIZERS:
            return self.splitter.split(texts)
        return intern_strings(checked_lists(self.call(texts.to_pylist())))

    def normalise(self, pieces: Interned) -> Interned:
        """Lower-case each distinct token, if that was asked for."""
        if not self.lowercase:
            return pieces
        return pieces._replace(types=lower(pieces.types, self.characters))

    def call(self, texts: list[str]) -> list[list[str]]:
        """Run jieba or the user's function on each text."""
        if self.name == "jieba":
            cut = cut_with(self.user_dict)
            return [list(filterfalse(str.isspace, cut(text))) for text in texts]
        if self.function is None:
            raise InputError(
                "This was built with a Python function as its tokenizer, which cannot be stored. "
                "To encode text, pass the function again: load(path, tokenizer=function)."
            )
        with _ONE_CALLER:
            return [_listed(self.function(text)) for text in texts]

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (
            self.name,
            self.lowercase,
            self.function,
            self.characters,
            self.user_dict,
        )

    def to_json(self) -> dict[str, Any]:
        classes = vars(self.characters)
        saved = {"tokenizer": self.name, "lowercase": self.lowercase, "character_classes": classes}
        return saved | ({"user_dict": self.user_dict.checksum} if self.user_dict else {})


BY_SPACES = Tokenizer("word")


def checked_lists(rows: Sequence[Sequence[str]]) -> pa.Array:
    """Copy users' lists of tokens into Arrow, and name any token that is not text."""
    try:
        return token_lists(rows)
    except TypeError, UnicodeError:
        checked_strings(list(chain.from_iterable(rows)))
        raise


def _listed(tokens: Iterable[str]) -> list[str]:
    if isinstance(tokens, str | Mapping) or not isinstance(tokens, Iterable):
        raise InputError(
            f"The tokenizer returned {quote(tokens)}; it must return a list of strings. "
            "For a Hugging Face tokenizer, give hf:NAME_OR_PATH."
        )
    return list(tokens)
