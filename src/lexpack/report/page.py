"""A dataset's statistics as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from lexpack.files.paths import local_path
from lexpack.files.replacing import replacing
from lexpack.options import StrPath
from lexpack.report import plots, tables
from lexpack.report.tables import Splits, Table

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
<header><h1>{title}</h1><p>{legend} Vocabulary: {vocabulary}</p></header>
{sections}
</html>
"""


def write_page(report: Mapping[str, Any], path: StrPath) -> None:
    """Write what `lexpack.info` returned as a self-contained page with plots."""
    splits = report["splits"]
    colours = {name: f"c{index % plots.COLOURS}" for index, name in enumerate(splits)}
    sizes = (f"{size:,} {namespace}" for namespace, size in report["vocabulary"].items())
    page = _PAGE.format(
        # Pages get passed around, so this one names the folder and not the path to it.
        title=escape(Path(report["path"] or "dataset").name),
        style=Path(__file__).with_suffix(".css").read_text(encoding="utf-8"),
        legend=" ".join(f'<b class="{colours[name]}">{escape(name)}</b>' for name in splits),
        vocabulary=escape(", ".join(sizes)),
        sections="\n".join(_sections(splits, colours)),
    )
    with replacing(local_path(path)) as file:
        file.write(page.encode(errors="replace"))


def _sections(splits: Splits, colours: Mapping[str, str]) -> Iterator[str]:
    texts = tables.by_column(splits, "texts")
    totals = [tables.overview(splits), *(tables.tokens(*each) for each in texts.items())]
    yield _section(*map(_table, totals))
    for column, counts in tables.by_column(splits, "labels").items():
        bars = _bars(counts, tables.label_totals(column, counts, splits), colours)
        yield _section(_table(tables.labels(column, counts, splits), bars), style="labels")
    for column, own in texts.items():
        yield _section(_table(tables.lengths(column, own, splits)), plots.lengths(own))
        yield _section(_table(tables.coverage(column, own)), plots.coverage(own))
    for table in tables.examples(splits):
        yield _section(_table(table), style="examples")


def _bars(counts: Splits, totals: Mapping[str, int], colours: Mapping[str, str]) -> list[list[str]]:
    """Return a bar for each cell of a table of labels, as long as its share of its split."""
    shares = {
        name: [count / max(totals[name], 1) for count in own.values()]
        for name, own in counts.items()
    }
    largest = max((share for own in shares.values() for share in own), default=0) or 1
    columns = [
        [f'<i class="{colours[name]}" style="width:{share / largest:.1%}"></i>' for share in own]
        for name, own in shares.items()
    ]
    return [["", *row] for row in zip(*columns, strict=True)]


def _section(*parts: str, style: str = "") -> str:
    return f'<section class="{style}">{"".join(f"<div>{part}</div>" for part in parts)}</section>'


def _table(table: Table, bars: Sequence[Sequence[str]] = ()) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    body = []
    for number, row in enumerate(table.rows):
        extras = bars[number] if bars else [""] * len(row)
        cells = (f"<td>{escape(cell)}{bar}</td>" for cell, bar in zip(row, extras, strict=True))
        body.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"
