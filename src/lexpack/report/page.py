"""A report as one HTML page, with its plots."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

from lexpack.options import StrPath
from lexpack.report import tables
from lexpack.report.tables import ReportTable, SplitFigures
from lexpack.storage.files import replacing
from lexpack.storage.paths import local_path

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

_COLOURS = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 500, 10, 216

# Positions run from 0 to 1 on both axes.
_Points = Sequence[tuple[float, float]]
_Ticks = Mapping[float, str]


def write_page(report: Mapping[str, Any], path: StrPath) -> None:
    """Write what `lexpack.info` returned as a self-contained page with plots."""
    splits = report["splits"]
    colours = {name: f"c{index % _COLOURS}" for index, name in enumerate(splits)}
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


def _sections(splits: SplitFigures, colours: Mapping[str, str]) -> Iterator[str]:
    texts = tables.by_column(splits, "texts")
    totals = [tables.overview(splits), *(tables.tokens(*each) for each in texts.items())]
    yield _section(*map(_table, totals))
    for column, counts in tables.by_column(splits, "labels").items():
        bars = _bars(counts, tables.label_totals(column, counts, splits), colours)
        yield _section(_table(tables.labels(column, counts, splits), bars), style="labels")
    for column, own in texts.items():
        yield _section(_table(tables.lengths(column, own, splits)), _lengths_plot(own))
        yield _section(_table(tables.coverage(column, own)), _coverage_plot(own))
    for table in tables.examples(splits):
        yield _section(_table(table), style="examples")


def _bars(
    counts: SplitFigures, totals: Mapping[str, int], colours: Mapping[str, str]
) -> list[list[str]]:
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


def _table(table: ReportTable, bars: Sequence[Sequence[str]] = ()) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    body = []
    for number, row in enumerate(table.rows):
        extras = bars[number] if bars else [""] * len(row)
        cells = (f"<td>{escape(cell)}{bar}</td>" for cell, bar in zip(row, extras, strict=True))
        body.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"


def _lengths_plot(texts: SplitFigures) -> str:
    """Draw the share of each split's rows against their length."""
    histograms = {name: text["histogram"] for name, text in texts.items()}
    shares = {
        name: [rows / max(sum(each["rows"]), 1) for rows in each["rows"]]
        for name, each in histograms.items()
    }
    first = next(iter(histograms.values()))
    bins, width = len(first["rows"]), first["bin_width"]
    percents = _round_numbers(100 * max(map(max, shares.values())))
    top = percents[-1] / 100
    lines = {
        name: [
            ((index + side) / bins, share / top)
            for index, share in enumerate(own)
            for side in (0, 1)
        ]
        for name, own in shares.items()
    }
    end = (bins - 1) * width
    across = {each / (bins * width): f"{each:,}" for each in _round_numbers(end) if each <= end}
    up = {percent / 100 / top: f"{percent}%" for percent in percents}
    return _plot(f"Tokens in a row; the last step is {end:,} or more", lines, across, up)


def _coverage_plot(texts: SplitFigures) -> str:
    """Draw the share of each split's tokens that a vocabulary covers, against its size."""
    largest = max(
        (point["size"] for text in texts.values() for point in text["coverage"]), default=1
    )
    decades = max(math.log10(largest), 1)
    lines = {
        name: [(math.log10(point["size"]) / decades, point["share"]) for point in text["coverage"]]
        for name, text in texts.items()
    }
    across = {power / decades: f"{10**power:,}" for power in range(int(decades) + 1)}
    up = {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}
    return _plot("Vocabulary size", lines, across, up)


def _round_numbers(top: float) -> list[int]:
    """Return a few evenly spaced whole numbers, from 0 to `top` or just beyond."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if 6 * step >= top)
    return [step * index for index in range(max(math.ceil(top / step), 1) + 1)]


def _plot(title: str, lines: Mapping[str, _Points], across: _Ticks, up: _Ticks) -> str:
    def x(position: float) -> str:
        return f"{_LEFT + position * (_RIGHT - _LEFT):.1f}"

    def y(position: float) -> str:
        return f"{_BOTTOM - position * (_BOTTOM - _TOP):.1f}"

    parts = [f'<text x="{x(0.5)}" y="{_BOTTOM + 38}">{title}</text>']
    for position, text in up.items():
        parts.append(f'<path d="M{_LEFT} {y(position)}H{_RIGHT}"/>')
        parts.append(f'<text class="up" x="{_LEFT - 6}" y="{y(position)}">{text}</text>')
    for position, text in across.items():
        parts.append(f'<text x="{x(position)}" y="{_BOTTOM + 18}">{text}</text>')
    for index, (name, line) in reversed(list(enumerate(lines.items()))):  # The first goes on top.
        points = " ".join(f"{x(across)},{y(up)}" for across, up in line)
        parts.append(
            f'<polyline class="c{index % _COLOURS}" points="{points}">'
            f"<title>{escape(name)}</title></polyline>"
        )
    return f'<svg viewBox="0 0 530 260" role="img" aria-label="{title}">{"".join(parts)}</svg>'
