"""The scripts' files: a text, a tab and an integer on each line."""

import codecs
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexpack.encoding.interned import first_positions, intern_strings
from lexpack.errors import InputError, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array, list_parts, number_array, string_array, string_bytes
from lexpack.sources.labels import whole_number
from lexpack.storage.lines import decode, file_parts
from lexpack.storage.paths import local_path

# Exactly what `str.strip` removes.
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class LabelledFiles(NamedTuple):
    """The training, dev and test files: all their texts in that order, and each one's labels."""

    texts: pa.Array
    labels: list[Array]


def read_splits(config: Any) -> LabelledFiles:
    """Read the three files that `config` names. Labels must index its `class_list`, if any."""
    classes = len(getattr(config, "class_list", None) or ()) or 2**63
    texts, labels = [], []
    for path in (config.train_path, config.dev_path, config.test_path):
        lines = _read_lines(path)
        if len(untabbed := np.flatnonzero(~lines.has_label)):
            row = untabbed[0]
            raise InputError(
                f"{path}, line {lines.numbers[row]}: {quote(lines.texts[row].as_py())} has no "
                "label. Each line is a text, a tab and a whole number."
            )
        texts.append(lines.texts)
        labels.append(_labels(lines, classes, path))
    if not len(labels[0]):
        raise InputError(f"{config.train_path} has no rows to train on.")
    return LabelledFiles(pa.concat_arrays(texts), labels)


def read_texts(path: StrPath) -> pa.Array:
    """Read the texts of one file, whose lines need no labels."""
    return _read_lines(path).texts


class _Lines(NamedTuple):
    texts: pa.Array
    last_fields: pa.Array
    has_label: Array
    numbers: Array


def _read_lines(path: StrPath) -> _Lines:
    """Split each line that is not blank at its last tab, and strip its two ends."""
    content = b"".join(file_parts(local_path(path), size=2**24)).removeprefix(codecs.BOM_UTF8)
    if b"\r" in content:  # The scripts open files in text mode, where a lone CR ends a line too.
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    lines = string_array(content, np.concatenate([[0], ends + 1, [len(content)]]))
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        decode(content, path)  # Raises the error that names the line.
        raise
    # The left end waits until the split: stripping an empty text's tab would lose the row.
    lines = pc.utf8_rtrim(lines, _WHITESPACE)
    kept = np.flatnonzero(np.diff(string_bytes(lines).offsets))
    fields, offsets = list_parts(pc.split_pattern(lines, "\t", max_splits=1, reverse=True))
    first, last = offsets[kept], offsets[kept + 1] - 1
    texts = pc.utf8_ltrim(fields.take(number_array(first)), _WHITESPACE)
    if len(texts) > 2 and all("\t" in text.as_py() for text in texts):
        raise InputError(
            f"{path}, line {kept[0] + 1} and every later line has more than two columns. "
            "Keep only the text and the label."
        )
    return _Lines(texts, fields.take(number_array(last)), last > first, kept + 1)


def _labels(lines: _Lines, classes: int, path: StrPath) -> Array:
    """Convert each distinct label once, as `int` does. A spreadsheet's `1.0` is 1."""
    ids, _, distinct = intern_strings(lines.last_fields)
    values = []
    for label, row in zip(distinct.to_pylist(), first_positions(ids), strict=True):
        try:
            values.append(int(whole_number(label.strip()) or label))
        except ValueError:
            values.append(-1)
        if not 0 <= values[-1] < classes:
            allowed = "a whole number of 0 or more"
            if classes < 2**63:
                allowed = f"from 0 to {classes - 1}, since the class list has {classes} classes"
            raise InputError(
                f"{path}, line {lines.numbers[row]}: the label is {quote(label)}; "
                f"it must be {allowed}."
            )
    return np.array(values, np.int64)[ids]
