"""Telling a file's layout from its name and its first lines."""

from pathlib import Path

from lexpack.sources.chunks import TextFile, read_head
from lexpack.sources.lines import open_lines, open_tab_separated
from lexpack.sources.tables import Reading, Table

FORMATS = ("tsv", "lines")


def open_file(path: Path, reading: Reading, first: Table | None = None) -> Table:
    head = read_head(TextFile(path, reading.encoding))
    lines = head.filled(200)
    has_tabs = 3 * sum("\t" in line for line in lines) >= len(lines)
    return (open_tab_separated if has_tabs else open_lines)(head, reading)
