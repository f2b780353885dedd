"""CoNLL and CoNLL-U: a token and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lexpack.errors import quote
from lexpack.runtime.buffers import Array, list_array, offsets_from
from lexpack.runtime.spans import gather
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.names import NUMBER, SPAN_TAG
from lexpack.sources.profile import usual_width
from lexpack.sources.reading import Hints, Reading, narrowed
from lexpack.sources.scanner import find_fields
from lexpack.sources.table import Cells, Plan, Table, chunk_segments, kept

_UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
# A token may be "#" or a hashtag, so a comment is told by what follows the mark.
_REMARK = r"-DOCSTART-|# .*=|# (?:newdoc|newpar|sent_id|id)\b|#\s+https?:"
_TABBED_REMARK = rf"{_REMARK}|#[^\t]*$|\d+[-.]\d+(?:\t[^\t]*){{9}}$"
_LAST_BREAK = re.compile(rb"(?s).*\n[ \t\r]*\n")


def _last_sentence_end(data: bytes) -> int:
    return found.end() if (found := _LAST_BREAK.match(data)) else 0


def _remark(separator: str) -> re.Pattern[str]:
    return re.compile(_TABBED_REMARK if separator == "\t" else _REMARK)


@dataclass(frozen=True)
class _Sentences:
    separator: str
    width: int

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = chunk.read().data
        bounds, counts, lines = find_fields(data, self.separator, self.width, split_last=True)
        if (counts > self.width).any() or (self.separator == " " and (counts < self.width).any()):
            data = self._evenly_spaced(data)
            bounds, counts, lines = find_fields(data, self.separator, self.width, split_last=True)
        sentence = np.cumsum(np.diff(lines, prepend=-2) > 1)
        is_token = ~self._are_remarks(data, bounds)
        bounds, counts, lines, sentence = (
            each[..., is_token] for each in (bounds, counts, lines, sentence)
        )
        # Where spaces separate, the token itself may be one.
        is_bad = (
            counts - ((counts == 3) & (data[bounds[0]] == 32) & (self.width == 2)) != self.width
        )
        is_bad |= (data[bounds[-1] - 2] == ord(self.separator)) & (self.width - 1 in plan.columns)
        if is_bad.any():
            row = int(is_bad.argmax())
            fault = f"{quote(_line(data, bounds, row))} does not have {self.width} columns"
            plan.reject(chunk.lines(), int(lines[row]), fault)
        bad_sentences = np.unique(sentence[is_bad])
        is_kept = ~np.isin(sentence, bad_sentences)
        bounds, lines = bounds[:, is_kept], lines[is_kept]
        _, firsts, lengths = np.unique(sentence[is_kept], return_index=True, return_counts=True)
        columns = {
            at: list_array(gather(data, bounds[at], bounds[at + 1] - 1), offsets_from(lengths))
            for at in plan.columns
        }
        return Cells(columns, kept(chunk.lines(), lines[firsts]), len(bad_sentences))

    def _evenly_spaced(self, data: Array) -> Array:
        """Drop the padding that lines up columns or trails a line."""
        text = data.tobytes()
        if self.separator == " ":
            text = re.sub(rb"(?<=[^ \t\n])[ \t]+", b" ", text)
        return np.frombuffer(re.sub(rb"(?m)(?<![ \t])[ \t]++(?=\r?$)", b"", text), np.uint8)

    def _are_remarks(self, data: Array, bounds: Array) -> Array:
        """Find comments, document markers, and CoNLL-U's lines for merged or elided words."""
        first = data[bounds[0]]
        remarks: Array = (first == ord("#")) | (first == ord("-"))
        if self.width == len(_UNIVERSAL):
            for place in range(1, 4):
                remarks |= np.isin(data.take(bounds[0] + place, mode="clip"), list(b"-."))
        pattern = _remark(self.separator)
        for row in np.flatnonzero(remarks).tolist():
            remarks[row] = pattern.match(_line(data, bounds, row)) is not None
        return remarks


def _line(data: Array, bounds: Array, row: int) -> str:
    return data[bounds[0, row] : bounds[-1, row] - 1].tobytes().decode()


def _first_sentences(head: Head, most_lines: int = 2000) -> tuple[str, list[list[list[str]]]]:
    lines = [line.rstrip(" \t\r") for line in head.lines[:most_lines]]
    has_tabs = 2 * sum("\t" in line for line in lines) > sum(bool(e) and e[0] != "#" for e in lines)
    separator = "\t" if has_tabs else " "
    remark = _remark(separator)
    sentences = [
        [re.split("\t" if has_tabs else "[ \t]+", line) for line in group if not remark.match(line)]
        for is_filled, group in groupby(lines, bool)
        if is_filled
    ]
    return separator, list(filter(None, sentences))


def _is_universal(rows: Sequence[Sequence[str]]) -> bool:
    return usual_width(rows) == len(_UNIVERSAL) and rows[0][0] == "1"


def is_conll(head: Head) -> bool:
    """Tell whether lines are short tokens with tags, rather than texts with labels."""
    lines = head.filled(30)
    if 3 * sum(len(line.split()) > 10 or len(line.split()[0]) > 15 for line in lines) > len(lines):
        return False
    _, sentences = _first_sentences(head, 500)
    rows = [row for sentence in sentences for row in sentence]
    width = usual_width(rows)
    fitting = [row for row in rows if len(row) == width and " " not in row[0]]
    if width < 2 or len(fitting) < 0.9 * len(rows):
        return False
    tags = [row[-1] for row in fitting]
    if _is_universal(rows) and all(len(e[0]) > 6 and e[0][6].isdigit() for e in sentences):
        return True
    # One sign alone also fits classes, such as B and O, or B-movie and E-sports.
    signs = ("O" in tags) + any(len(tag) > 1 for tag in tags) + (len(sentences) > 1)
    if signs > 1 and all(map(SPAN_TAG.fullmatch, tags)):
        return True
    # Parts of speech: several sentences, in each of which the tag changes.
    varied = [each for each in sentences if len({row[-1] for row in each}) > 1]
    are_words = sum(len(row[0].encode()) for row in fitting) < 9 * len(fitting)
    is_tag_set = 2 * len(set(tags)) < len(tags) or all(map(str.isupper, filter(str.isalpha, tags)))
    are_tags = is_tag_set and not any(NUMBER.fullmatch(tag) or " " in tag for tag in tags)
    return len(varied) > max(1, len(sentences) // 2) and are_words and are_tags


def open_conll(head: Head, reading: Reading, hints: Hints) -> Table:
    separator, sentences = _first_sentences(head)
    width = usual_width([row for sentence in sentences for row in sentence])
    sentences = [[row for row in each if len(row) == width] for each in sentences]
    rows = [row for sentence in sentences for row in sentence]
    columns = [{row[at] for row in rows} for at in range(width)]
    # Other columns may number the sentences or the tokens, or hold only a placeholder.
    used = narrowed(range(width), lambda at: not columns[at] <= {"-", "_"})
    tokens = narrowed(
        used if used[1:] else range(width),
        lambda at: not all(map(SPAN_TAG.fullmatch, columns[at])),
        lambda at: not all(map(str.isdecimal, columns[at])) and (width > 2 or at == 0),
    )[0]
    header = [""] * width
    header[next((at for at in reversed(used) if at != tokens), -1)] = "tags"
    header[tokens] = "tokens"
    return Table(
        str(head.file.path),
        "CoNLL columns",
        reading,
        _UNIVERSAL if _is_universal(rows) else header,
        [[[row[at] for row in each] for each in sentences] for at in range(width)],
        chunk_segments(head.file, 0, _Sentences(separator, width), _last_sentence_end),
        head.file.size_from(0),
        has_own_names=True,
    )
