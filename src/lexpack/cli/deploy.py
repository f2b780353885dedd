"""`lexpack serve`, `export` and `compile`."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.models import DeviceOption, ModelArgument
from lexpack.cli.terminal import note, printable

_USUAL_GC_THRESHOLD = 2000


def _limit(help: str) -> Any:
    return typer.Option(min=1, help=help, metavar="N")


def serve(
    model: ModelArgument,
    host: Annotated[
        str,
        typer.Option(help="Where to listen. 0.0.0.0 lets other machines in.", metavar="ADDRESS"),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="0 takes a free one.", metavar="N")
    ] = 8000,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="A name that clients reach it by, as through a proxy.", metavar="NAME"),
    ] = None,
    max_bytes: Annotated[int | None, _limit("The largest body; 4 MiB by default.")] = None,
    max_texts: Annotated[int | None, _limit("Texts in one request; 10,000 by default.")] = None,
    device: DeviceOption = None,
) -> None:
    """Answer texts over HTTP: POST /predict, GET /health, and a page at /."""
    # Uvicorn raises the signal again when the open requests are done. That is a normal end.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    from lexpack import serve as serving

    given = {"max_bytes": max_bytes, "max_texts": max_texts}
    limits = serving.Limits(**{name: each for name, each in given.items() if each})
    classifier = lexpack.Classifier.load(model, device=device)
    gc.set_threshold(_USUAL_GC_THRESHOLD)  # Other commands end before their garbage matters.
    serving.serve(classifier, host=host, port=port, limits=limits, allowed_hosts=allow_host or ())


def export(
    model: ModelArgument,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
) -> None:
    """Write a bert model as a folder that sentence-transformers and transformers open."""
    lexpack.Classifier.load(model, device="cpu").export(folder)
    print(printable(f"Wrote {folder}."))


def compile_kernels() -> None:
    """Fill the kernel cache, so that no command compiles later, even if the cache is read-only."""
    from lexpack.precompile import precompile

    note("Filling the kernel cache. The first time, this takes a minute or two.")
    compiled = precompile()
    if not compiled:
        print("Every kernel is in the cache already.")
        return
    folder = os.path.commonpath([str(each.folder) for each in compiled])
    print(printable(f"Compiled {len(compiled):,} kernels. Stored under {folder}."))
