"""Command-line flags, made from the options that `lexpack.options` declares."""

import inspect
import re
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from lexpack.errors import InputError, LexpackError
from lexpack.options import Option, declared
from lexpack.storage.paths import Location, located

type Command = Callable[..., None]


def with_options(*groups: type, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Add the groups' flags to a command that takes `**options`, and pass it only those given."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added: dict[str, Option] = {}
        for name, meaning in (item for group in groups for item in declared(group).items()):
            if meaning.flag and name not in (*signature.parameters, *without):
                added[name] = meaning

        @wraps(command)
        def run(**given: Any) -> None:
            options = {name: _value(name, meaning, given) for name, meaning in added.items()}
            kept = {each.name: given[each.name] for each in own}
            command(**kept, **{name: each for name, each in options.items() if each is not None})

        parameters = [*own, *(flag for item in added.items() for flag in _flags(*item))]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def place_argument(help: str, metavar: str | None = None) -> Any:
    """Declare an argument that is a path or a URL. Annotate it as `Any`; it is a `Location`."""
    return typer.Argument(help=help, metavar=metavar, parser=path)


def path(typed: str) -> Location:
    """Parse a path or a URL. Typer's own `Path` would turn `s3://bucket` into `s3:/bucket`."""
    try:
        return located(typed)
    except InputError as error:  # For a ValueError, Typer shows the URL with any password.
        raise LexpackError(str(error)) from None


def as_source(typed: list[str]) -> str | list[Location]:
    """Return the files, folders or globs of a command line as Python would give them."""
    return typed[0] if len(typed) == 1 else list(map(located, typed))


def as_column(typed: str) -> str | int:
    """Return a column's name, or its position if only digits were typed."""
    return int(typed) if typed.isascii() and typed.isdigit() else typed


def _flags(name: str, meaning: Option) -> list[inspect.Parameter]:
    """Return an option's flag and, if it can be off, the `--no-` flag for that."""
    spelled = name.replace("_", "-")
    declaration = f"--{spelled}/--no-{spelled}" if meaning.flag is bool else f"--{spelled}"
    metavar = meaning.metavar or "|".join(map(str, meaning.choices)) or None
    text = meaning.help + " Repeat it to give several." * (meaning.flag == list[str])
    kind, parser = (Any, path) if meaning.flag is Path else (meaning.flag, None)
    flags = [_parameter(name, kind, declaration, help=text, metavar=metavar, parser=parser)]
    if meaning.can_be_off:
        flags.append(_parameter(f"no_{name}", bool, f"--no-{spelled}", help="Use no such column."))
    return flags


def _parameter(name: str, kind: Any, declaration: str, **settings: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(declaration, show_default=False, **settings)]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=annotation)


def _value(name: str, meaning: Option, given: dict[str, Any]) -> Any:
    """Return an option as Python would give it, or None if its flag was not given."""
    typed = given[name]
    if given.get(f"no_{name}"):
        if typed is not None:
            spelled = name.replace("_", "-")
            raise InputError(f"Give either --{spelled} or --no-{spelled}, not both.")
        return False
    if typed is not None and meaning.metavar == "COLUMN":
        keys = list(map(as_column, [typed] if isinstance(typed, str) else typed))
        return keys if keys[1:] else keys[0]
    if typed is not None and meaning.metavar == "STRING":
        return re.sub(
            r"\\(t|x[0-9a-f]{2})", lambda e: e[0].encode().decode("unicode_escape"), typed
        )
    return typed
