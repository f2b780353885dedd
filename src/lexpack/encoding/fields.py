"""The parts of a record, and the columns that they become."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from lexpack.encoding.hub import find_definition
from lexpack.encoding.jieba import UserDictionary, read_dictionary
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.encoding.tokenizers import CALLABLE, RULE_TOKENIZERS, Function, Tokenizer
from lexpack.errors import InputError, check_choice, option, quote
from lexpack.options import ColumnKey, Words, column_keys
from lexpack.schema import Column
from lexpack.sources.source import Request, RequestKind
from lexpack.vocab.lexicon import checked_strings

TokenizerLike = str | Function | Tokenizer | Pretrained


@dataclass(frozen=True)
class Text:
    """A text, or a list of tokens. It becomes `input_ids`.

    Attributes:
        column: a header name or a position from 0. Several are joined by a space. By default the
            source chooses.
        tokenizer: `basic`, `char`, `word`, `jieba`, `hf:NAME_OR_PATH`, or a function from a string
            to its tokens.
        lowercase: None keeps the tokenizer's own setting.
        user_dict: words for `jieba` to keep whole: a file in jieba's layout, or a list of its
            lines. The file is read at once, and is not needed again.
        characters: also give each token's characters, in their original case, as `char_ids`.
        start: tokens that open every row. They are always in the vocabulary, and never truncated.
        end: tokens that close every row.
        namespace: where the vocabulary keeps the tokens. Fields that name the same one share ids.
        character_namespace: where it keeps the characters.
    """

    column: ColumnKey | Sequence[ColumnKey] | None = None
    _: KW_ONLY
    tokenizer: TokenizerLike = "basic"
    lowercase: bool | None = None
    user_dict: Words | UserDictionary | None = None
    characters: bool = False
    start: str | Sequence[str] = ()
    end: str | Sequence[str] = ()
    namespace: str = "tokens"
    character_namespace: str = "characters"
    kind: ClassVar[RequestKind] = "text"

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            tokens = getattr(self, name)
            object.__setattr__(self, name, tuple(as_list(tokens)))
        checked_strings([*self.start, *self.end, self.namespace, self.character_namespace])
        for name in ("lowercase", "characters"):
            if (value := getattr(self, name)) not in (None, True, False):
                raise InputError(f"{name} is {quote(value)}; give true or false.")
        if self.user_dict is not None and self.tokenizer != "jieba":
            raise InputError(
                f"{option('user_dict')} is for jieba alone. Set {option('tokenizer')} to jieba."
            )
        if not isinstance(self.user_dict, UserDictionary | None):
            object.__setattr__(self, "user_dict", read_dictionary(self.user_dict))

    @cached_property
    def loaded(self) -> Tokenizer | Pretrained:
        """The tokenizer itself, loaded when first needed."""
        tokenizer = self.tokenizer
        if isinstance(tokenizer, Tokenizer | Pretrained):
            return tokenizer
        if callable(tokenizer):
            return Tokenizer(CALLABLE, bool(self.lowercase), tokenizer)
        if isinstance(tokenizer, str) and tokenizer.startswith("hf:"):
            return from_json(find_definition(tokenizer.removeprefix("hf:")), self.lowercase)
        check_choice("tokenizer", tokenizer, (*RULE_TOKENIZERS, "jieba", "hf:NAME_OR_PATH"))
        assert isinstance(self.user_dict, UserDictionary | None)
        return Tokenizer(tokenizer, bool(self.lowercase), user_dict=self.user_dict)

    def in_column(self, column: ColumnKey | Sequence[ColumnKey] | None) -> "Text":
        """Return this field for another column, without loading its tokenizer again."""
        moved = copy(self)
        object.__setattr__(moved, "column", column)
        return moved


@dataclass(frozen=True)
class Target:
    """What the fields that a model predicts have in common.

    Attributes:
        column: a header name or a position from 0. By default the source chooses. A
            `MultiLabel` may have several, of names or of 0 and 1.
        namespace: where the vocabulary keeps the names. By default each field has its own.
        case: for names that differ only by letter case, `merge` makes them one and `keep` leaves
            them apart. By default they are refused.
    """

    column: ColumnKey | Sequence[ColumnKey] | None = None
    _: KW_ONLY
    namespace: str | None = None
    case: str | None = None
    kind: ClassVar[RequestKind]

    def __post_init__(self) -> None:
        if self.case is not None:
            check_choice("label_case", self.case, ("merge", "keep"))


@dataclass(frozen=True, kw_only=True)
class Label(Target):
    """One class a row. It becomes `labels`.

    A label such as `a,b` is refused where `a` and `b` are labels too, unless `compound` says that
    it is a class of its own.
    """

    compound: bool = False
    kind: ClassVar[RequestKind] = "label"


class MultiLabel(Target):
    """Any number of classes a row. It becomes `labels`, multi-hot in a batch."""

    kind: ClassVar[RequestKind] = "labels"


@dataclass(frozen=True, kw_only=True)
class Tags(Target):
    """One tag for each token of the field named `text`, by default the first. It becomes `tags`."""

    text: str | None = None
    kind: ClassVar[RequestKind] = "tags"


Field = Text | Target


def request_for(name: str, field: Field) -> Request:
    """Return what a source must read for a field."""
    if not isinstance(field, Text | Label | MultiLabel | Tags):
        raise InputError(
            f"The field {quote(name)} is {quote(field)}; "
            "give lexpack.Text(), Label(), MultiLabel() or Tags()."
        )
    is_flexible = isinstance(field, Label) and field.column is None
    return Request(name, field.kind, column_keys(field.column), is_flexible)


def as_list(value: Any) -> list[Any]:
    """Return the items of an option that takes one value or several."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def plan_columns(fields: Mapping[str, Field]) -> dict[str, tuple[Column, ...]]:
    """Return each field's columns, text first. Sizes and padding ids wait for the vocabulary."""
    texts = {name: field for name, field in fields.items() if isinstance(field, Text)}
    if not texts:
        raise InputError("There is no text to encode: give a lexpack.Text() among the fields.")
    planned = {
        name: _text_columns(field, f"{name}_" if index else "")
        for index, (name, field) in enumerate(texts.items())
    }
    for name, field in fields.items():
        if isinstance(field, Target):
            key = "tags" if isinstance(field, Tags) else "labels"
            if any(columns[0].name == key for columns in planned.values()):
                key = f"{name}_{key}"
            column = Column(key, field.kind, field.namespace or key, 0)  # type: ignore[arg-type]
            if isinstance(field, Tags):
                text = field.text or next(iter(texts))
                check_choice(f"The text of {quote(name)}", text, texts)
                _refuse_pretrained(texts[text], "Tags")
                tokens = planned[text][0]
                column = replace(column, follows=tokens.name, head=tokens.head, tail=tokens.tail)
            planned[name] = (column,)
    _check_sharing(fields, planned)
    return planned


def _text_columns(field: Text, prefix: str) -> tuple[Column, ...]:
    head, tail = len(field.start), len(field.end)
    if head or tail or field.characters:
        _refuse_pretrained(field, "start, end and characters")
    if isinstance(field.loaded, Pretrained):
        head, tail = len(field.loaded.head), len(field.loaded.tail)
    tokens = Column(f"{prefix}input_ids", "tokens", field.namespace, 0, head=head, tail=tail)
    if not field.characters:
        return (tokens,)
    name, namespace = f"{prefix}char_ids", field.character_namespace
    return tokens, replace(
        tokens, name=name, kind="characters", namespace=namespace, follows=tokens.name
    )


def _refuse_pretrained(field: Text, feature: str) -> None:
    if isinstance(field.loaded, Pretrained):
        raise InputError(
            f"{feature} need whole tokens, and an hf: tokenizer splits words into pieces. "
            "Use another tokenizer for that field."
        )


def _check_sharing(fields: Mapping[str, Field], planned: Mapping[str, tuple[Column, ...]]) -> None:
    """Refuse two fields in one namespace if their ids are chosen in different ways."""
    users: dict[str, tuple[str, str]] = {}
    for name, columns in planned.items():
        field = fields[name]
        way = "counted" if isinstance(field, Text) else "labels"
        if isinstance(field, Text) and isinstance(field.loaded, Pretrained):
            way = field.loaded.checksum
        for column in columns:
            other, other_way = users.setdefault(column.namespace, (name, way))
            if other_way != way:
                raise InputError(
                    f"The fields {quote(other)} and {quote(name)} cannot share the namespace "
                    f"{quote(column.namespace)}. Give one of them a namespace of its own."
                )
