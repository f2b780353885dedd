"""The `lexpack` program: its commands, and how a failure reaches the user."""

import gc
import io
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import lexpack
from lexpack.cli.terminal import note, showing_progress
from lexpack.errors import LexpackError, without_credentials
from lexpack.storage.paths import local_path

# Each command's module and function, in the order of --help.
_COMMANDS = {
    "build": ("datasets", "build"),
    "show": ("datasets", "show"),
    "info": ("datasets", "info"),
    "vocab": ("conversions", "vocab"),
    "vectors": ("conversions", "vectors"),
    "convert": ("conversions", "convert"),
    "train": ("models", "train"),
    "evaluate": ("scores", "evaluate"),
    "audit": ("scores", "audit"),
    "predict": ("predict", "predict"),
    "serve": ("deploy", "serve"),
    "export": ("deploy", "export"),
    "compile": ("deploy", "compile_kernels"),
}


def _with_local_paths(command: Callable[..., None]) -> Callable[..., None]:
    """Treat paths as the library does. A shell does not expand `--html=~/page.html`."""

    @wraps(command)
    def run(**given: Any) -> None:
        command(**{k: local_path(v) if isinstance(v, Path) else v for k, v in given.items()})

    return run


def _print_version(asked: bool) -> None:
    if asked:
        print(lexpack.__version__)
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn labelled Chinese or English text into what a model trains on, and train one."""


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Run a command. A mistake in it is quoted back, and may be a URL with a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = without_credentials(message)
            raise


def parser_for(names: Iterable[str] = tuple(_COMMANDS)) -> typer.Typer:
    """Return the parser of some commands, or of all."""
    parser = typer.Typer(
        cls=_Commands,
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in names:
        module, function = _COMMANDS[name]
        command = getattr(import_module(f"lexpack.cli.{module}"), function)
        parser.command(name)(_with_local_paths(command))
    return parser


def app(arguments: Sequence[str] | None, **settings: Any) -> None:
    """Parse and run a command line. Setting up every command is slow, so a named one is alone."""
    words = sys.argv[1:] if arguments is None else arguments
    named = [name for name in words[:1] if name in _COMMANDS]
    parser_for(named or _COMMANDS)(arguments, prog_name="lexpack", **settings)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, then exit: with 1 and one message if the user or the system stopped it."""
    try:
        with showing_progress():
            app(arguments)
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
        # Triton, which torch loads, would list its uncollected objects as leaks.
        if "torch" not in sys.modules:
            gc.freeze()
