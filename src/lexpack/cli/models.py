"""`lexpack train`, `evaluate` and `predict`."""

import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lexpack
from lexpack.cli.options import as_source, with_options
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, note, print_json, print_table, printable
from lexpack.errors import InputError
from lexpack.options import (
    BuildOptions,
    LayoutOptions,
    ModelOptions,
    ReadOptions,
    VocabOptions,
    declared,
)
from lexpack.storage.files import open_binary

# The model decides the rest of its vocabulary.
_WORD_OPTIONS = {"max_size", "min_count", "pretrained_words", "pretrained_mode", "add_pretrained"}
_LEFT_OUT = declared(VocabOptions).keys() - _WORD_OPTIONS

if TYPE_CHECKING:
    from lexpack.models.metrics import Evaluation

ModelArgument = Annotated[Path, typer.Argument(help="The folder that `lexpack train` wrote.")]
DeviceOption = Annotated[
    str | None, typer.Option(help="Where a torch model runs: cpu, cuda, ...", metavar="NAME")
]

_ESTIMATED_ON = {
    "test": "{:,} test rows",
    "dev": "{:,} dev rows",
    "train": "{:,} held-out training rows",
    "teacher": "the teacher's {:,} held-out rows",
}
_WIDEST_MATRIX = 30
_MOST_CONFUSIONS = 20


@with_options(ModelOptions, BuildOptions, without={*_LEFT_OUT, "count_splits", "extend", "tags"})
def train(
    data: Annotated[list[str], typer.Argument(help="A dataset, or raw files, folders or globs.")],
    out: Annotated[Path, typer.Argument(help="The model's folder.", metavar="MODEL")],
    model: Annotated[
        str, typer.Option(help="fasttext, hybrid, textcnn or bert.", metavar="NAME")
    ] = "fasttext",
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Count rare labels as much as common ones.")
    ] = False,
    teacher: Annotated[
        Path | None,
        typer.Option(help="A model that answers the unlabelled texts.", metavar="MODEL"),
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(
            help="More texts to learn from, with the teacher's answers.", metavar="SOURCE"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes every random choice.", metavar="N")] = 0,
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


@with_options(ReadOptions, without=["tags"])
def evaluate(
    model: ModelArgument,
    data: Annotated[list[str], typer.Argument(help="A dataset, or raw files, folders or globs.")],
    split: Annotated[
        str | None, typer.Option(help="By default test, dev, or the only one.", metavar="NAME")
    ] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Score a classifier: accuracy, each label's precision, recall and F1, and the confusions."""
    classifier = lexpack.Classifier.load(model, device=device)
    result = classifier.evaluate(as_source(data), split=split, **options)
    if as_json:
        print_json(result.to_json())
        return
    if result.outcomes is None:
        print(f"Accuracy (exact matches): {result.accuracy:.2%} of {result.rows:,} rows")
        print(f"Precision at 1: {result.precision_at_1:.2%}\n")
    else:
        print(f"Accuracy: {result.accuracy:.2%} of {result.rows:,} rows\n")
    averages = [(f"({name} average)", scores) for name, scores in result.averages.items()]
    print_table(
        ("label", "precision", "recall", "F1", "rows"),
        [
            (name, *(f"{share:.4f}" for share in scores[:3]), scores.support)
            for name, scores in (*result.classes.items(), *averages)
        ],
    )
    _print_confusions(result)


def _print_confusions(result: "Evaluation") -> None:
    labels = result.labels
    if result.outcomes is None:
        return
    if len(labels) <= _WIDEST_MATRIX:
        print("\nConfusion matrix: a row for each true label, a column for each predicted one")
        rows = zip(labels, result.confusion.tolist(), strict=True)  # type: ignore[union-attr]
        print_table(("", *labels), [(label, *counts) for label, counts in rows])
    else:
        print("\nCommonest confusions (--json has them all)")
        print_table(("true", "predicted", "rows"), result.mistakes()[:_MOST_CONFUSIONS])


@with_options(LayoutOptions)
def predict(
    model: ModelArgument,
    file: Annotated[
        Path | None, typer.Argument(help="A table, or one text a line. By default, standard input.")
    ] = None,
    top_k: Annotated[
        int | None,
        typer.Option(min=1, help="Give the K likeliest labels, with probabilities.", metavar="K"),
    ] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Print one answer for each row of a table, or for each line as soon as it arrives."""
    classifier, shown = lexpack.Classifier.load(model, device=device), cache(printable)
    for texts in filter(len, _texts(file, classifier, options)):
        if as_json:
            lines = _json_lines(classifier, texts, top_k)
        elif top_k:
            ranked = classifier.rank(texts, top_k)
            lines = ("\t".join(f"{shown(label)}\t{p:.4f}" for label, p in row) for row in ranked)
        elif classifier.multi_label:
            lines = ("\t".join(map(shown, labels)) for labels in classifier.predict(texts))
        else:
            lines = map(shown, classifier.predict(texts))
        print("\n".join(lines), flush=True)


def _texts(
    file: Path | None, classifier: "lexpack.Classifier", options: dict[str, Any]
) -> Iterator[Any]:
    from lexpack.models.tables import is_table, line_texts, source_texts

    if file is not None and str(file) != "-":
        if file.is_file() or is_table(file, classifier.encoder, options):
            yield from (texts for _, texts in source_texts(file, classifier.encoder, options))
        else:
            with open_binary(file) as stream:
                yield from line_texts(stream, str(file), options)
    elif is_table(Path("-"), classifier.encoder, options):
        raise InputError("Standard input is read as one text a line. Name the table's file.")
    elif sys.stdin is None:
        raise InputError("Standard input is closed. Name a file with one text a line.")
    else:
        yield from line_texts(sys.stdin.buffer, "standard input", options)


def _json_lines(classifier: "lexpack.Classifier", texts: Any, top_k: int | None) -> Iterator[str]:
    """Yield the best label and its probability, or lists of them where there may be several."""
    for row in classifier.rank(texts, top_k):
        labels, shares = [label for label, _ in row], [round(share, 6) for _, share in row]
        answer: dict[str, Any] = {}
        if not classifier.multi_label:
            answer |= {"label": labels[0], "probability": shares[0]}
        if classifier.multi_label or top_k:
            answer |= {"labels": labels, "probabilities": shares}
        yield printable(json.dumps(answer, ensure_ascii=False))
