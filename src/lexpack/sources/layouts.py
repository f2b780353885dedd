"""Telling a file's layout from its name and its first lines."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from lexpack.errors import InputError, option, quote
from lexpack.files.opening import is_archive, open_archive, plain_name
from lexpack.sources.chunks import Head, TextFile, read_head
from lexpack.sources.columnar import open_arrow, open_parquet
from lexpack.sources.conll import is_conll, open_conll
from lexpack.sources.delimited import find_delimiter, open_csv
from lexpack.sources.documents import open_documents
from lexpack.sources.lines import (
    LABEL_FIRST,
    LABEL_FORMS,
    UNLABELLED,
    open_label_first,
    open_lines,
    open_tab_separated,
)
from lexpack.sources.names import COMMON_LABEL, word_set
from lexpack.sources.prefixed import LABEL_WORD, open_fasttext
from lexpack.sources.records import object_of, open_json, open_json_lines
from lexpack.sources.sheets import open_sheet
from lexpack.sources.tables import SAMPLE_ROWS, Reading, Table

_TEXT: dict[str, Callable[[Head, Reading], Table]] = {
    "tsv": open_tab_separated,
    "csv": open_csv,
    "label-first": open_label_first,
    "lines": open_lines,
    "jsonl": open_json_lines,
    "json": open_json,
    "fasttext": open_fasttext,
    "conll": open_conll,
}
_BINARY: dict[str, Callable[[Path, Reading], Table]] = {
    "parquet": open_parquet,
    "arrow": open_arrow,
    "excel": open_sheet,
}
FORMATS = (*_TEXT, *_BINARY)
_BY_SUFFIX = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".conll", ".conllu", ".bio", ".iob", ".iob2", ".bmes"], "conll"),
    ".json": "json",
}
# Words that often start a sentence, and so recur without being labels.
_OPENERS = word_set(
    "a an the i we you he she it they this that these there my our what who how why when where "
    "which is are was do does can in on if please hello hi 我 你 他 她 我们 这 这个"
)
_JOINED_WORDS = re.compile(r"[^\W_]+_\w+")
_LABEL = re.compile(rf"(?:-?\d+|{COMMON_LABEL.pattern})")
_TABBED_LABEL = re.compile(rf"\S\t{_LABEL.pattern}$|^{_LABEL.pattern}\t\S")
_CSV_LINE = re.compile(r'-?\d+[,;](?!\d).*|.*\D[,;]-?\d+\s*|(".*"|[^,;]+)[,;][\w-]{1,20}')


def open_file(path: Path, reading: Reading, first: Table | None) -> Table:
    """Look at a file, or at a folder of class folders. `first` is the source's first table."""
    if path.is_dir():
        return open_documents(path, reading)
    suffix = Path(plain_name(_only_member(path) if is_archive(path) else path)).suffix.lower()
    layout = reading.format or _BY_SUFFIX.get(suffix)
    if layout in _BINARY:
        return _BINARY[layout](path, reading)
    head = read_head(TextFile(path, reading.encoding))
    return _TEXT[layout or _detect(head, suffix, reading, first)](head, reading)


def _only_member(archive: Path) -> Path:
    with open_archive(archive) as members:
        names = list(members)
    if len(names) != 1:
        raise InputError(f"{archive} holds {quote(names)}. Unpack it, and give the folder.")
    return Path(names[0])


def _most(lines: list[str], test: Callable[[str], object], share: float = 0.5) -> bool:
    return sum(map(bool, map(test, lines))) >= share * len(lines)


def _detect(head: Head, suffix: str, reading: Reading, first: Table | None) -> str:
    lines = head.filled(SAMPLE_ROWS)
    if not lines:
        return "lines"
    if lines[0].startswith("{") and _most(lines[:10], object_of):
        return "jsonl"
    if re.match(r"\s*\[\s*\{\s*\"", "".join(lines[:3])):
        return "json"
    if suffix == ".csv":
        is_tabbed = find_delimiter(head, reading)[0] == "\t"
        return "tsv" if is_tabbed and not _has_quoted_cells(lines) else "csv"
    if _most(lines[:20], LABEL_WORD.search):
        return "fasttext"
    if is_conll(head):
        return "conll"
    is_tsv = suffix in (".tsv", ".tab")
    if _most(lines, lambda line: "\t" in line.strip(), 0.3) or (is_tsv and "\t" in "".join(lines)):
        return "csv" if _has_quoted_cells(lines) else "tsv"
    # One of the two columns may be empty, or most rows may have lost their label.
    if _most(lines, lambda line: "\t" in line, 0.9) or _most(lines, _TABBED_LABEL.search, 0.1):
        return "tsv"
    if find_delimiter(head, reading)[1] or _most(lines, _CSV_LINE.fullmatch, 0.9):
        return "csv"
    if is_tsv or reading.header:
        return "tsv"
    if _starts_with_labels(head, first):
        return "label-first"
    if not first and _ends_with_labels(lines):
        raise InputError(
            f"{head.file.path}: lines such as {quote(lines[0])} seem to end with a label. Put a "
            f"tab before it or, if it is part of the text, give lines to {option('format')}."
        )
    return "lines"


def _ends_with_labels(lines: list[str]) -> bool:
    ends = [words[-1] if len(words) > 1 else "" for words in map(str.split, set(lines))]
    if len(set(ends)) < 2 or not _most(ends, _LABEL.fullmatch, 0.95):
        return False
    is_short = max(map(len, ends)) < 3  # Years recur too.
    return (is_short and 3 * len(set(ends)) <= 2 * len(ends)) or _most(ends, COMMON_LABEL.fullmatch)


def _has_quoted_cells(lines: list[str]) -> bool:
    """Recognise an export that quotes every string, from the names in its header."""
    return re.fullmatch(r'"[\w .]*"(\t"[\w .]*")+', lines[0]) is not None and _most(
        lines, lambda line: line.count('"') >= 2
    )


def _last_line(file: TextFile) -> str:
    """Return the last line, or nothing where finding it would take a whole pass."""
    size = file.size_from(0)
    if size is None:
        return ""
    with file.path.open("rb") as opened:
        opened.seek(max(size - 2**16, 0))
        return opened.read().rstrip().rpartition(b"\n")[2].decode(errors="replace")


def _start_with_usual_words(lines: list[str]) -> bool:
    """Tell whether the first words also make up much of the other lines, as labels do not."""
    rows = [line.split(maxsplit=50) for line in lines]
    firsts = {row[0] for row in rows}
    later = [word for row in rows for word in row[1:] if word != row[0]]
    return bool(later) and _most(later, firsts.__contains__, 0.2)


def _starts_with_labels(head: Head, first: Table | None) -> bool:
    lines = list(dict.fromkeys(head.filled(5 * SAMPLE_ROWS)))
    words = [line.lstrip(" ").partition(" ")[0] for line in lines]
    if (first and first.layout == UNLABELLED) or not _most(lines, lambda line: " " in line.strip()):
        return False
    if first and first.layout == LABEL_FIRST and _most(words, set(first.sample[0]).__contains__):
        return True
    counts = Counter(words)
    lone_share = sum(count == 1 for count in counts.values()) / len(words)
    if _most(words, COMMON_LABEL.fullmatch, 0.8):
        return True
    has_form = any(_most(words, form.fullmatch, 0.6) for form in LABEL_FORMS)
    if not has_form and _start_with_usual_words(lines):
        return False
    if has_form or _most(words, _JOINED_WORDS.fullmatch, 0.6):
        return lone_share < 0.9 or len(words) < 20
    if len(counts) == 1 and (len(words) < 20 or _last_line(head.file).startswith(f"{words[0]} ")):
        return False  # Even a file sorted by label would end with another.
    if _most(words, lambda word: word.lower() in _OPENERS, 0.05):
        return False
    if lone_share <= 0.1 and 1 < len(counts) <= len(words) / 2:
        return True
    if lone_share <= 0.25 and len(words) >= 20 and not first:
        raise InputError(
            f"{head.file.path}: cannot tell whether the first word of each line is its label. "
            f"Give label-first or lines to {option('format')}."
        )
    return bool(first and first.layout == LABEL_FIRST and lone_share <= 0.25)
