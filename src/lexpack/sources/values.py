"""Turning cells of any type into the strings, or lists of strings, that a request asks for."""

import datetime
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option, quote
from lexpack.runtime.buffers import (
    Array,
    list_array,
    list_parts,
    number_array,
    offsets_from,
    string_bytes,
    strings_of,
    token_lists,
)
from lexpack.runtime.buffers import numbers as view_numbers
from lexpack.schema import LABEL_SEPARATORS
from lexpack.sources.source import Origin, RequestKind

FLAGS = {"": 0, "0": 0, "0.": 0, "0.0": 0, "false": 0, "1": 1, "1.": 1, "1.0": 1, "true": 1}
_QUOTED = "'[^']*'|\"[^\"]*\""
_ITEM = rf"{_QUOTED}|-?\d+(?:\.\d*)?|[Tt]rue|[Ff]alse"
_FLAG = rf"({_QUOTED}): *([01](?:\.0)?|[Tt]rue|[Ff]alse)"
SPELLED_LIST = re.compile(
    rf"\[ *(?:(?:{_ITEM})(?:(?:,\s*|\s+)(?:{_ITEM}))*+)? *\]|\{{{_FLAG}(?:, *{_FLAG})*+\}}"
    rf"|\((?:{_QUOTED})(?:,|(?:, *(?:{_QUOTED}))++)\)|[01](?:[ ,;|][01]){{2,}}+"
    rf'|\{{"choices": *\[(?:{_QUOTED})(?:, *(?:{_QUOTED}))*+\]\}}'
)
"""A list, tuple or dict of 0 and 1, as pandas, NumPy or Label Studio writes it into a cell."""

SPELLED_RECORDS = re.compile(r"\[\s*(?:[\[({].*[\])}]\s*)?\]|\{.*\}", re.DOTALL)
"""A list of lists or of records, such as spans, that is written into a cell."""

type Reject = Callable[[int, str], None]
"""Takes a row and what is wrong with it. If it returns, the caller will leave that row out."""

# The first bytes of every whitespace character in UTF-8.
_MAY_BE_SPACE = np.isin(np.arange(256), [*range(33), 0xC2, 0xE1, 0xE2, 0xE3])


def compute() -> Any:
    """Return `pyarrow.compute`, which is too slow to import for a build that does not need it."""
    return import_module("pyarrow.compute")


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind)) or bool(
        pa.types.is_fixed_size_list(kind)
    )


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def whole(column: pa.ChunkedArray) -> pa.Array:
    """Return a chunked column as one array, copying only if it has several chunks."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def flags(array: pa.Array) -> Array:
    """Return an Arrow array of booleans without nulls as a NumPy one."""
    return view_numbers(array.cast(pa.uint8())).astype(bool)


def is_null(array: pa.Array) -> Array:
    return flags(array.is_null()) if array.null_count else np.zeros(len(array), bool)


def is_blank(array: pa.Array) -> Array:
    """Tell which strings hold only whitespace, or which lists are empty."""
    if is_list(array.type):
        return np.diff(list_parts(array)[1]) == 0  # type: ignore[no-any-return]
    data, offsets = string_bytes(array)
    blank: Array = offsets[1:] == offsets[:-1]
    if len(data) and _MAY_BE_SPACE.take(data.take(offsets[:-1], mode="clip")).any():
        blank |= flags(compute().utf8_is_space(array))
    return blank


def is_missing(value: object) -> bool:
    """Recognise None, and what NumPy and pandas put in its place."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def text_of(value: object) -> str:
    """Spell one cell. A missing value is empty, and a whole float loses its `.0`."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(
        value, numbers.Number | np.bool_ | datetime.date | datetime.time | datetime.timedelta
    ):
        return str(value)
    if getattr(value, "ndim", None) == 0:
        return text_of(value.item())  # type: ignore[attr-defined]
    raise TypeError(f"{quote(value)} is not text or a number")


def dig(cell: Any, path: Sequence[str]) -> Any:
    """Follow keys and list positions into a nested record. Return None where they lead nowhere."""
    for key in path:
        if isinstance(cell, Mapping):
            cell = cell.get(key)
        elif is_sequence(cell) and key.isdecimal() and int(key) < len(cell):
            cell = cell[int(key)]
        else:
            return None
    return cell


def is_flag_dict(cell: Any) -> bool:
    """Recognise a dict from each label to 0 or 1, as spaCy has them."""
    return isinstance(cell, Mapping) and all(
        each is None or (isinstance(each, numbers.Real | np.bool_) and each in (0, 1))
        for each in cell.values()
    )


def column_of(cells: Sequence[Any], reject: Reject, *, is_text: bool = False) -> pa.Array:
    """Copy Python values into an array of integers or strings or, if any is a list, of lists."""
    with suppress(TypeError, UnicodeEncodeError):
        return strings_of(cells)
    kinds = set(map(type, cells))
    if kinds == {list}:
        with suppress(TypeError, UnicodeEncodeError):
            return token_lists(cells)
    if all(issubclass(kind, int | np.integer) for kind in kinds):
        with suppress(OverflowError):
            if not is_text and bool not in kinds:
                return number_array(np.fromiter(cells, np.int64, len(cells)))
        return strings_of(map(str, cells))
    if not is_text:
        cells = [[k for k, v in e.items() if v] if is_flag_dict(e) else e for e in cells]
    has_lists = is_sequence(cells[0]) if is_text else any(map(is_sequence, cells))
    items: list[str] = []
    lengths, is_present = np.ones(len(cells), np.int64), np.ones(len(cells), bool)
    for row, cell in enumerate(cells):
        try:
            if is_text and is_sequence(cell) != has_lists:
                raise TypeError("texts and token lists are mixed")
            parts = list(map(text_of, cell if is_sequence(cell) else [cell]))
            "".join(parts).encode()
        except (TypeError, UnicodeEncodeError) as error:
            reject(row, _fault(error))
            parts = [""]
        items += parts
        lengths[row], is_present[row] = len(parts), is_sequence(cell) or bool(parts[0].strip())
    if not has_lists:
        return strings_of(items)
    lists = list_array(strings_of(items), offsets_from(lengths))
    buffers = [pa.py_buffer(np.packbits(is_present, bitorder="little")), lists.buffers()[1]]
    return pa.Array.from_buffers(lists.type, len(cells), buffers, children=[lists.values])


def _fault(error: Exception) -> str:
    if isinstance(error, UnicodeEncodeError):
        return f"{quote(error.object[error.start])} is half of a surrogate pair, which is not text"
    return str(error)


def labels_in(cell: Any) -> list[str]:
    """Return the labels of one cell, such as `4,27`, `['a', 'b']` or `{"a": 1, "b": 0}`."""
    if is_flag_dict(cell):
        return [str(label) for label, is_set in cell.items() if is_set]
    if not isinstance(cell, str):
        return [str(each) for each in (cell if is_sequence(cell) else [cell]) if each is not None]
    if not SPELLED_LIST.fullmatch(cell):
        return LABEL_SEPARATORS.split(cell)
    cell = re.sub(r'^\{"choices": *(?=\[)', "", cell)
    if cell.startswith("{"):
        return [label[1:-1] for label, flag in re.findall(_FLAG, cell) if FLAGS[flag.lower()]]
    return [item[1:-1] if item[0] in "'\"" else item for item in re.findall(_ITEM, cell)]


def convert(
    columns: Sequence[pa.Array],
    kind: RequestKind,
    origin: Origin,
    flagged: Sequence[str],
    reject: Reject,
) -> pa.Array:
    """Return the columns as one array without nulls, in the form that `kind` has."""
    if kind == "label" and pa.types.is_integer(columns[0].type) and not columns[0].null_count:
        return columns[0]
    first, *others = arrays = [spelled(column, origin) for column in columns]
    if others:
        if any(is_list(column.type) for column in arrays):
            raise InputError(f"{origin.locate(0)}: columns of lists cannot be joined.")
        if kind == "text":
            return _joined(arrays)
        first = _side_by_side(arrays)
    if kind == "labels":
        lists = first if is_list(first.type) else by_distinct(first, labels_in)
        return _flagged(lists, flagged, reject) if flagged else _without_blanks(lists)
    if is_list(first.type):
        return _only_items(first, origin) if kind == "label" else first
    return _without_blanks(compute().utf8_split_whitespace(first)) if kind == "tags" else first


def spelled(array: pa.Array, origin: Origin) -> pa.Array:
    """Return an array of any simple type as strings, or lists of them, with nulls made empty."""
    kind = array.type
    if kind == pa.large_string() and not array.null_count:
        return array
    if is_list(kind):
        lengths = compute().list_value_length(array)
        counts = view_numbers(lengths.fill_null(0) if lengths.null_count else lengths)
        items = array.flatten()
        if items.type.num_fields:
            raise InputError(f"{origin.locate(0)}: a list holds {items.type}, not text or numbers.")
        return list_array(spelled(items, origin), offsets_from(counts))
    if pa.types.is_dictionary(kind):
        return spelled(spelled(array.dictionary, origin).take(array.indices), origin)
    if pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        coded = (array.cast(pa.float64()) if kind == pa.float16() else array).dictionary_encode()
        spellings = strings_of(map(text_of, coded.dictionary.to_pylist()))
        return spelled(spellings.take(coded.indices), origin)
    try:
        strings = array.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(
            f"{origin.locate(0)}: the column holds {quote(str(kind))}, not text or numbers. "
            f"Choose others with {option('text')} and {option('label')}."
        ) from None
    return strings.fill_null("") if strings.null_count else strings


def distinct(strings: pa.Array) -> tuple[list[str], Array]:
    """Return the distinct strings in order of appearance, and each row's position among them."""
    coded = strings.dictionary_encode()
    return coded.dictionary.to_pylist(), view_numbers(coded.indices)


def by_distinct(strings: pa.Array, parts_of: Callable[[str], Sequence[str]]) -> pa.Array:
    """Split each string into a list, calling `parts_of` once for each distinct string."""
    cells, codes = distinct(strings)
    return token_lists(list(map(parts_of, cells))).take(number_array(codes))


def _without_blanks(lists: pa.Array) -> pa.Array:
    items, offsets = list_parts(lists)
    is_kept = ~is_blank(items)
    if is_kept.all():
        return lists
    return list_array(
        items.take(number_array(np.flatnonzero(is_kept))), offsets_from(is_kept)[offsets]
    )


def _only_items(lists: pa.Array, origin: Origin) -> pa.Array:
    items, offsets = list_parts(lists)
    lengths = np.diff(offsets)
    if (lengths > 1).any():
        row = int((lengths > 1).argmax())
        raise InputError(
            f"{origin.locate(row)}: it has several labels, {quote(lists[row].as_py())}. "
            f"To allow that, give {option('multi_label')}."
        )
    padded = pa.concat_arrays([items, strings_of([""])])
    return padded.take(number_array(np.where(lengths, offsets[:-1], len(items))))


def _flagged(lists: pa.Array, labels: Sequence[str], reject: Reject) -> pa.Array:
    """Give each row the labels for which it has a 1: `[0, 1, 1]` gives the last two of three."""
    items, offsets = list_parts(lists)
    cells, codes = distinct(items)
    states = np.array([FLAGS.get(cell.strip().casefold(), -1) for cell in cells], int)[codes]
    lengths = np.diff(offsets)
    is_bad = (lengths != len(labels)) | (np.diff(offsets_from(states < 0)[offsets]) > 0)
    for row in np.flatnonzero(is_bad).tolist():
        reject(
            row, f"{quote(lists[row].as_py())} is not a 0 or 1 for each of {quote(list(labels))}"
        )
    is_set = (states > 0) & ~is_bad.repeat(lengths)
    places = np.arange(len(items)) - offsets[:-1].repeat(lengths)
    names = strings_of(labels).take(number_array(places[is_set]))
    return list_array(names, offsets_from(is_set)[offsets])


def _side_by_side(columns: Sequence[pa.Array]) -> pa.Array:
    """Give each row the list of its cells."""
    order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
    items = pa.concat_arrays(columns).take(number_array(order))
    return list_array(items, np.arange(0, len(order) + 1, len(columns)))


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    joined, space = columns[0], strings_of([" "])[0]
    for column in columns[1:]:
        # An empty part adds no space.
        either = compute().binary_join_element_wise(joined, column, strings_of([""])[0])
        both = compute().binary_join_element_wise(joined, column, space)
        has_gap = number_array((is_blank(joined) | is_blank(column)).view(np.uint8))
        joined = compute().if_else(has_gap.cast(pa.bool_()), either, both)
    return joined
