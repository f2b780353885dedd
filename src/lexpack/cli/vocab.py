"""`lexpack vocab`."""

from pathlib import Path
from typing import Annotated

import typer

from lexpack.cli.terminal import JsonFlag, OverwriteFlag, print_json, print_table, results_beside
from lexpack.errors import ConflictError, check_choice
from lexpack.files.paths import is_stream

_FORMATS = "lexpack, allennlp, lines, pickle or gensim"


def vocab(
    source: Annotated[
        Path,
        typer.Argument(metavar="IN", help="A vocabulary file or folder, a dataset or a model."),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file or folder to write.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help=f"{_FORMATS}. By default pickle for .pkl, lines for .txt, and otherwise lexpack.",
        ),
    ] = None,
    from_: Annotated[
        str | None,
        typer.Option("--from", metavar="FORMAT", help="The format of IN, if it is not recognised."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Write only this namespace, or give this name to IN's one.")
    ] = None,
    pad_token: Annotated[str | None, typer.Option(help="How IN spells padding.")] = None,
    unk_token: Annotated[str | None, typer.Option(help="How IN spells unknown.")] = None,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
) -> None:
    """Convert a vocabulary to another format. Every token keeps its id."""
    from lexpack.vocab import formats

    is_taken = any(out.iterdir()) if out.is_dir() else out.exists() and not is_stream(out)
    if is_taken and not overwrite:
        raise ConflictError(f"{out} already exists. To replace it, use --overwrite.")
    for flag, value in (("--to", to), ("--from", from_)):
        if value is not None:
            check_choice(flag, value, formats.FORMATS)
    loaded = formats.read(source, from_, namespace or "tokens", pad_token, unk_token)
    written = {
        name: {"size": len(lexicon), "pad_id": lexicon.pad_id, "unk_id": lexicon.unk_id}
        for name, lexicon in formats.write(loaded, out, to, namespace).items()
    }
    with results_beside(out):
        if json:
            print_json(written)
            return
        print_table(
            ("namespace", "size", "pad id", "unknown id"),
            [
                (name, *("-" if each is None else each for each in facts.values()))
                for name, facts in written.items()
            ],
        )
