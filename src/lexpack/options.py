"""Every option, declared once for Python keywords, TOML keys and command-line flags.

Each group is a `TypedDict`, so that type checkers and editors know the keywords. The `Option`
beside each type has the rest: the help text, the flag, and the values that are allowed. This module
imports no heavy library, which keeps `lexpack --help` quick.
"""

import math
import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

from lexpack.errors import InputError, check_choice, check_keys, check_whole, quote

type StrPath = str | os.PathLike[str]
type Words = Collection[str] | StrPath
type ColumnKey = str | int
type ColumnKeys = ColumnKey | Sequence[ColumnKey]
type PerNamespace[T] = T | Mapping[str, T | None] | None
type PerSplit[T] = T | Mapping[str, T | None] | None

FORMATS = (
    *("tsv", "csv", "label-first", "label-last", "lines", "fasttext", "conll", "jsonl", "json"),
    *("parquet", "arrow", "excel", "folders", "parallel"),
)
ROW_CHOICES = ("skip_bad_rows", "dev", "test", "seed")
"""The options of a reading that choose among rows. They are never guessed or replayed."""


@dataclass(frozen=True)
class Option:
    """What an option means, and how it is typed and checked.

    Attributes:
        flag: the type of its flag's value, or None if it has no flag.
        metavar: what `--help` calls that value. A `COLUMN` may be a position, and a `STRING` may
            spell a tab as a backslash and a `t`.
        choices: the only values allowed.
        least: it is a whole number, and no smaller than this.
        most: it is a number above 0, and no larger than this.
        can_be_off: False (`--no-NAME`) says that there is no such column.
    """

    help: str
    flag: Any = None
    metavar: str | None = None
    _: KW_ONLY
    choices: tuple[str | int, ...] = ()
    least: int | None = None
    most: float | None = None
    can_be_off: bool = False

    def checked(self, name: str, value: Any) -> Any:
        """Return a value as a plain Python one, or refuse it."""
        if self.choices:
            check_choice(name, str(value), list(map(str, self.choices)))
            return type(self.choices[0])(value)
        if self.least is not None:
            check_whole(name, value, self.least)
            return int(value)
        if self.most is not None:
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not is_number or not 0 < float(value) <= self.most or math.isinf(value):
                wanted = "a share above 0 and at most 1" if self.most == 1 else "a number above 0"
                raise InputError(f"{name} is {quote(value)}; give {wanted}.")
            return float(value)
        if self.flag is bool:
            if value not in (True, False):
                raise InputError(f"{name} is {quote(value)}; give true or false.")
            return bool(value)
        return value


class LayoutOptions(TypedDict, total=False):
    """How a file is laid out, and where its text is."""

    format: Annotated[
        PerSplit[str], Option(f"The layout: {', '.join(FORMATS)}.", str, "NAME", choices=FORMATS)
    ]
    encoding: Annotated[
        str, Option("Of text files, if not UTF-8: gb18030, cp1252, utf-16, ...", str, "NAME")
    ]
    separator: Annotated[PerSplit[str], Option("What stands between fields.", str, "STRING")]
    quote: Annotated[
        PerSplit[str], Option("The character around quoted fields, or '' for none.", str, "STRING")
    ]
    escape: Annotated[
        PerSplit[str], Option("A quote or separator after this character is text.", str, "STRING")
    ]
    header: Annotated[PerSplit[bool], Option("Whether the first row names the columns.", bool)]
    sheet: Annotated[PerSplit[str], Option("The sheet of a workbook.", str, "NAME")]
    text: Annotated[
        PerSplit[ColumnKeys],
        Option(
            "The text's column: a name, a dotted path or a position from 0. Several are joined.",
            list[str],
            "COLUMN",
        ),
    ]
    pair: Annotated[
        PerSplit[ColumnKeys],
        Option(
            "A second text's column, for an hf: tokenizer to pair with it.", list[str], "COLUMN"
        ),
    ]


class ReadOptions(LayoutOptions, total=False):
    """How a source is read. `Dataset.reading` has these keys."""

    label: Annotated[
        PerSplit[ColumnKeys | Literal[False]],
        Option(
            "The label's column; several for multi-label.", list[str], "COLUMN", can_be_off=True
        ),
    ]
    tags: Annotated[
        PerSplit[ColumnKey | Literal[False]],
        Option("The column with a tag for each word.", str, "COLUMN", can_be_off=True),
    ]
    split_column: Annotated[
        PerSplit[ColumnKey | Literal[False]],
        Option("The column that names each row's split.", str, "COLUMN", can_be_off=True),
    ]
    multi_label: Annotated[bool, Option("A row may have several labels, such as 4,27.", bool)]
    multi_hot: Annotated[
        bool | None, Option("Whether a list such as [0, 1] has a 0 or 1 for each class.", bool)
    ]
    label_case: Annotated[
        str | None,
        Option("For labels that differ only by letter case.", str, choices=("merge", "keep")),
    ]
    label_type: Annotated[
        str | None,
        Option(
            "A model answers with strings even if labels are numbers.", str, choices=("string",)
        ),
    ]
    first_class: Annotated[
        int | None, Option("Whether labels count classes from 0 or 1.", int, "0|1", choices=(0, 1))
    ]
    skip_bad_rows: Annotated[
        bool, Option("Leave out and count malformed rows instead of stopping.", bool)
    ]
    dev: Annotated[
        float | None, Option("Hold out this share of train as dev.", float, "SHARE", most=1)
    ]
    test: Annotated[
        float | None, Option("Hold out this share of train as test.", float, "SHARE", most=1)
    ]
    seed: Annotated[int, Option("Decides which rows are held out.", int, "N", least=0)]


class TokenizerOptions(TypedDict, total=False):
    """How a text becomes tokens."""

    tokenizer: Annotated[
        str | Callable[[str], Any],
        Option("basic (the default), char, word, jieba or hf:NAME_OR_PATH.", str, "NAME"),
    ]
    lowercase: Annotated[bool | None, Option("Whether to lower-case the tokens.", bool)]
    user_dict: Annotated[
        Words | None, Option("Words for jieba to keep whole. They are stored too.", Path, "FILE")
    ]


class VocabOptions(TypedDict, total=False):
    """How tokens are chosen. Each option is one value, or a mapping from namespace to value.

    A word list may also be the path of a file with one word a line.
    """

    max_size: Annotated[
        PerNamespace[int], Option("Keep this many of the most frequent tokens.", int, "N", least=1)
    ]
    min_count: Annotated[
        PerNamespace[int], Option("Keep tokens that occur at least this often.", int, "N", least=1)
    ]
    specials: Annotated[
        PerNamespace[str],
        Option("Where padding and unknown go. By default, first.", str, choices=("first", "last")),
    ]
    add_tokens: Annotated[PerNamespace[Words], Option("Append these words.", Path, "FILE")]
    stop_words: Annotated[PerNamespace[Words], Option("Leave out these words.", Path, "FILE")]
    drop_punctuation: Annotated[
        PerNamespace[bool], Option("Leave out tokens that have no letter and no digit.", bool)
    ]
    drop_digits: Annotated[
        PerNamespace[bool], Option("Leave out tokens that have a digit and no letter.", bool)
    ]
    min_token_length: Annotated[
        PerNamespace[int], Option("Keep tokens of at least N characters.", int, "N", least=1)
    ]
    keep_tokens: Annotated[
        PerNamespace[Words], Option("Keep these words if they occur at all.", Path, "FILE")
    ]
    min_docs: Annotated[
        PerNamespace[int],
        Option("Keep tokens that are in at least this many rows.", int, "N", least=0),
    ]
    max_doc_fraction: Annotated[
        PerNamespace[float],
        Option("Keep tokens that are in at most this share of rows.", float, "SHARE", most=1),
    ]
    rank_by: Annotated[
        PerNamespace[str],
        Option("Order tokens by occurrences or by rows.", str, choices=("count", "documents")),
    ]
    pretrained_words: Annotated[
        PerNamespace[Words], Option("A vector file whose words guide the vocabulary.", Path, "FILE")
    ]
    pretrained_mode: Annotated[
        PerNamespace[str],
        Option(
            "rescue keeps its words even if rare; restrict keeps only those.",
            str,
            choices=("rescue", "restrict"),
        ),
    ]
    add_pretrained: Annotated[
        PerNamespace[int], Option("Append its first N words, or all for -1.", int, "N", least=-1)
    ]
    unpadded: Annotated[
        Collection[str] | None,
        Option("Namespaces without padding or unknown: names or *suffix.", list[str], "PATTERN"),
    ]
    pad_token: Annotated[PerNamespace[str], Option("How padding is spelled.", str, "TOKEN")]
    unk_token: Annotated[PerNamespace[str], Option("How unknown is spelled.", str, "TOKEN")]


class BuildOptions(ReadOptions, TokenizerOptions, VocabOptions, total=False):
    """Everything that decides a dataset, apart from its source."""

    count_splits: Annotated[
        Collection[str],
        Option("The splits whose tokens are counted. By default, train.", list[str], "SPLIT"),
    ]
    vocab: Annotated[Any, Option("A vocabulary to use as it is.", Path, "PATH")]
    extend: Annotated[bool, Option("Add new tokens and labels to vocab, moving no id.", bool)]
    fields: Annotated[
        Mapping[str, Any] | None,
        Option("The general form of the tokenizer's options, text, label and tags."),
    ]
    encoder: Annotated[
        Any, Option("Encode texts exactly as this one does, and keep the ids of its labels.")
    ]


class ModelOptions(TypedDict, total=False):
    """How a classifier is trained. None is never a value: each model has its own defaults."""

    epochs: Annotated[int, Option("The most passes over the data.", int, "N", least=1)]
    batch_size: Annotated[int, Option("Rows in a step (textcnn, bert).", int, "N", least=1)]
    learning_rate: Annotated[
        float, Option("The optimiser's rate (textcnn, bert).", float, "RATE", most=math.inf)
    ]
    max_length: Annotated[
        int,
        Option("Truncate texts to this many tokens (hybrid, textcnn, bert).", int, "N", least=1),
    ]
    device: Annotated[str, Option("cpu, cuda, ... By default a GPU if there is one.", str, "NAME")]
    vectors: Annotated[
        StrPath, Option("A vector file or a saved matrix to start from (textcnn).", Path, "PATH")
    ]
    vectors_vocab: Annotated[
        StrPath, Option("The dataset or vocabulary of that matrix (textcnn).", Path, "PATH")
    ]
    pretrained: Annotated[
        StrPath, Option("The hub name or folder of an encoder (hybrid, bert).", str, "NAME")
    ]


@cache
def declared(group: type) -> Mapping[str, Option]:
    """Return the options of a group, by keyword."""
    hints = get_type_hints(group, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def among(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the given options that belong to a group. None stands for one that is not given."""
    return {
        key: value for key, value in given.items() if key in declared(group) and value is not None
    }


def checked(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the given options, refusing unknown names and values that are not allowed."""
    check_keys(given, declared(group), "option")
    result = among(group, given)
    for name, value in result.items():
        check = declared(group)[name].checked
        if isinstance(value, Mapping):
            result[name] = {k: check(name, each) for k, each in value.items() if each is not None}
        else:
            result[name] = check(name, value)
    return result


def column_keys(value: Any) -> tuple[ColumnKey, ...]:
    """Return the names or positions that an option gives, one or several."""
    is_several = hasattr(value, "__iter__") and not isinstance(value, str)
    keys = () if value is None else tuple(value) if is_several else (value,)
    if wrong := [key for key in keys if isinstance(key, bool) or not isinstance(key, str | int)]:
        raise InputError(f"{quote(wrong[0])} is not a column's name or position.")
    return keys


def documenting[T](group: type) -> Callable[[T], T]:
    """Make a decorator that lists a group's options at the end of a function's docstring."""

    def decorate(function: T) -> T:
        lines = (f"    {name}: {each.help}\n" for name, each in declared(group).items())
        function.__doc__ = f"{(function.__doc__ or '').rstrip()}\n\nOptions:\n{''.join(lines)}"
        return function

    return decorate


def as_flags(options: Mapping[str, Any]) -> str:
    """Spell options as flags that a shell takes.

    For example, `{"text": "a b", "header": False}` gives `--text 'a b' --no-header`.
    """
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        for each in value if isinstance(value, list) else [value]:
            typed = str(each) if str(each).isprintable() else each.encode("unicode_escape").decode()
            words.append(f"--{flag} " + ('"\'"' if typed == "'" else shlex.quote(typed)))
    return " ".join(words)


def refuse_beside(keyword: str, given: Collection[str], names: Collection[str]) -> None:
    """Refuse any of the options `names`, which `keyword` decides already."""
    for name in names:
        if name in given:
            raise InputError(f"{keyword} already decides {name}; give one or the other.")
