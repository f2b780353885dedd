"""Printing: results to standard output, notes and progress to standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from lexpack.errors import InputError
from lexpack.runtime import progress
from lexpack.storage.paths import descriptor_of

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]
HtmlOption = Annotated[
    Path | None, typer.Option(help="Also write a page with plots here.", metavar="FILE")
]

# Characters that a terminal would obey, or that reorder the line, rather than show.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return a user's text with its control characters written as escapes."""
    return _UNPRINTABLE.sub(
        lambda match: json.dumps(match[0])[1:-1].replace("\x7f", "\\u007f"), text
    )


def print_json(value: Any) -> None:
    """Print a value as one line of JSON, with Chinese left readable."""
    print(printable(json.dumps(value, ensure_ascii=False)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print whole cells in columns, the first aligned to the left and the rest to the right."""
    from rich.cells import cell_len

    def shown(cell: object) -> str:
        return f"{cell:,}" if isinstance(cell, int) else printable(str(cell))

    lines = [[shown(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = [first + " " * (widths[0] - cell_len(first))]
        for cell, width in zip(rest, widths[1:], strict=True):
            cells.append(" " * (width - cell_len(cell)) + cell)
        print("  ".join(cells).rstrip())


def check_page_path(path: Path | None) -> None:
    """Let a page replace only another page."""
    if path is not None and path.suffix.lower() not in (".html", ".htm") and path.exists():
        raise InputError(f"{path} exists and is not a page. Give --html a name that ends in .html.")


def results_beside(*written: Path | None) -> AbstractContextManager[Any]:
    """Print results to standard error instead, if a file was written to standard output."""
    is_taken = any(descriptor_of(path) == 1 for path in written if path)
    return redirect_stdout(sys.stderr) if is_taken else nullcontext()


def note(message: str) -> None:
    """Print a message that is not a result."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    @contextmanager
    def row(description: str, total: int | None) -> Iterator[progress.Advance]:
        task = bars.add_task(escape(printable(description)), total=total)
        yield lambda steps: bars.advance(task, steps)
        bars.remove_task(task)

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        token = progress.display.set(row)  # A job inside this one gets a row in the same display.
        try:
            with row(description, total) as advance:
                yield advance
        finally:
            progress.display.reset(token)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Print the library's notes, and its progress bars where standard error is a terminal."""
    handler, level = _NoteHandler(), progress.log.level
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    token = progress.display.set(_bar if sys.stderr.isatty() else progress.display.get())
    try:
        yield
    finally:
        progress.display.reset(token)
        progress.log.setLevel(level)
        progress.log.removeHandler(handler)
