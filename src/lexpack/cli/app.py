"""The `lexpack` program: its commands, and how a failure reaches the user."""

import gc
import io
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli import conversions, datasets, deploy, models, predict, scores
from lexpack.cli.terminal import note, showing_progress
from lexpack.errors import LexpackError
from lexpack.storage.paths import local_path

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _with_local_paths(command: Callable[..., None]) -> Callable[..., None]:
    """Treat paths as the library does. A shell does not expand `--html=~/page.html`."""

    @wraps(command)
    def run(**given: Any) -> None:
        command(**{k: local_path(v) if isinstance(v, Path) else v for k, v in given.items()})

    return run


for _command in (
    datasets.build,
    datasets.show,
    datasets.info,
    conversions.vocab,
    conversions.vectors,
    conversions.convert,
    models.train,
    scores.evaluate,
    scores.audit,
    predict.predict,
    deploy.serve,
    deploy.export,
):
    app.command()(_with_local_paths(_command))
app.command("compile")(deploy.compile_kernels)


def _print_version(asked: bool) -> None:
    if asked:
        print(lexpack.__version__)
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn labelled Chinese or English text into what a model trains on, and train one."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, then exit: with 1 and one message if the user or the system stopped it."""
    try:
        with showing_progress():
            app(arguments, prog_name="lexpack")
    except (LexpackError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)


def program() -> None:
    """Run as a process, without collecting garbage among imports and at exit: that is slow."""
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # On Windows a pipe may not take Chinese.
    try:
        main()
    finally:
        gc.freeze()
