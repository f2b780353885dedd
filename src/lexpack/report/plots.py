"""Plots as inline SVG. Their text stays text, so the reader's fonts draw it."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import count

from lexpack.report.tables import Splits

COLOURS = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 500, 10, 216

# Positions run from 0 to 1 on both axes.
_Points = Sequence[tuple[float, float]]
_Ticks = Mapping[float, str]


def lengths(texts: Splits) -> str:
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


def coverage(texts: Splits) -> str:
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
            f'<polyline class="c{index % COLOURS}" points="{points}">'
            f"<title>{escape(name)}</title></polyline>"
        )
    return f'<svg viewBox="0 0 530 260" role="img" aria-label="{title}">{"".join(parts)}</svg>'
