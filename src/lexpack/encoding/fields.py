"""The parts of a record, and the columns that they become."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from lexpack.encoding.hub import find_definition
from lexpack.encoding.jieba import UserDictionary, read_dictionary
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.encoding.templates import Template
from lexpack.encoding.tokenizers import CALLABLE, RULE_TOKENIZERS, Function, Tokenizer
from lexpack.errors import InputError, check_choice, option, quote
from lexpack.options import ColumnKey, Words, column_keys
from lexpack.schema import Column
from lexpack.sources.source import Request, RequestKind
from lexpack.vocab.lexicon import Lexicon, checked_strings

type TokenizerLike = str | Function | Tokenizer | Pretrained

_MOST_TOKENS = 2**31


@dataclass(frozen=True)
class Text:
    """A text, or a list of tokens. It becomes `input_ids`.

    Attributes:
        column: a header name or a position from 0. Several are joined by a space. By default the
            source chooses.
        pair: the column of a second text. The two become one sequence, by an `hf:` tokenizer's own
            template, and batches gain `token_type_ids`.
        tokenizer: `basic`, `char`, `word`, `jieba`, `hf:NAME_OR_PATH`, or a function from a string
            to its tokens.
        lowercase: None keeps the tokenizer's own setting.
        user_dict: words for `jieba` to keep whole: a file in jieba's layout, or a list of its
            lines. The file is read at once, and is not needed again.
        by_word: have an `hf:` tokenizer encode each word by itself, as it does with
            `is_split_into_words`. A field of `Tags` for words turns this on.
        characters: also give each token's characters, in their original case, as `char_ids`.
        start: tokens that open every row. They are always in the vocabulary, and never truncated.
        end: tokens that close every row. With `hf:`, both go inside the tokenizer's own.
        namespace: where the vocabulary keeps the tokens. Fields that name the same one share ids.
        character_namespace: where it keeps the characters.
    """

    column: ColumnKey | Sequence[ColumnKey] | None = None
    _: KW_ONLY
    pair: ColumnKey | Sequence[ColumnKey] | None = None
    tokenizer: TokenizerLike = "basic"
    lowercase: bool | None = None
    user_dict: Words | UserDictionary | None = None
    by_word: bool = False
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
        for name in ("lowercase", "by_word", "characters"):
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

    @cached_property
    def template(self) -> Template:
        """For an `hf:` tokenizer, the ids around the texts of every row."""
        tokenizer = self.loaded
        assert isinstance(tokenizer, Pretrained)
        own = tokenizer.template if self.pair is None else tokenizer.pair_template
        return own.around(*self.ends_in(tokenizer.lexicon))

    def ends_in(self, lexicon: Lexicon) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the ids of `start`, and those of `end`."""
        for token in (*self.start, *self.end):
            if token not in lexicon:
                raise InputError(f"The vocabulary lacks the start or end token {quote(token)}.")
        return tuple(lexicon[t] for t in self.start), tuple(lexicon[t] for t in self.end)

    def changed(self, **settings: Any) -> Text:
        """Return this field with other columns or `by_word`, and the same loaded tokenizer."""
        other = copy(self)
        vars(other).pop("template", None)
        vars(other).update(settings)
        return other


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
    """One tag for each token of a text. It becomes `tags`.

    With an `hf:` tokenizer there is one tag for each word. It goes on the word's first piece, and a
    batch has -100 for the others.

    Attributes:
        text: the name of the text's field. By default, the first.
        spans: the column holds character spans, such as `[[0, 5, "PER"]]`, which become BIO tags.
    """

    text: str | None = None
    spans: bool = False
    kind: ClassVar[RequestKind] = "tags"


type Field = Text | Target


def requests_for(name: str, field: Field) -> list[Request]:
    """Return what a source must read for a field."""
    if not isinstance(field, Text | Label | MultiLabel | Tags):
        raise InputError(
            f"The field {quote(name)} is {quote(field)}; "
            "give lexpack.Text(), Label(), MultiLabel() or Tags()."
        )
    is_flexible = isinstance(field, Label) and field.column is None
    kind = "spans" if isinstance(field, Tags) and field.spans else field.kind
    requests = [Request(name, kind, column_keys(field.column), is_flexible)]
    if isinstance(field, Text) and field.pair is not None:
        requests.append(Request(pair_name(name), "text", column_keys(field.pair), is_second=True))
    return requests


def pair_name(name: str) -> str:
    """Return the name of the request for a text field's second text."""
    return "pair" if name == "text" else f"{name}.pair"


def tagged_text(field: Tags, fields: Mapping[str, Field]) -> str:
    """Return the name of the text field that some tags are for."""
    texts = [name for name, each in fields.items() if isinstance(each, Text)]
    check_choice("The text of Tags", field.text or texts[0], texts)
    return field.text or texts[0]


def with_words(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Turn `by_word` on for each pretrained text that has a tag for each word."""
    result = dict(fields)
    for field in fields.values():
        if isinstance(field, Tags) and not field.spans:
            text = result[name := tagged_text(field, fields)]
            if isinstance(text, Text) and isinstance(text.loaded, Pretrained):
                result[name] = text.changed(by_word=True)
    return result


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
                text = tagged_text(field, fields)
                _check_taggable(texts[text], field)
                tokens = planned[text][0]
                column = replace(column, follows=tokens.name, head=tokens.head, tail=tokens.tail)
            planned[name] = (column,)
    _check_sharing(fields, planned)
    return planned


def _text_columns(field: Text, prefix: str) -> tuple[Column, ...]:
    if isinstance(field.loaded, Pretrained):
        return _pretrained_columns(field, prefix)
    if field.pair is not None:
        raise InputError(
            f"{option('pair')} joins two texts by a tokenizer's own template, which only an hf: "
            f"tokenizer has. Give one, or name both columns in {option('text')} to join them."
        )
    head, tail = len(field.start), len(field.end)
    tokens = Column(f"{prefix}input_ids", "tokens", field.namespace, 0, head=head, tail=tail)
    if not field.characters:
        return (tokens,)
    name, namespace = f"{prefix}char_ids", field.character_namespace
    return tokens, replace(
        tokens, name=name, kind="characters", namespace=namespace, follows=tokens.name
    )


def _pretrained_columns(field: Text, prefix: str) -> tuple[Column, ...]:
    if field.characters:
        raise InputError(
            "characters need whole tokens, and an hf: tokenizer splits words into pieces. "
            "Use another tokenizer for that field."
        )
    assert isinstance(field.loaded, Pretrained)
    template, lexicon = field.template, field.loaded.lexicon
    tokens = Column(
        f"{prefix}input_ids",
        "tokens",
        field.namespace,
        len(lexicon),
        head=len(template.head),
        tail=len(template.tail),
        markers=template.markers,
    )
    if field.pair is None:
        return (tokens,)
    name, types = f"{prefix}token_type_ids", template.types
    return tokens, Column(
        name, "pair", field.namespace, _MOST_TOKENS, follows=tokens.name, markers=types
    )


def _check_taggable(text: Text, tags: Tags) -> None:
    if text.pair is not None:
        raise InputError(f"Tags are for one text, so leave out {option('pair')}.")
    if tags.spans and text.by_word:
        raise InputError(
            "Spans are placed on the tokens of a whole text, and this one is encoded by_word. "
            "Give the spans a text field of their own."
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
