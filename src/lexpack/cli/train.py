"""`lexpack train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.options import as_source, with_options
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, note, print_json, printable
from lexpack.options import BuildOptions, ModelOptions, VocabOptions, declared

# The model decides the rest of its vocabulary, and `--pretrained` names a model here.
_LEFT_OUT = declared(VocabOptions).keys() - {"max_size", "min_count", "pretrained"}


@with_options(ModelOptions, BuildOptions, without={*_LEFT_OUT, "count_splits", "extend", "tags"})
def train(
    data: Annotated[list[str], typer.Argument(help="A dataset, or raw files, folders or globs.")],
    out: Annotated[Path, typer.Argument(help="The model's folder.", metavar="MODEL")],
    model: Annotated[
        str, typer.Option(help="fasttext, textcnn or bert.", metavar="NAME")
    ] = "fasttext",
    seed: Annotated[int, typer.Option(help="Fixes every random choice.", metavar="N")] = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Train a classifier, and store it with its encoder and label names."""
    trained = lexpack.Classifier.train(
        as_source(data), out, model=model, seed=seed, overwrite=overwrite, **options
    )
    summary = trained.summary
    if as_json:
        print_json({"path": str(out), **summary, "labels": trained.labels})
        return
    size = f"{summary['rows']:,} rows with {len(trained.labels):,} labels"
    print(printable(f"Trained {model} on {size}. Stored in {out}."))
    measure = "Exact matches" if trained.multi_label else "Accuracy"
    for split, accuracy in summary["accuracy"].items():
        print(f"{measure} on {split}: {accuracy:.2%}")
    if not summary["accuracy"]:
        note("The data has no test split to score. --test 0.1 sets one aside from a raw source.")
