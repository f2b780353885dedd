"""Flags that stand for keywords of `lexpack.build`, shared by the commands that read raw text."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def flag(name: str, kind: Any, text: str, metavar: str | None = None) -> inspect.Parameter:
    """Describe the flag for a keyword. One that is not given leaves the library's default."""
    spelled = f"--{name.replace('_', '-')}"
    if kind is bool:
        spelled += f"/--no-{spelled[2:]}"
    option = typer.Option(spelled, help=text, metavar=metavar, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


SOURCE_FLAGS = (
    flag(
        "text",
        list[str],
        "The text's column: a name, or a position from 0. Repeat to join.",
        "COLUMN",
    ),
    flag("label", list[str], "The label's column. With --multi-label, repeat for more.", "COLUMN"),
    flag("multi_label", bool, "A row may have several labels, such as 4,27."),
    flag("label_case", str, "For labels that differ only by letter case.", "merge|keep"),
    flag("encoding", str, "Of text files, if not UTF-8: gb18030, cp1252, utf-16, ...", "NAME"),
    flag("format", str, "The layout, where names and content do not tell it.", "NAME"),
    flag("header", bool, "Whether the first row names the columns."),
    flag("sheet", str, "The sheet of a workbook that has several.", "NAME"),
    flag("skip_bad_rows", bool, "Leave out and count malformed rows instead of stopping."),
    flag("dev", float, "Set this share of train aside as dev.", "SHARE"),
    flag("test", float, "Set this share of train aside as test.", "SHARE"),
)


def with_flags(flags: Sequence[inspect.Parameter]) -> Callable[[Command], Command]:
    """Add flags to a command that takes `**options`, and pass it only those that were given."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = {each.name: each for each in flags if each.name not in signature.parameters}

        @wraps(command)
        def run(**given: Any) -> None:
            kept = {name: value for name, value in given.items() if name not in added}
            for name in added:
                if given[name] is not None:
                    kept[name] = _columns(given[name]) if name in ("text", "label") else given[name]
            command(**kept)

        parameters = [*own, *added.values()]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


with_source_options = with_flags(SOURCE_FLAGS)


def _columns(typed: str | list[str]) -> Any:
    """Read digits as a position, and one column as Python would give it."""
    if isinstance(typed, str):
        return int(typed) if typed.isascii() and typed.isdigit() else typed
    return _columns(typed[0]) if len(typed) == 1 else [_columns(each) for each in typed]
