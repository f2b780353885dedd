"""`lexpack train`, `evaluate` and `predict`."""

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache, partial
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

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

_WIDEST_MATRIX = 30
_MOST_CONFUSIONS = 20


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
    from lexpack.models.tables import is_table, table_texts
    from lexpack.storage.lines import PART_BYTES, codec_name, numbered_lines, utf8_parts

    is_piped = file is None or str(file) == "-"
    path = Path("-" if is_piped else str(file))
    if is_table(path, classifier.encoder, options):
        if is_piped:
            raise InputError("Standard input is read as one text a line. Name the table's file.")
        yield from table_texts(path, classifier.encoder, options)
    elif is_piped and sys.stdin is None:
        raise InputError("Standard input is closed. Name a file with one text a line.")
    else:
        with nullcontext(sys.stdin.buffer) if is_piped else open_binary(path) as stream:
            name = "standard input" if is_piped else str(path)
            # `read1` gives what has arrived, and does not wait for more.
            read = partial(cast(BufferedReader, stream).read1, PART_BYTES)
            parts = utf8_parts(read, codec_name(options.get("encoding", "utf-8")), name)
            yield from (lines.texts() for lines in numbered_lines(parts, name))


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
