"""`lexpack build`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.options import as_source, with_options
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, print_json, print_table, printable
from lexpack.errors import InputError, quote
from lexpack.options import BuildOptions
from lexpack.runtime.extras import require


@with_options(BuildOptions)
def build(
    source: Annotated[list[str], typer.Argument(help="Files, folders or globs.")],
    out: Annotated[Path, typer.Argument(help="The dataset's folder.")],
    config: Annotated[
        Path | None, typer.Option(help="Settings and fields in TOML. Flags win.", metavar="FILE")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Turn labelled text into a vocabulary and a sharded corpus."""
    settings = lexpack.read_config(config) if config else {}
    with _executor(scheduler) as executor:
        data = lexpack.build(
            as_source(source), out, executor=executor, overwrite=overwrite, **settings | options
        )
    splits = {
        name: {"rows": len(corpus), "tokens": corpus.shards.items("input_ids")}
        for name, corpus in data.items()
    }
    sizes = {namespace: len(lexicon) for namespace, lexicon in data.vocab.items()}
    if as_json:
        print_json({"path": str(out), "splits": splits, "vocabulary": sizes})
        return
    print_table(
        ("split", "rows", "tokens"), [(name, *each.values()) for name, each in splits.items()]
    )
    listed = ", ".join(f"{size:,} {namespace}" for namespace, size in sizes.items())
    print(printable(f"Vocabulary: {listed}. Stored in {out}."))


def _executor(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    distributed = require("distributed", "dask")
    try:
        distributed.comm.get_address_host_port(scheduler)
    except ValueError as error:
        raise InputError(f"--scheduler is {quote(scheduler)}; give tcp://HOST:PORT.") from error
    client: AbstractContextManager[Any] = distributed.Client(scheduler)
    return client
