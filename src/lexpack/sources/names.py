"""The column names that say what a column holds, and finding the row that has them."""

import re
from collections.abc import Sequence
from statistics import fmean

from lexpack.sources.tables import Reading


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


TEXT = word_set(
    "text texts sentence sentences sent content contents review reviews body title headline "
    "comment comments tweet message document doc article question query utterance phrase abstract "
    "description post input tokens words form sms msg 文本 内容 正文 标题 评论 句子 新闻 问题"
)
PLAIN_LABEL = word_set("label labels 标签")
LABEL = PLAIN_LABEL | word_set(
    "class classes category categories cat target sentiment polarity intent topic topics emotion "
    "y tag tags rating stars upos 类别 分类 情感 类型 意图"
)
_SURE_LABEL = LABEL - {"cat", "y"}  # Those two are as often labels as names.
IDENTIFIER = word_set("id idx index uid guid qid no unnamed date time timestamp url 序号 编号")
NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?([eE][-+]\d+)?\s*")
NUMBERED = re.compile(r"([^\d\s]{1,20})\d+")
COMMON_LABEL = re.compile(
    r"(?i:pos(itive)?|neg(ative)?|neu(tral)?|spam|ham)|正面|负面|中性|积极|消极|好评|差评"
)
_NO_VALUE = word_set("null na n/a none nan")
_NAME = re.compile(r"[\w .:#/()?%&：（）？-]{0,40}")
_TITLE_ROWS = 12


def folded(name: str) -> str:
    """Return a column's name as it is compared: without case or the spaces around it."""
    return name.strip().casefold()


def words_of(name: str) -> list[str]:
    """Cut `reviewText`, `review_text` or `sentence1` into lower-case words."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [""]


def find_header(rows: Sequence[Sequence[str]], reading: Reading, *, is_usual: bool) -> int | None:
    """Return which row is the header, if any. Rows above it are titles or comments.

    Args:
        rows: the first rows that are not blank.
        reading: the user's options.
        is_usual: whether files of this layout usually have a header, so that less is needed to
            take a first row of unknown names for one.
    """
    if reading.header is False or not rows:
        return None
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if _is_recognised(row, reading) or _is_indexed_text(row, _below(rows, index)):
            return index
        if not _may_be_title(row, _below(rows, index)):
            break
    # With less evidence, only rows of one cell and comments can be above the header.
    index = next((at for at, row in enumerate(rows[:_TITLE_ROWS]) if not _is_remark(row)), 0)
    width = len(rows[index])
    if 10 * sum(len(row) == width for row in rows[index:]) < 9 * len(rows[index:]):
        index = 0
    row, below = rows[index], _below(rows, index)
    if reading.header:
        return index
    if not reading.cells.isdisjoint(map(str.strip, row)):
        return None
    return (
        index if _has_known_name(row, below, reading) or _stands_out(row, below, is_usual) else None
    )


def _below(rows: Sequence[Sequence[str]], index: int) -> list[Sequence[str]]:
    return [each for each in rows[index + 1 :] if len(each) == len(rows[index])]


def _is_remark(row: Sequence[str]) -> bool:
    return sum(bool(cell.strip()) for cell in row) < 2 or row[0].startswith("# ")


def _may_be_title(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    return _is_remark(row) or not (any(map(NUMBER.fullmatch, row)) or _recurs(row, below))


def _is_recognised(row: Sequence[str], reading: Reading) -> bool:
    """Tell whether a row names both a text and a label, or two of the columns expected."""
    names = set(map(folded, row))
    if len(names & reading.names) > 1 or (names & TEXT and names & PLAIN_LABEL):
        return True
    return bool(names & TEXT and names & LABEL) and _are_names(row)


def _is_indexed_text(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Recognise `,text`, which pandas writes above its row numbers and one column."""
    if len(row) != 2 or row[0] or folded(row[1]) not in TEXT:
        return False
    return all(NUMBER.fullmatch(each[0]) for each in below)


def _has_known_name(row: Sequence[str], below: Sequence[Sequence[str]], reading: Reading) -> bool:
    names = list(map(folded, row))
    if _are_positions(names) and not all(NUMBER.fullmatch(e) for each in below for e in each):
        return True
    if _recurs(row, below) or not (_are_names(row) or PLAIN_LABEL.intersection(names)):
        return False
    if (reading.names | PLAIN_LABEL).intersection(names):
        return True
    if (LABEL if len(below) >= 10 else _SURE_LABEL).intersection(names) and _are_terse(row):
        return True
    # A class may be called "review" or "question", but its column is not the longest.
    longest = max(range(len(row)), key=lambda at: sum(len(each[at]) for each in below))
    return names[longest] in TEXT if below else not TEXT.isdisjoint(names)


def _are_positions(names: Sequence[str]) -> bool:
    """Recognise the header that pandas writes for columns without names."""
    given = names[1:] if names[0] == "" else names
    return len(given) > 1 and given == list(map(str, range(len(given))))


def _are_terse(row: Sequence[str]) -> bool:
    return all(len(cell.split()) < 3 for cell in row)


def _are_names(row: Sequence[str]) -> bool:
    return _NO_VALUE.isdisjoint(map(folded, row)) and all(
        _NAME.fullmatch(cell.strip()) and not NUMBER.fullmatch(cell) for cell in row
    )


def _are_akin(cell: str, other: str) -> bool:
    """Tell whether two cells are equal, or go together as `pos` and `neg` or `c1` and `c2` do."""
    one, two = NUMBERED.fullmatch(cell), NUMBERED.fullmatch(other)
    if cell == other or (one and two and one[1] == two[1]):
        return True
    return bool(COMMON_LABEL.fullmatch(cell) and COMMON_LABEL.fullmatch(other))


def _recurs(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a cell, or its like, comes again in its column, outside copies of `row`."""
    return any(
        cell.strip() and _are_akin(cell.strip(), other.strip())
        for each in below
        if list(each) != list(row)
        for cell, other in zip(row, each, strict=True)
    )


def _stands_out(row: Sequence[str], below: Sequence[Sequence[str]], is_usual: bool) -> bool:
    if _is_remark(row) or len(below) < 2 or not _are_names(row) or _recurs(row, below):
        return False
    columns = list(zip(*below, strict=True))
    if any(all(map(NUMBER.fullmatch, column)) for column in columns):
        return is_usual or (_are_terse(row) and "".join(row).isascii())
    if not is_usual and not any(words_of(cell)[-1] in _SURE_LABEL for cell in row):
        return False
    # Every other label comes up again, and the other texts are much longer.
    longest = max(range(len(row)), key=lambda column: sum(map(len, columns[column])))
    is_short = 2 * len(row[longest]) < fmean(map(len, columns[longest]))
    has_labels = any(2 * len(set(column)) <= len(column) for column in columns)
    words = row[longest].casefold().split()
    return is_short and has_labels and (len(words) < 2 or words[-1] in TEXT)
