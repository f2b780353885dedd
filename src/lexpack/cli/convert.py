"""`lexpack convert`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.terminal import (
    JsonFlag,
    OverwriteFlag,
    print_json,
    printable,
    results_beside,
)
from lexpack.errors import ConflictError, InputError, check_choice
from lexpack.files.paths import is_stream

_TARGETS = ("uci", "low", "mm", "matrix", "dataset")


def _flag(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


def convert(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A dataset, a matrix, or a uci, low or mm file.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file or folder to write.")],
    to: Annotated[
        str | None, _flag("uci, low, mm, matrix or dataset. By default OUT's name tells.")
    ] = None,
    format: Annotated[str | None, _flag("uci, low or mm, where IN's name does not tell.")] = None,
    vocab: Annotated[Path | None, _flag("The words of IN, such as a wordmap.txt.")] = None,
    labels: Annotated[
        Path | None, _flag("A line for each document, in place of IN.labels.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of IN, its words and its labels.")] = "utf-8",
    split: Annotated[str | None, _flag("The split of a dataset to take; train by default.")] = None,
    multi_label: Annotated[
        bool, typer.Option("--multi-label", help="For a dataset: tabs separate several labels.")
    ] = False,
    round_weights: Annotated[
        bool, typer.Option("--round-weights", help="Round weights to the nearest whole number.")
    ] = False,
    replace_spaces: Annotated[
        str | None, _flag("What to write for white space that a word cannot keep.")
    ] = None,
    write_vocab: Annotated[
        Path | None, _flag("Write the words here too; wordmap.txt gives GibbsLDA++'s layout.")
    ] = None,
    shard_size: Annotated[int | None, _flag("Rows in each shard of a matrix; 4096.")] = None,
    dense: Annotated[bool, typer.Option("--dense", help="Store a matrix dense.")] = False,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
) -> None:
    """Convert between datasets, sharded matrices, and UCI, GibbsLDA++ and Matrix Market files.

    Documents keep their order, empty ones too. Words go to OUT.vocab and labels to OUT.labels.
    """
    from lexpack.bow.datasets import from_dataset, to_dataset
    from lexpack.bow.exporting import files_replaced
    from lexpack.bow.labels import labels_beside, read_labels, writing_labels
    from lexpack.bow.names import FORMATS
    from lexpack.store.manifest import stored_kind

    to = _target(out, to)
    if to not in FORMATS:
        _refuse_unused(f"writing a {to}", replace_spaces=replace_spaces, write_vocab=write_vocab)
    if to == "matrix":
        _refuse_unused("writing a matrix", round_weights=round_weights)
    else:
        _refuse_unused(f"writing {to}", shard_size=shard_size, dense=dense)
    if to != "dataset":
        _refuse_unused(f"writing {to}", multi_label=multi_label)
        replaced = files_replaced(out, write_vocab) if to in FORMATS else [out]
        if labels is None or labels.resolve() != labels_beside(out).resolve():
            replaced.append(labels_beside(out))
        for place in () if overwrite else replaced:
            if place.is_file() and not is_stream(place):
                raise ConflictError(f"{place} already exists. To replace it, use --overwrite.")

    lines: Iterable[str] | None = None
    if stored_kind(source) == "dataset":
        _refuse_unused("reading a dataset", format=format, vocab=vocab)
        if to == "dataset":
            raise InputError(f"{source} is a dataset already. To copy it, copy the folder.")
        corpus, lines = from_dataset(source, split)
    else:
        _refuse_unused("reading anything but a dataset", split=split)
        corpus = lexpack.read_bow(source, format=format, vocab=vocab, encoding=encoding)
        if labels is None and labels_beside(source).is_file():
            labels = labels_beside(source)
    if labels is not None:
        lines = read_labels(labels, len(corpus), encoding)

    if to == "dataset":
        to_dataset(
            corpus,
            lines,
            out,
            multi_label=multi_label,
            round_weights=round_weights,
            overwrite=overwrite,
        )
    elif to == "matrix":
        layout: dict[str, Any] = {} if shard_size is None else {"shard_size": shard_size}
        with writing_labels(out, lines):
            lexpack.BowCorpus.create(out, corpus, dense=dense, overwrite=overwrite, **layout)
    else:
        with writing_labels(out, lines):
            corpus.write(
                out,
                to,
                round_weights=round_weights,
                replace_spaces=replace_spaces,
                vocab=write_vocab,
            )

    summary = {"path": str(out), "format": to, "documents": len(corpus), "words": corpus.dim}
    with results_beside(out, write_vocab):
        if json:
            print_json(summary)
        else:
            print(printable(f"{out}: {to}, {len(corpus):,} documents, {corpus.dim:,} words"))


def _target(out: Path, to: str | None) -> str:
    from lexpack.bow.names import named_format

    if to is None:
        is_folder = out.is_dir() or not out.suffix
        to = "matrix" if is_folder else named_format(out)
    if to is None:
        raise InputError(
            f"The name {out.name} does not tell its format. Give --to: {', '.join(_TARGETS)}."
        )
    check_choice("--to", to, _TARGETS)
    return to


def _refuse_unused(job: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} has no use in {job}; leave it out.")
