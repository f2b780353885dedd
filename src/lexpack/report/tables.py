"""A dataset's statistics as tables, which the terminal and the page both show."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

type SplitFigures = Mapping[str, Mapping[str, Any]]

_SPACE_IN_CJK = re.compile(r"(?<=[\u2e80-\uffef]) | (?=[\u2e80-\uffef])")
_FINDINGS = {
    "duplicates": "duplicate rows",
    "conflicts": "texts with conflicting labels",
    "shared_with_train": "rows also in train",
}


class ReportTable(NamedTuple):
    """Rows of text. The first cell of the header is the table's title."""

    header: list[str]
    rows: list[list[str]]


def joined_labels(labels: Any) -> str:
    """Spell a row's label, or its list of labels."""
    return ", ".join(map(str, labels)) if isinstance(labels, list) else str(labels)


def tables(report: Mapping[str, Any]) -> Iterator[ReportTable]:
    """Yield every table of figures in what `info` returned."""
    splits = report["splits"]
    yield overview(splits)
    for column, texts in by_column(splits, "texts").items():
        yield tokens(column, texts)
        yield lengths(column, texts, splits)
        yield coverage(column, texts)
    for column, counts in by_column(splits, "labels").items():
        yield labels(column, counts, splits)


def by_column(splits: SplitFigures, part: str) -> dict[str, SplitFigures]:
    """Regroup the `texts` or the `labels` of each split by column, then by split."""
    regrouped: dict[str, Any] = {}
    for name, split in splits.items():
        for column, value in split[part].items():
            regrouped.setdefault(column, {})[name] = value
    return regrouped


def overview(splits: SplitFigures) -> ReportTable:
    rows = [_row("rows", splits, lambda split: f"{split['rows']:,}")]
    for key, title in _FINDINGS.items():
        if any(split[key] is not None for split in splits.values()):
            rows.append([title, *(_part(split[key], split["rows"]) for split in splits.values())])
    return ReportTable(["Rows", *splits], rows)


def tokens(column: str, texts: SplitFigures) -> ReportTable:
    rows = [
        _row("tokens", texts, lambda text: f"{text['tokens']:,}"),
        _row("unknown", texts, lambda text: _part(text["unknown_tokens"], text["tokens"])),
        _row("empty rows", texts, lambda text: f"{text['empty_rows']:,}"),
    ]
    return ReportTable([titled("Tokens", column), *texts], rows)


def lengths(column: str, texts: SplitFigures, splits: SplitFigures) -> ReportTable:
    first = next(iter(texts.values()))
    rows = [
        [key, *(f"{text['lengths'][key]:,.{int(key == 'mean')}f}" for text in texts.values())]
        for key in first["lengths"]
    ]
    for index, limit in enumerate(first["truncation"]):
        cut_rows = [f"rows cut at {limit['max_length']:,}"]
        cut_tokens = [f"tokens cut at {limit['max_length']:,}"]
        for name, text in texts.items():
            cut_rows.append(_part(text["truncation"][index]["rows"], splits[name]["rows"]))
            cut_tokens.append(_part(text["truncation"][index]["tokens"], text["tokens"]))
        rows += [cut_rows, cut_tokens]
    return ReportTable([titled("Lengths", column), *texts], rows)


def coverage(column: str, texts: SplitFigures) -> ReportTable:
    """Show the larger vocabulary sizes, which are those that anyone would choose among."""
    points = list(zip(*(text["coverage"] for text in texts.values()), strict=True))[-6:]
    rows = [
        [f"top {point[0]['size']:,} tokens", *(f"{each['share']:.2%}" for each in point)]
        for point in points
    ]
    return ReportTable([titled("Coverage", column), *texts], rows)


def labels(column: str, counts: SplitFigures, splits: SplitFigures) -> ReportTable:
    totals = label_totals(column, counts, splits)
    rows = [
        [label, *(_part(counts[name][label], totals[name]) for name in counts)]
        for label in next(iter(counts.values()))
    ]
    return ReportTable(
        [titled("Tags" if column.endswith("tags") else "Labels", column), *counts], rows
    )


def label_totals(column: str, counts: SplitFigures, splits: SplitFigures) -> dict[str, int]:
    """Return what a label's count is a share of: all tokens for a tag, and otherwise all rows."""
    is_tags = column.endswith("tags")
    return {
        name: sum(counts[name].values()) if is_tags else splits[name]["rows"] for name in counts
    }


def examples(splits: SplitFigures) -> Iterator[ReportTable]:
    """Yield a table of examples for each kind of finding that has any."""
    for key, title in _FINDINGS.items():
        rows = [
            [
                _joined(example["tokens"]),
                _located(name, example),
                _located(example["same_as"]["split"], example["same_as"]),
            ]
            for name, split in splits.items()
            for example in split["examples"].get(key, ())
        ]
        if rows:
            yield ReportTable([title.capitalize(), "row", "same as"], rows)


def titled(title: str, column: str) -> str:
    """Name the column too, where it is not the first of its kind."""
    return title if column in ("input_ids", "labels", "tags") else f"{title}: {column}"


def _row(title: str, splits: SplitFigures, cell: Callable[[Mapping[str, Any]], str]) -> list[str]:
    return [title, *map(cell, splits.values())]


def _part(count: int | None, total: int) -> str:
    if not count:
        return "-" if count is None else "0"
    share = count / max(total, 1)
    return f"{count:,} ({'<0.01%' if share < 0.00005 else format(share, '.2%')})"


def _joined(tokens: list[str]) -> str:
    if all(len(token) == 1 or token == "<UNK>" for token in tokens):
        return "".join(tokens) or "(empty)"
    return _SPACE_IN_CJK.sub("", " ".join(tokens))


def _located(split: str, example: Mapping[str, Any]) -> str:
    return f"{split}[{example['row']}] {' '.join(example['labels'])}".rstrip()
