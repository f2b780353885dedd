"""`lexpack predict`."""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.models import DeviceOption, ModelArgument
from lexpack.cli.options import as_column, place_argument, with_options
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, note, printable
from lexpack.errors import InputError
from lexpack.options import LayoutOptions
from lexpack.storage.paths import Location


@with_options(LayoutOptions)
def predict(
    model: ModelArgument,
    file: Annotated[
        Any, place_argument("A table, or one text a line. By default, standard input.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write a .csv, .tsv, .jsonl or .parquet table.", metavar="FILE"),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="Put this column beside the answers. --out has all.", metavar="COLUMN"),
    ] = None,
    top_k: Annotated[
        int | None,
        typer.Option(min=1, help="Give the K likeliest labels, with probabilities.", metavar="K"),
    ] = None,
    min_probability: Annotated[
        float | None, typer.Option(min=0, max=1, help="Give no label below this.", metavar="P")
    ] = None,
    overwrite: OverwriteFlag = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Give one answer for each row of a table, or for each line as soon as it arrives."""
    from lexpack.models.replies import replies
    from lexpack.models.texts import open_texts
    from lexpack.storage.tables import json_text, python_values

    classifier, source = lexpack.Classifier.load(model, device=device), _source(file)
    columns = None if keep is None else list(map(as_column, keep))
    if out is not None:
        limits: Any = {"top_k": top_k, "min_probability": min_probability}
        classifier.predict_table(
            source, out, keep=columns, overwrite=overwrite, **limits, **options
        )
        note(f"Wrote {out}.")
        return
    for _, rows in open_texts(source, classifier.encoder, options, columns or ()):
        if not len(texts := rows.columns["text"]):
            continue
        kept = zip(*map(python_values, rows.kept.values()), strict=True)
        if as_json:
            answers = replies(classifier, texts, top_k, min_probability or 0)
            if keep:
                pairs = zip(kept, answers, strict=True)
                answers = [{"columns": dict(zip(rows.kept, a, strict=True)), **b} for a, b in pairs]
            lines: Iterator[str] = map(printable, map(json_text, answers))
        else:
            lines = _lines(classifier, texts, top_k, min_probability)
            if keep:
                cells = ("\t".join(_shown("" if e is None else e) for e in row) for row in kept)
                lines = map("\t".join, zip(cells, lines, strict=True))
        print("\n".join(lines), flush=True)


def _source(file: Location | None) -> Any:
    if file is not None and str(file) != "-":
        return file
    if sys.stdin is None:
        raise InputError("Standard input is closed. Name a file with one text a line.")
    return sys.stdin.buffer


def _shown(value: Any) -> str:
    return printable(str(value))


def _lines(
    classifier: lexpack.Classifier, texts: Any, top_k: int | None, least: float | None
) -> Iterator[str]:
    shown = cache(_shown)
    if not (top_k or least or classifier.multi_label):
        return map(shown, classifier.predict(texts))
    ranked = classifier.rank(texts, top_k, min_probability=least)
    if top_k:
        return ("\t".join(f"{shown(label)}\t{p:.4f}" for label, p in row) for row in ranked)
    return ("\t".join(shown(label) for label, _ in row) for row in ranked)
