"""`lexpack train`, and the arguments that the other commands for models share with it."""

from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.options import as_source, path, place_argument, with_options
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, note, print_json, printable
from lexpack.options import (
    BuildOptions,
    ModelOptions,
    VocabOptions,
    declared,
)

# The model decides the rest of its vocabulary.
_WORD_OPTIONS = {"max_size", "min_count", "pretrained_words", "pretrained_mode", "add_pretrained"}
LEFT_OUT = {*declared(VocabOptions), "count_splits", "extend", "tags"} - _WORD_OPTIONS

ModelArgument = Annotated[Any, place_argument("The folder or URL that `lexpack train` wrote.")]
DataArgument = Annotated[
    list[str], typer.Argument(help="A dataset, or raw files, folders, globs or URLs.")
]
SeedOption = Annotated[int, typer.Option(help="Fixes every random choice.", metavar="N")]
DeviceOption = Annotated[
    str | None, typer.Option(help="Where a torch model runs: cpu, cuda, ...", metavar="NAME")
]

_ESTIMATED_ON = {
    "test": "{:,} test rows",
    "dev": "{:,} dev rows",
    "train": "{:,} held-out training rows",
    "teacher": "the teacher's {:,} held-out rows",
}


@with_options(ModelOptions, BuildOptions, without=LEFT_OUT)
def train(
    data: DataArgument,
    out: Annotated[Any, place_argument("The model's folder or URL.", "MODEL")],
    model: Annotated[
        str, typer.Option(help="fasttext, hybrid, textcnn or bert.", metavar="NAME")
    ] = "fasttext",
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Count rare labels as much as common ones.")
    ] = False,
    teacher: Annotated[
        Any,
        typer.Option(
            help="A model that answers the unlabelled texts.", metavar="MODEL", parser=path
        ),
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(
            help="More texts to learn from, with the teacher's answers.", metavar="SOURCE"
        ),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Train a classifier, and store it with its encoder and label names."""
    trained = lexpack.Classifier.train(
        as_source(data),
        out,
        model=model,
        balanced=balanced,
        teacher=teacher,
        unlabelled=as_source(unlabelled) if unlabelled else None,
        seed=seed,
        overwrite=overwrite,
        **options,
    )
    from lexpack.precompile import precompile_predicting

    precompile_predicting(trained)
    summary = trained.summary
    if as_json:
        print_json({"path": str(out), **summary, "labels": trained.labels})
        return
    size = f"{summary['rows']:,} rows with {len(trained.labels):,} labels"
    if taught := summary.get("taught"):
        size += f", and {taught:,} texts that the teacher answered"
    print(printable(f"Trained {model} on {size}. Stored in {out}."))
    measure = "Exact matches" if trained.multi_label else "Accuracy"
    if estimate := summary["estimate"]:
        rows = _ESTIMATED_ON[estimate["split"]].format(estimate["rows"])
        print(
            f"Estimate from {rows}: {measure.lower()} {estimate['accuracy']:.2%}, macro-F1 "
            f"{estimate['macro_f1']:.2%}. Always answering the commonest label gives "
            f"{estimate['baseline']:.2%}."
        )
    else:
        note("There are too few rows to hold any out, so there is no estimate of the accuracy.")
    for split, accuracy in summary["accuracy"].items():
        print(f"{measure} on {split}: {accuracy:.2%}")
