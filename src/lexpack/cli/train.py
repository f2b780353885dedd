"""`lexpack train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.options import SOURCE_FLAGS, flag, with_flags
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, note, print_json, printable

_FLAGS = (
    flag("epochs", int, "The most passes over the data.", "N"),
    flag("batch_size", int, "Rows in a step (textcnn, bert).", "N"),
    flag("learning_rate", float, "The optimiser's rate (textcnn, bert).", "RATE"),
    flag("max_length", int, "Cut texts to this many tokens (textcnn, bert).", "N"),
    flag("device", str, "cpu, cuda, ... By default a GPU if there is one (textcnn, bert).", "NAME"),
    flag("vectors", Path, "A vector file or a saved matrix to start from (textcnn).", "PATH"),
    flag("vectors_vocab", Path, "The dataset or vocabulary of that matrix (textcnn).", "PATH"),
    flag("pretrained", str, "The name or folder of the model to fine-tune (bert).", "NAME"),
    flag("tokenizer", str, "basic, char, word, jieba or hf:NAME_OR_PATH.", "NAME"),
    flag("lowercase", bool, "Lower-case the tokens. By default, as suits the model."),
    flag("max_size", int, "Keep this many of the most frequent tokens.", "N"),
    flag("min_count", int, "Keep tokens that occur at least this often.", "N"),
    flag("vocab", Path, "Use this vocabulary as it is.", "PATH"),
    *SOURCE_FLAGS,
)


@with_flags(_FLAGS)
def train(
    data: Annotated[str, typer.Argument(help="A dataset, or a raw file, folder or glob.")],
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
        data, out, model=model, seed=seed, overwrite=overwrite, **options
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
