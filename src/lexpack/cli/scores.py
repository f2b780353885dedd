"""`lexpack evaluate` and `audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lexpack
from lexpack.cli.models import LEFT_OUT, DataArgument, DeviceOption, ModelArgument, SeedOption
from lexpack.cli.options import as_source, with_options
from lexpack.cli.terminal import (
    HtmlOption,
    JsonFlag,
    OverwriteFlag,
    check_page_path,
    note,
    print_json,
    print_table,
    printable,
)
from lexpack.errors import InputError
from lexpack.options import BuildOptions, ModelOptions, ReadOptions
from lexpack.storage.paths import located

if TYPE_CHECKING:
    import pyarrow as pa

    from lexpack.models.metrics import Evaluation

_WIDEST_MATRIX = 30
_MOST_CONFUSIONS = 20
_SHOWN_ROWS, _SHOWN_CHARACTERS = 10, 200
_SHOWN_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_TORCH_OPTIONS = ("batch_size", "learning_rate", "vectors", "vectors_vocab")


@with_options(ReadOptions, without=["tags", "label_type"])
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    split: Annotated[
        str | None, typer.Option(help="By default test, dev, or the only one.", metavar="NAME")
    ] = None,
    errors: Annotated[
        Path | None, typer.Option(help="Write the wrong rows to this table.", metavar="FILE")
    ] = None,
    html: HtmlOption = None,
    overwrite: OverwriteFlag = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Score a classifier: accuracy, each label's precision, recall and F1, and the confusions."""
    _check_outputs(data, errors, html, overwrite)
    classifier = lexpack.Classifier.load(model, device=device)
    result = classifier.evaluate(as_source(data), split=split, **options)
    if errors:
        _write_rows(result.errors, errors, overwrite)
    _write_page(result, html)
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
            (str(name), *(f"{share:.4f}" for share in scores[:3]), scores.support)
            for name, scores in (*result.classes.items(), *averages)
        ],
    )
    _print_confusions(result)
    print("\nAnswering only above a probability (--min-probability in predict)")
    print_table(
        ("threshold", "answered", "accuracy"),
        [
            (str(point["threshold"]), f"{point['answered']:.2%}", f"{point['accuracy']:.2%}")
            for point in result.coverage.to_pylist()
            if point["threshold"] in _SHOWN_THRESHOLDS and point["rows"]
        ],
    )


def _print_confusions(result: Evaluation) -> None:
    labels = list(map(str, result.labels))
    if result.outcomes is None:
        return
    if len(labels) <= _WIDEST_MATRIX:
        print("\nConfusion matrix: a row for each true label, a column for each predicted one")
        rows = zip(labels, result.confusion.tolist(), strict=True)  # type: ignore[union-attr]
        print_table(("", *labels), [(label, *counts) for label, counts in rows])
    else:
        print("\nCommonest confusions (--json has them all)")
        pairs = result.mistakes()[:_MOST_CONFUSIONS]
        print_table(("true", "predicted", "rows"), [(str(a), str(b), n) for a, b, n in pairs])


@with_options(ModelOptions, BuildOptions, without={*LEFT_OUT, *_TORCH_OPTIONS})
def audit(
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option(help="Write every suspect row to this table.", metavar="FILE")
    ] = None,
    html: HtmlOption = None,
    folds: Annotated[int, typer.Option(help="Parts to cross-validate on.", metavar="N")] = 5,
    model: Annotated[str, typer.Option(help="fasttext or hybrid.", metavar="NAME")] = "fasttext",
    seed: SeedOption = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Cross-validate, and list the training rows that are likeliest to be mislabelled."""
    _check_outputs(data, out, html, overwrite)
    result = lexpack.audit(as_source(data), folds=folds, model=model, seed=seed, **options)
    if out:
        _write_rows(result.suspects, out, overwrite)
    _write_page(result, html)
    scores, wrong = result.evaluation, result.estimated_wrong
    if as_json:
        found = {"estimated_wrong": wrong, "confused": result.confused()}
        print_json(
            {**found, "suspects": result.suspects.to_pylist(), "evaluation": scores.to_json()}
        )
        return
    print(
        f"Cross-validated {'exact matches' if scores.multi_label else 'accuracy'}: "
        f"{scores.accuracy:.2%} of {scores.rows:,} rows; macro-F1 {scores.averages['macro'].f1:.2%}"
    )
    print(f"Estimated wrong labels: about {wrong:,} ({wrong / scores.rows:.1%})")
    if pairs := result.confused()[:_SHOWN_ROWS]:
        print("\nMost confused classes")
        print_table(("label", "suggested", "rows"), [(str(a), str(b), n) for a, b, n in pairs])
    if len(result.suspects):
        print(f"\nLikeliest to be mislabelled (--out writes all {len(result.suspects):,} suspects)")
        _print_rows(result.suspects)


def _print_rows(suspects: pa.Table) -> None:
    from lexpack.report.tables import joined_labels

    for row in suspects.slice(0, _SHOWN_ROWS).to_pylist():
        place = row["file"] or f"row {row['row']}"
        place += "" if row["line"] is None else f":{row['line']}"
        labels = " -> ".join(joined_labels(row[name]) for name in ("label", "suggested_label"))
        print(printable(f"{place}: {labels}"))
        text = row["text"]
        print(printable(f"    {text[:_SHOWN_CHARACTERS]}{'…' * (len(text) > _SHOWN_CHARACTERS)}"))


def _check_outputs(data: list[str], table: Path | None, page: Path | None, overwrite: bool) -> None:
    from lexpack.storage.tables import check_table_path

    taken = {located(each).resolve() for each in data}
    for path in filter(None, (table, page)):
        if path.resolve() in taken:
            raise InputError(f"{path} is also the data or the other output. Give another name.")
        taken.add(path.resolve())
    check_page_path(page)
    if table:
        check_table_path(table, overwrite=overwrite)


def _write_rows(rows: pa.Table, path: Path, overwrite: bool) -> None:
    from lexpack.storage.tables import write_table

    write_table([rows], path, overwrite=overwrite)
    note(f"Wrote {len(rows):,} rows to {path}.")


def _write_page(result: Any, path: Path | None) -> None:
    if path:
        lexpack.write_page(result, path)
        note(f"Wrote {path}.")
