"""An evaluation or an audit as a page. Its size is bounded, but for one row for each label."""

from collections import Counter
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from lexpack.encoding.sequences import PAIR_PARTS
from lexpack.models.metrics import Evaluation, Explain
from lexpack.report.audit import Audit
from lexpack.report.html import document, plot, section, table_html
from lexpack.report.tables import ReportTable, joined_labels

_MOST_MAPPED_LABELS = 20
_MOST_PAIRS, _MOST_ROWS = 50, 50
_MOST_MARKS, _FAINTEST_MARK = 8, 0.15
_MOST_CHARACTERS, _MOST_EXPLAINED = 500, 20_000


def model_page(result: Evaluation | Audit) -> str:
    if isinstance(result, Evaluation):
        worst = _rows("Most confident errors", result.errors, "prediction", result.explain)
        sections = _sections(result, _pairs("Confusions", "predicted", result.mistakes()), worst)
        return document("Evaluation", f"{result.rows:,} rows", sections)
    explain = result.explainer(_MOST_ROWS)
    worst = _rows("Likeliest to be mislabelled", result.suspects, "suggested_label", explain)
    pairs = _pairs("Suspect labels", "suggested", result.confused())
    wrong, rows = result.estimated_wrong, len(result.scores)
    subtitle = (
        f"About {wrong:,} of {rows:,} rows ({wrong / rows:.1%}) seem to be mislabelled. "
        "The scores are cross-validated."
    )
    return document("Audit", subtitle, _sections(result.evaluation, pairs, worst))


def _sections(result: Evaluation, pairs: str, worst: str) -> Iterator[str]:
    yield section(_totals(result), _threshold_curve(result))
    yield section(worst, style="rows")
    yield section(_heat_map(result), pairs, style="confusions")
    yield section(_label_scores(result), style="labels")


def _totals(result: Evaluation) -> str:
    shares = {"exact matches" if result.multi_label else "accuracy": result.accuracy}
    if result.multi_label:
        shares |= {"precision at 1": result.precision_at_1, "micro-F1": result.averages["micro"].f1}
    macro = result.averages["macro"]
    shares |= {
        "macro-F1": macro.f1,
        "macro precision": macro.precision,
        "macro recall": macro.recall,
    }
    rows = [[name, f"{share:.2%}"] for name, share in shares.items()]
    for point in result.coverage.to_pylist():
        if point["threshold"] in (0.5, 0.8, 0.9, 0.95) and point["rows"]:
            outcome = f"{point['answered']:.1%} answered, {point['accuracy']:.1%} right"
            rows.append([f"probability of {point['threshold']} or more", outcome])
    return table_html(ReportTable(["Scores", ""], rows))


def _threshold_curve(result: Evaluation) -> str:
    points = [point for point in result.coverage.to_pylist() if point["rows"]]
    lines = {
        name: [(point["threshold"], point[name]) for point in points]
        for name in ("accuracy", "answered")
    }
    across = {step / 5: f"{step / 5:g}" for step in range(6)}
    up = {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}
    legend = '<b class="c0">accuracy of the answers</b> <b class="c1">share answered</b>'
    return f'<p class="legend">{legend}</p>' + plot(
        "Least probability to answer", lines, across, up
    )


def _label_scores(result: Evaluation) -> str:
    used = (
        item
        for item, counts in zip(result.classes.items(), result.counts, strict=True)
        if counts.any()
    )
    ordered = sorted(used, key=lambda item: (item[1].f1, -item[1].support))
    rows = [
        [str(label), *(f"{share:.3f}" for share in scores[:3]), f"{scores.support:,}"]
        for label, scores in ordered
    ]
    bars = [
        ["", *(f'<i class="c0" style="width:{share:.0%}"></i>' for share in scores[:3]), ""]
        for _, scores in ordered
    ]
    return table_html(
        ReportTable(["Labels, worst first", "precision", "recall", "F1", "rows"], rows), bars
    )


def _pairs(title: str, answer: str, pairs: list[tuple[Any, Any, int]]) -> str:
    rows = [[str(a), str(b), f"{count:,}"] for a, b, count in pairs[:_MOST_PAIRS]]
    return table_html(ReportTable([title, answer, "rows"], rows))


def _heat_map(result: Evaluation) -> str:
    """Draw a row for each true label, shaded by where its rows went."""
    mistakes, labels = result.mistakes(), result.labels
    cells = Counter({(a, b): count for a, b, count in mistakes})
    cells.update(
        {(e, e): hits for e, hits in zip(labels, result.counts[:, 0].tolist(), strict=True)}
    )
    caption = "Rows are true labels, and columns are predicted ones."
    if len(labels) > _MOST_MAPPED_LABELS:
        caption += f" These are the {_MOST_MAPPED_LABELS} most confused of {len(labels):,} labels."
        confused = (label for pair in mistakes for label in pair[:2])
        labels = list(dict.fromkeys([*confused, *labels]))[:_MOST_MAPPED_LABELS]
    is_numbered = len(labels) > 6 or max(len(str(each)) for each in labels) > 10
    names = [escape(str(each)) for each in labels]
    heads = (
        f'<th title="{name}">{at + 1 if is_numbered else name}</th>'
        for at, name in enumerate(names)
    )
    body = []
    for at, (true, name) in enumerate(zip(labels, names, strict=True)):
        support = max(result.classes[true].support, 1)
        row = (_cell(cells[true, given], support, is_right=given == true) for given in labels)
        number = f"{at + 1} " * is_numbered
        body.append(f'<tr><td title="{name}">{number}<bdi>{name}</bdi></td>{"".join(row)}</tr>')
    return (
        f'<table class="map"><caption>{caption}</caption><thead><tr><th>Confusion matrix</th>'
        f"{''.join(heads)}</tr></thead><tbody>{''.join(body)}</tbody></table>"
    )


def _cell(rows: int, support: int, *, is_right: bool) -> str:
    if not rows:
        return "<td></td>"
    strength = min(rows / support, 1) ** 0.5  # The root keeps a small share visible.
    return (
        f'<td class="{"for" if is_right else "against"}" style="--s:{strength:.2f}">{rows:,}</td>'
    )


def _rows(title: str, table: pa.Table, answer: str, explain: Explain | None) -> str:
    shown = table.slice(0, _MOST_ROWS).to_pylist()
    names = (
        f"{title} ({len(shown):,} of {len(table):,})",
        "label",
        answer.split("_")[0],
        "probability",
    )
    head = "".join(f"<th>{name}</th>" for name in (*names, "place"))
    body, has_one_file = [], len(table["file"].unique()) == 1
    for row in shown:
        cells = joined_labels(row["label"]), joined_labels(row[answer]), f"{row['probability']:.2f}"
        rest = "".join(f"<td>{escape(cell)}</td>" for cell in (*cells, _place(row, has_one_file)))
        label = _deciding_label(row["label"], row[answer])
        text = _marked_row([row[key] for key in PAIR_PARTS if key in row], label, explain)
        body.append(f'<tr><td dir="auto">{text}</td>{rest}</tr>')
    legend = (
        '<mark class="for">speaks for the answer</mark> <mark class="against">against it</mark>'
    )
    return (
        f"<table><caption>{legend if explain else ''}</caption><thead><tr>{head}</tr></thead>"
        f"<tbody>{''.join(body)}</tbody></table>"
    )


def _place(row: Mapping[str, Any], has_one_file: bool) -> str:
    if row["file"] is None:
        return f"row {row['row']}"
    if has_one_file and row["line"] is not None:
        return f"line {row['line']}"
    # Pages get passed around, so this one names the file and not the path to it.
    return PurePath(row["file"]).name + ("" if row["line"] is None else f":{row['line']}")


def _deciding_label(label: Any, answer: Any) -> Any:
    """Return the label to explain: the answer or, of several, one that the row does not have."""
    return next((e for e in answer if e not in label), None) if isinstance(answer, list) else answer


def _marked_row(texts: list[str], label: Any, explain: Explain | None) -> str:
    """Return a text or a pair of them as HTML, with the strongest pieces marked."""
    marks: list[tuple[int, int, float]] = []
    heads = [text[:_MOST_EXPLAINED] for text in texts]
    if explain:
        found = explain(heads if heads[1:] else heads[0], label)
        pieces = ((*span, amount) for span, (_, amount) in zip(found.spans, found, strict=True))
        marks = sorted(pieces, key=lambda piece: -abs(piece[2]))[:_MOST_MARKS]
    largest = max((abs(amount) for *_, amount in marks), default=0) or 1
    parts = []
    for text, head in zip(texts, heads, strict=True):
        parts.append(_marked(text, [each for each in marks if each[1] <= len(head)], largest))
        shift = len(head) + 1
        marks = [(start - shift, end - shift, e) for start, end, e in marks if start >= shift]
    return "<hr>".join(parts)


def _marked(text: str, marks: list[tuple[int, int, float]], largest: float) -> str:
    """Return one text with its marks, the strongest first. A long one shows where that is."""
    first = 0
    if marks and len(text) > _MOST_CHARACTERS:
        first = min(max(marks[0][0] - _MOST_CHARACTERS // 2, 0), len(text) - _MOST_CHARACTERS)
    parts, done, last = ["…" * (first > 0)], first, first + _MOST_CHARACTERS
    for start, end, amount in sorted(marks):
        if done <= start < end <= last and abs(amount) >= _FAINTEST_MARK * largest:
            side = "for" if amount > 0 else "against"
            style = f'class="{side}" style="--s:{abs(amount) / largest:.2f}"'
            parts += escape(text[done:start]), f"<mark {style}>{escape(text[start:end])}</mark>"
            done = end
    return "".join([*parts, escape(text[done:last]), "…" * (last < len(text))])
