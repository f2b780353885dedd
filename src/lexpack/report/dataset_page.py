"""A dataset's statistics as a page, with its plots."""

import math
from collections.abc import Iterator, Mapping
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

from lexpack.report import tables
from lexpack.report.html import COLOURS, document, plot, section, table_html
from lexpack.report.tables import SplitFigures


def dataset_page(report: Mapping[str, Any]) -> str:
    """Return the page for what `lexpack.info` returned."""
    splits = report["splits"]
    colours = {name: f"c{index % COLOURS}" for index, name in enumerate(splits)}
    legend = " ".join(f'<b class="{colours[name]}">{escape(name)}</b>' for name in splits)
    sizes = ", ".join(f"{size:,} {namespace}" for namespace, size in report["vocabulary"].items())
    # Pages get passed around, so this one names the folder and not the path to it.
    title = Path(report["path"] or "dataset").name
    return document(title, f"{legend} Vocabulary: {escape(sizes)}", _sections(splits, colours))


def _sections(splits: SplitFigures, colours: Mapping[str, str]) -> Iterator[str]:
    texts = tables.by_column(splits, "texts")
    totals = [tables.overview(splits), *(tables.tokens(*each) for each in texts.items())]
    yield section(*map(table_html, totals))
    for column, counts in tables.by_column(splits, "labels").items():
        bars = _bars(counts, tables.label_totals(column, counts, splits), colours)
        yield section(table_html(tables.labels(column, counts, splits), bars), style="labels")
    for column, own in texts.items():
        yield section(table_html(tables.lengths(column, own, splits)), _lengths_plot(own))
        yield section(table_html(tables.coverage(column, own)), _coverage_plot(own))
    for table in tables.examples(splits):
        yield section(table_html(table), style="examples")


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
    return plot(f"Tokens in a row; the last step is {end:,} or more", lines, across, up)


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
    return plot("Vocabulary size", lines, across, up)


def _round_numbers(top: float) -> list[int]:
    """Return a few evenly spaced whole numbers, from 0 to `top` or just beyond."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if 6 * step >= top)
    return [step * index for index in range(max(math.ceil(top / step), 1) + 1)]
