"""`lexpack predict`."""

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache, partial
from io import BufferedReader
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import lexpack
from lexpack.cli.evaluate import DeviceOption, ModelArgument
from lexpack.cli.options import with_options
from lexpack.cli.terminal import JsonFlag, printable
from lexpack.errors import InputError
from lexpack.files.opening import open_binary
from lexpack.options import LayoutOptions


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
    from lexpack.files.lines import PART_BYTES, codec_name, numbered_lines, utf8_parts
    from lexpack.models.tables import is_table, table_texts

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
