"""`lexpack evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lexpack
from lexpack.cli.options import as_source, with_options
from lexpack.cli.terminal import JsonFlag, print_json, print_table
from lexpack.options import ReadOptions

if TYPE_CHECKING:
    from lexpack.models.metrics import Evaluation

ModelArgument = Annotated[Path, typer.Argument(help="The folder that `lexpack train` wrote.")]
DeviceOption = Annotated[
    str | None, typer.Option(help="Where a torch model runs: cpu, cuda, ...", metavar="NAME")
]

_WIDEST_MATRIX = 30
_MOST_CONFUSIONS = 20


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
