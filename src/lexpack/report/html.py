"""The parts that every page is made of. A page has no script, and loads nothing."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from lexpack.report.tables import ReportTable

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
<header><h1>{title}</h1><p>{subtitle}</p></header>
{sections}
</html>
"""

COLOURS = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 500, 10, 216

# Positions run from 0 to 1 on both axes.
_Points = Sequence[tuple[float, float]]
type _Ticks = Mapping[float, str]


def section(*parts: str, style: str = "") -> str:
    return f'<section class="{style}">{"".join(f"<div>{part}</div>" for part in parts)}</section>'


def table_html(table: ReportTable, bars: Sequence[Sequence[str]] = ()) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    body = []
    for number, row in enumerate(table.rows):
        extras = bars[number] if bars else [""] * len(row)
        cells = (f"<td>{escape(cell)}{bar}</td>" for cell, bar in zip(row, extras, strict=True))
        body.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"


def plot(title: str, lines: Mapping[str, _Points], across: _Ticks, up: _Ticks) -> str:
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


def document(title: str, subtitle: str, sections: Iterable[str]) -> str:
    """Return a whole page. The title is text; the other parts are HTML."""
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    body = "\n".join(sections)
    return _PAGE.format(title=escape(title), style=style, subtitle=subtitle, sections=body)
