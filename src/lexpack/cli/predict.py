"""`lexpack predict`."""

import codecs
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.evaluate import DeviceOption, ModelArgument
from lexpack.cli.options import with_options
from lexpack.cli.terminal import JsonFlag, printable
from lexpack.errors import InputError, option, quote
from lexpack.files.opening import open_binary
from lexpack.options import LayoutOptions

_READ_SIZE = 1 << 20
_LONGEST_LINE = 64 << 20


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
            yield from _arriving_lines(stream, options.get("encoding", "utf-8"), name)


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


def _arriving_lines(stream: Any, encoding: str, name: str) -> Iterator[list[str]]:
    """Yield all the whole lines that have arrived, without waiting for more."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"--encoding is {quote(encoding)}; give one such as gb18030.") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    done, unfinished, has_ended = 0, "", False
    while not has_ended:
        content = stream.read1(_READ_SIZE)
        has_ended = not content
        try:
            text = decoder.decode(content, final=has_ended)
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = done + good.decode(encoding, "replace").count("\n") + 1
            raise InputError(
                f"{name}, line {line}: this is not {encoding} text. "
                f"Name its encoding with {option('encoding')}."
            ) from None
        unfinished += text
        if "\n" in text or (has_ended and unfinished):
            whole = unfinished if done else unfinished.removeprefix("\ufeff")
            if not done and "\n" not in whole:  # Old Macs and their spreadsheets end lines so.
                whole = whole.removesuffix("\r").replace("\r", "\n")
            lines = whole.replace("\r\n", "\n").split("\n")
            unfinished = lines.pop() if "\n" in text else ""
            yield lines
            done += len(lines)
        elif len(unfinished) > _LONGEST_LINE:
            raise InputError(f"{name}, line {done + 1}: it is over 64 MB. Give one text a line.")
