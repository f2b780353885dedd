"""Choosing a file's layout: list the candidates, weigh each on the first lines, require one."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.sources import names
from lexpack.sources.chunks import Head, TextFile, read_head
from lexpack.sources.formats import arrow, conll, csv, excel, fasttext, json, lines
from lexpack.sources.formats.foreign import refuse_foreign
from lexpack.sources.headers import named_row
from lexpack.sources.profile import MANY_ROWS, Profile, columns_of, usual_width
from lexpack.sources.reading import Hints, Reading, ambiguous, narrowed
from lexpack.sources.rows import growing_counts
from lexpack.sources.table import SAMPLE_ROWS, Address, Plan, Table
from lexpack.storage.files import is_archive, open_archive, plain_name
from lexpack.storage.paths import Location

type Opener = Callable[[Hints], Table]

_READERS = {
    "tsv": lines.open_separated,
    "csv": csv.open_csv,
    "label-first": lines.open_label_at_end,
    "label-last": lines.open_label_at_end,
    "lines": lines.open_lines,
    "fasttext": fasttext.open_fasttext,
    "conll": conll.open_conll,
}
_BY_SUFFIX = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".conll", ".conllu", ".bio", ".iob", ".iob2", ".bmes"], "conll"),
}
_LINES: Reading = {"format": "lines"}
_MARKS = re.compile(r"_!_|(?!['\"])[^\w\s.?!'\"()。？！（）“”《》]+")
_MARKED_WORD = re.compile(r"\w+ ?[^\w\s]+( |$)")
_JOINED_WORDS = re.compile(r"[^\W_]+_\w+")
_SCORE = re.compile(r"-?\d\.\d+")
# Words that often start a sentence, and so recur without being labels.
_OPENERS = names.word_set(
    "a an the i we you he she it they this that these there my our what who how why when where "
    "which is are was do does can in on if please hello hi 我 你 他 她 我们 这 这个"
)


class Fit(IntEnum):
    """How well a candidate explains the first lines."""

    NONE = 0
    POSSIBLE = 1  # The lines could as well be plain texts.
    LIKELY = 2  # They split into equally many fields, and one column holds labels.
    SURE = 3  # They have tabs, which prose does not, or the file's name says so.
    NAMED = 4  # They have a header of known names.


def suffix_of(path: Location) -> str:
    """Return the suffix of a file as it is once unpacked."""
    if is_archive(path):
        with open_archive(path) as members:
            inside = list(members)
        if len(inside) != 1:
            raise InputError(f"{path} holds {quote(inside)}. Unpack it, and give the folder.")
        path = Path(inside[0])
    return Path(plain_name(path)).suffix.lower()


def open_file(path: Location, encoding: str, hints: Hints) -> dict[str | None, Opener]:
    """Return what opens a file's table or, if it has a table for each split, each of those."""
    suffix = suffix_of(path)
    layout = hints.given.get("format") or _BY_SUFFIX.get(suffix)
    if layout is None:
        refuse_foreign(path, suffix)
    if layout == "excel":
        return excel.open_workbook(path, hints)
    if layout in ("parquet", "arrow"):
        return {
            None: lambda _: (arrow.open_parquet if layout == "parquet" else arrow.open_arrow)(path)
        }
    head = read_head(TextFile(path, encoding))
    if layout in ("json", "jsonl") or (layout is None and json.is_json(head.filled(10))):
        return json.open_json(head)
    reading = _choose(head, layout, suffix, hints)
    return {None: partial(_READERS[reading["format"]], head, reading)}


def _choose(head: Head, layout: str | None, suffix: str, hints: Hints) -> Reading:
    fits = list(_candidates(head, layout, suffix, hints))
    best = max(fit for fit, _ in fits)
    kept = [reading for fit, reading in fits if fit == best]
    if best == Fit.POSSIBLE and hints.earlier:
        # No layout is likely, so the earlier reading decides. If it fits none, these are texts.
        return next((each for each in kept if _is_as_before(each, hints)), _LINES)
    kept = narrowed(kept, lambda each: _is_as_before(each, hints))
    if len(kept) > 1:
        shown = [{k: v for k, v in each.items() if k not in hints.given} for each in kept]
        example = quote(head.filled(1)[0])
        raise ambiguous(
            f"{head.file.path}: cannot tell the layout of lines such as {example}.",
            map(partial(_without_defaults, others=shown), shown),
        )
    return kept[0]


def _is_as_before(reading: Reading, hints: Hints) -> bool:
    return all(hints.earlier.get(key) == value for key, value in reading.items())


def _without_defaults(reading: Reading, others: Sequence[Reading]) -> Reading:
    """Leave out a quote or an escape that does not tell this candidate from the others."""
    alike = [each for each in others if each.get("separator") == reading.get("separator")]
    same = [key for key in ("quote", "escape") if len({each.get(key) for each in alike}) == 1]
    return {key: value for key, value in reading.items() if key not in same}


def _candidates(
    head: Head, layout: str | None, suffix: str, hints: Hints
) -> Iterator[tuple[Fit, Reading]]:
    """Yield layouts with their fit. The costlier ones are tried only if none is sure yet."""
    sample, separator = head.filled(SAMPLE_ROWS), hints.given.get("separator")
    if layout is None and sample and suffix != ".csv":
        if _most(sample[:20], fasttext.LABEL_WORD.search):
            layout = "fasttext"
        elif separator is None and conll.is_conll(head):
            layout = "conll"
    if layout in ("lines", "conll") or (layout is None and not sample):
        yield Fit.SURE, {"format": layout or "lines"}
    elif layout in ("fasttext", "label-first", "label-last"):
        earlier = hints.earlier.get("separator") if hints.earlier.get("format") == layout else None
        yield Fit.SURE, {"format": layout, "separator": separator or earlier or " "}
    elif separator == " " and layout is None and "quote" not in hints.given:
        yield from (
            (max(fit, Fit.POSSIBLE), each) for fit, each in _end_word_candidates(head, hints, False)
        )
    elif separator is not None or layout == "tsv":
        stated = "\t" if separator is None else separator
        yield from ((Fit.SURE, each) for each in _quotings(head, stated, layout, suffix, hints))
    elif layout == "csv" or suffix == ".csv":
        found = _csv_separators(head, layout, hints)
        yield from (
            (Fit.SURE, e) for each in found for e in _quotings(head, each, layout, suffix, hints)
        )
    elif _has_tabs(sample, suffix):
        yield from ((Fit.SURE, each) for each in _quotings(head, "\t", layout, suffix, hints))
    else:
        yield from (marked := list(_punctuation_candidates(head, hints)))
        if all(fit < Fit.LIKELY for fit, _ in marked):
            yield from _end_word_candidates(head, hints, bool(marked))
            yield Fit.POSSIBLE, _LINES


def _most(sample: Sequence[str], test: Callable[[str], object], share: float = 0.5) -> bool:
    return sum(map(bool, map(test, sample))) >= share * len(sample)


def _has_tabs(sample: Sequence[str], suffix: str) -> bool:
    """Tell whether tabs separate columns, and are not just inside a few texts."""
    rows = [line.split("\t") for line in sample if "\t" in line]
    is_usual = len(rows) >= 0.9 * len(sample) or _most(sample, lambda e: "\t" in e.strip(), 0.3)
    if is_usual or not rows or suffix in (".tsv", ".tab"):
        return bool(rows)
    return 10 * len(rows) >= len(sample) and _label_fit(rows, Hints()) == Fit.LIKELY


def _dialect(separator: str, quote: str, hints: Hints) -> Reading:
    """Return a separator with the quote and escape that were given or used before, if any."""
    earlier = hints.earlier if hints.earlier.get("separator") == separator else {}
    quote = hints.given.get("quote", earlier.get("quote") or quote)
    escape = hints.given.get("escape", earlier.get("escape", ""))
    layout = "csv" if quote or escape or not separator else "tsv"
    return {"format": layout, "separator": separator, "quote": quote, "escape": escape}


def _quotings(
    head: Head, separator: str, layout: str | None, suffix: str, hints: Hints
) -> list[Reading]:
    """Return the ways in which fields between a known separator may be quoted."""
    is_csv = separator != "\t" and (suffix == ".csv" or separator.strip() in (",", ";", "|"))
    usual = '"' if layout == "csv" or (is_csv and layout is None) else ""
    if "quote" in hints.given or not separator:
        return [_dialect(separator, usual, hints)]
    if not usual and _is_quoted(head, separator, '"'):
        usual = '"'
    marks = [usual, "'"] if _is_quoted(head, separator, "'") else [usual]
    return [_dialect(separator, each, hints) for each in marks]


def _is_quoted(head: Head, separator: str, mark: str) -> bool:
    """Tell whether the first row has every field in quotes, and most others have some field so.

    Single quotes are never the default, so for them it is enough that nearly every row has some.
    """
    if mark.encode() not in head.data:
        return False
    for escape in ("", "\\") if b"\\" in head.data else ("",):
        rows = csv.Dialect(separator, mark, escape).quoted_fields(head)
        share = sum(map(any, rows)) / max(len(rows), 1)
        if (share >= 0.5 and len(rows[0]) > 1 and all(rows[0])) or (share >= 0.9 and mark == "'"):
            return True
    return False


def _rows(head: Head, reading: Reading) -> list[list[str]]:
    if reading["format"] == "tsv":
        return lines.split_lines(head, reading["separator"])
    return [fields for fields, _, _ in csv.Dialect.of(reading).first_rows(head)]


def _with_trailing_space(separator: str, rows: Sequence[Sequence[str]]) -> str:
    """Add a space to the separator of a file that was written as `a, b`."""
    seconds = [row[1] for row in rows[:20] if len(row) > 1 and row[1]]
    is_padded = (
        len(seconds) > 1 and seconds[0][0] == " " and _most(seconds, lambda e: e[0] == " ", 0.6)
    )
    return separator + " " * (is_padded and separator != "\t")


def _evenness(rows: Sequence[Sequence[str]]) -> float:
    width = usual_width(rows)
    return sum(len(row) == width > 1 for row in rows) / max(len(rows), 1)


def _csv_separators(head: Head, layout: str | None, hints: Hints) -> list[str]:
    """Return the separators that best fit a file which is known to be CSV. One column has none."""
    if said := re.fullmatch(r'"?sep=([,;\t|])"?\s*', head.lines[0], re.IGNORECASE):
        return [said[1]]
    is_one_name = any(names.folded(line.strip('"')) in names.TEXT for line in head.filled(1))
    scores = {"": (False, is_one_name, 2 if is_one_name else 0.5)}
    for separator in (each for each in csv.SEPARATORS if each.encode() in head.data):
        rows = _rows(
            head, _dialect(separator, "" if separator == "\t" and not layout else '"', hints)
        )
        is_named, evenness = named_row(rows, hints) is not None, _evenness(rows)
        has_labels = evenness >= 0.5 and _label_fit(rows, hints) == Fit.LIKELY
        scores[_with_trailing_space(separator, rows)] = is_named, has_labels, evenness + 0.001
    return [each for each, score in scores.items() if score == max(scores.values())]


def _punctuation_candidates(head: Head, hints: Hints) -> Iterator[tuple[Fit, Reading]]:
    """Weigh each run of punctuation that most lines have as the separator of a file of any name."""
    sample = head.filled(50)
    ends = (line[:999] + line[-99:] for line in sample)
    counts = Counter(mark for each in ends for mark in set(_MARKS.findall(each)))
    common = [mark for mark, count in counts.items() if count >= 0.75 * len(sample)]
    usual = [mark for mark in ",;|" if 2 * sum(mark in line for line in sample) >= len(sample)]
    for mark in dict.fromkeys([*sorted(common), *usual]):
        is_usual = mark in usual
        rows = _rows(head, _dialect(mark, '"' * is_usual, hints))
        width = usual_width(rows) if is_usual else lines.width_of(rows)
        separator = _with_trailing_space(mark, rows) if is_usual else mark
        fit = _label_fit(rows, hints) if _evenness(rows) >= 0.75 and width > 1 else Fit.NONE
        for end, at in (("first", 0), ("last", -1)) if is_usual and not fit else ():
            cells = Profile([row[at] for row in rows])  # The texts may hold the mark, unquoted.
            if cells.variety < 0.5 and (cells.is_numeric or cells.holds(hints.labels)):
                yield Fit.POSSIBLE, {"format": f"label-{end}", "separator": mark}
        has_numbers = any(Profile(each).is_numeric for each in columns_of(rows, width))
        if named_row(rows, hints) is not None:
            fit = Fit.NAMED
        elif not is_usual or (separator != mark and not has_numbers):
            fit = min(fit, Fit.POSSIBLE)  # Prose too has odd marks, and a space after its commas.
        for reading in _quotings(head, separator, None, "", hints) if fit else ():
            yield max(fit, Fit.LIKELY if _is_as_before(reading, hints) else fit), reading


def _label_fit(rows: Sequence[Sequence[str]], hints: Hints) -> Fit:
    """Tell how much one of the columns looks like labels. The first row may be a header."""
    rows = rows[len(rows) > 3 :]
    columns = [Profile(each) for each in columns_of(rows, usual_width(rows))]
    for column in columns:
        recurs = column.lone_share < 0.5 and not column.is_prose and len(column.filled) > 2
        if column.is_numeric or column.holds(hints.labels) or recurs:
            return Fit.LIKELY
    is_terse = any(not each.is_phrase for each in columns) and any(e.is_phrase for e in columns)
    return Fit.POSSIBLE if is_terse else Fit.NONE


def _end_word_candidates(
    head: Head, hints: Hints, has_rival: bool
) -> Iterator[tuple[Fit, Reading]]:
    """Weigh the first and the last word of each line as its label."""
    distinct = list(dict.fromkeys(head.filled(5 * SAMPLE_ROWS)))
    rows = [line.split(maxsplit=50) for line in distinct]
    first, last = ({"format": f"label-{end}", "separator": " "} for end in ("first", "last"))
    were_texts = hints.earlier.get("format") in ("lines", "parallel")
    if were_texts or 2 * sum(len(row) > 1 for row in rows) < len(rows):
        yield from ((Fit.NONE, each) for each in (first, last))
        return
    ends = Profile([line.rsplit(maxsplit=1)[-1] for line in distinct[:SAMPLE_ROWS]])
    # Years recur too, but are longer.
    is_number = ends.is_numeric and ends.length < 3 and ends.variety <= 2 / 3
    is_known = ends.holds(hints.labels)
    yield Fit.POSSIBLE if is_known or (is_number and len(ends.counts) > 1) else Fit.NONE, last
    opened = partial(lines.open_label_at_end, head, first, hints)
    fit = _first_word_fit(rows, hints, opened, has_rival or is_known)
    # In `sport: text` and `sport | text`, the punctuation may be the real separator.
    yield min(fit, Fit.POSSIBLE) if _most(distinct, _MARKED_WORD.match, 0.9) else fit, first


def _first_word_fit(
    rows: Sequence[Sequence[str]], hints: Hints, opened: Callable[[], Table], has_rival: bool
) -> Fit:
    words = Profile([row[0] for row in rows])
    recurs = words.lone_share < 0.9 or len(rows) < MANY_ROWS
    if words.holds(hints.labels):
        return Fit.LIKELY
    if any(words.share(form) >= 0.6 for form in lines.LABEL_FORMS):
        return Fit.LIKELY if recurs or words.share(_SCORE) > 0.9 else Fit.NONE
    # A first word that is also common inside the texts is not a label.
    firsts = [word.casefold() for word in words.filled]
    later = [word.casefold() for row in rows for word in row[1:] if word != row[0]]
    if _most(later, set(firsts).__contains__, 0.2) or _most(firsts, _OPENERS.__contains__, 0.05):
        return Fit.NONE
    stems = {word.rstrip("0123456789") for word in firsts}
    are_numbered = len(stems) == 1 < len(words.counts)  # Such as class1 and class2.
    if are_numbered and (words.lone_share < 0.9 or stems <= names.LABEL):
        return Fit.LIKELY
    if words.share(_JOINED_WORDS) >= 0.6 and recurs:
        return Fit.LIKELY
    # Texts may start alike too, so words that only recur do not outweigh another layout.
    best = Fit.POSSIBLE if has_rival else Fit.LIKELY
    if len(words.counts) == 1:  # A file that is sorted by label has another further on.
        counts = growing_counts(opened(), Plan(()), Address(0))
        return best if any(len(each) > 1 for each in counts) else Fit.NONE
    if words.lone_share <= 0.1:
        return best
    are_strangers = hints.labels and hints.labels.isdisjoint(words.counts)
    return Fit.NONE if are_strangers or words.lone_share > 0.5 else Fit.POSSIBLE
