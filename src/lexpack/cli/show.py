"""`lexpack show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lexpack
from lexpack.cli.terminal import JsonFlag, print_json, printable
from lexpack.errors import check_choice

if TYPE_CHECKING:
    from lexpack.dataset.corpus import Corpus

_KEYS = {"input_ids": "tokens", "labels": "label"}


def show(
    dataset: Annotated[Path, typer.Argument(help="The dataset's folder.")],
    split: Annotated[
        str | None, typer.Option(help="By default, the first.", metavar="NAME")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many rows; 0 for all.", metavar="N")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Print a dataset's first rows as tokens and label names."""
    data = lexpack.load(dataset)
    split = split or next(iter(data))
    check_choice("--split", split, data)
    corpus = data[split]
    for index in range(min(limit or len(corpus), len(corpus))):
        row = _decoded(corpus, index)
        if as_json:
            print_json(row)
        else:
            label = [_words(row.pop("label"), ",")] if "label" in row else []
            print("\t".join([*label, *(_words(value, " ") for value in row.values())]))


def _decoded(corpus: "Corpus", index: int) -> dict[str, Any]:
    item, row = corpus[index], dict[str, Any]()
    for column in corpus.columns:
        key = _KEYS.get(column.name) or column.name.replace("input_ids", "tokens")
        lexicon = corpus.vocab[column.namespace]
        if column.kind == "label":
            row[key] = lexicon.decode([item[column.name]])[0]
        elif column.kind == "tags":
            tags = item[column.name]
            row[key] = lexicon.decode(tags[column.head : len(tags) - column.tail])
        elif column.kind != "characters":
            row[key] = lexicon.decode(item[column.name])
    return row


def _words(value: str | list[str], separator: str) -> str:
    return printable(value if isinstance(value, str) else separator.join(value))
