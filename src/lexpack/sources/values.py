"""Turning cells of any type into the strings, or lists of strings, that a request asks for."""

import datetime
import numbers
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain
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
from lexpack.sources.model import Kind, Origin

FLAGS = {"": 0, "0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
LABEL_SEPARATORS = re.compile("[,;|，；、]")
_ITEM = r"""'[^']*'|"[^"]*"|-?\d+"""
SPELLED_LIST = re.compile(rf"\[(?:(?:{_ITEM})(?:(?:, *| +)(?:{_ITEM}))*)?\]")
"""A list as pandas or NumPy writes it into a cell."""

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


def text_of(value: object) -> str:
    """Spell one cell. A missing value is empty, and a whole float loses its `.0`."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(
        value, numbers.Number | np.bool_ | datetime.date | datetime.time | datetime.timedelta
    ):
        return str(value)
    if getattr(value, "ndim", None) == 0:
        return text_of(value.item())  # type: ignore[attr-defined]
    raise TypeError(f"{quote(value)} is not text or a number")


def column_of(cells: Sequence[Any], origin: Origin) -> pa.Array:
    """Copy Python values into an array of strings or, if any is a list, of lists of strings."""
    with suppress(TypeError, UnicodeEncodeError):
        return strings_of(cells)
    kinds = set(map(type, cells))
    if kinds == {list}:
        with suppress(TypeError, UnicodeEncodeError):
            return token_lists(cells)
    if all(issubclass(kind, int | np.integer) for kind in kinds):
        return strings_of(map(str, cells))
    has_lists = any(map(is_sequence, cells))
    items: list[str] = []
    lengths = np.ones(len(cells), np.int64)
    for row, cell in enumerate(cells):
        try:
            if is_sequence(cell):
                spelled = [item if type(item) is str else text_of(item) for item in cell]
                lengths[row] = len(spelled)
            else:
                spelled = [text_of(cell)]
            "".join(spelled).encode()
        except TypeError as error:
            raise InputError(f"{origin.locate(row)}: {error}.") from None
        except UnicodeEncodeError as error:
            raise InputError(
                f"{origin.locate(row)}: {quote(error.object[error.start])} is half of a surrogate "
                "pair, which is not text. The text was cut or decoded wrongly; mend it."
            ) from None
        items += spelled
    if not has_lists:
        return strings_of(items)
    lists = list_array(strings_of(items), offsets_from(lengths))
    is_present = [is_sequence(cell) or bool(text_of(cell).strip()) for cell in cells]
    buffers = [pa.py_buffer(np.packbits(is_present, bitorder="little")), lists.buffers()[1]]
    return pa.Array.from_buffers(lists.type, len(cells), buffers, children=[lists.values])


def convert(
    columns: Sequence[pa.Array], kind: Kind, origin: Origin, flagged: Sequence[str] = ()
) -> pa.Array:
    """Return the columns as one array without nulls, in the form that `kind` has."""
    first, *others = spelled = [_spelled(column, origin) for column in columns]
    if others:
        if any(is_list(column.type) for column in spelled):
            raise InputError(f"{origin.locate(0)}: columns of lists cannot be joined.")
        if kind == "text":
            return _joined(spelled)
        return _flagged(spelled, flagged, origin) if flagged else _side_by_side(spelled)
    if not is_list(first.type):
        if kind == "labels":
            return _without_blanks(_split_labels(first))
        return _without_blanks(compute().utf8_split_whitespace(first)) if kind == "tags" else first
    if kind == "labels":
        return _without_blanks(first)
    return _only_items(first, origin) if kind == "label" else first


def _spelled(array: pa.Array, origin: Origin) -> pa.Array:
    kind = array.type
    if kind == pa.large_string() and not array.null_count:
        return array
    if is_list(kind):
        lengths = compute().list_value_length(array)
        counts = view_numbers(lengths.fill_null(0) if lengths.null_count else lengths)
        items = array.flatten()
        if items.type.num_fields:
            raise InputError(f"{origin.locate(0)}: a list holds {items.type}, not text or numbers.")
        return list_array(_spelled(items, origin), offsets_from(counts))
    if pa.types.is_dictionary(kind):
        return _spelled(_spelled(array.dictionary, origin).take(array.indices), origin)
    if pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        coded = (array.cast(pa.float64()) if kind == pa.float16() else array).dictionary_encode()
        spellings = column_of(coded.dictionary.to_pylist(), origin)
        return _spelled(spellings.take(coded.indices), origin)
    try:
        strings = array.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(
            f"{origin.locate(0)}: the column holds {quote(str(kind))}, not text or numbers. "
            f"Choose others with {option('text')} and {option('label')}."
        ) from None
    return strings.fill_null("") if strings.null_count else strings


def _split_labels(cells: pa.Array) -> pa.Array:
    """Cut cells such as `4,27` or `['a', 'b']` into lists, once for each distinct cell."""
    coded = cells.dictionary_encode()
    parts = [
        [item[1:-1] if item[0] in "'\"" else item for item in re.findall(_ITEM, cell)]
        if SPELLED_LIST.fullmatch(cell)
        else LABEL_SEPARATORS.split(cell)
        for cell in coded.dictionary.to_pylist()
    ]
    offsets = offsets_from(np.fromiter(map(len, parts), np.int64, len(parts)))
    return list_array(strings_of(chain.from_iterable(parts)), offsets).take(coded.indices)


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


def _flagged(columns: Sequence[pa.Array], labels: Sequence[str], origin: Origin) -> pa.Array:
    """Give each row the labels of the columns in which it has a 1."""
    are_set = np.empty((len(columns[0]), len(columns)), bool)
    for at, column in enumerate(columns):
        coded = column.dictionary_encode()
        cells, codes = coded.dictionary.to_pylist(), view_numbers(coded.indices)
        states = np.array([FLAGS.get(cell.strip().casefold(), -1) for cell in cells], int)[codes]
        if (states < 0).any():
            row = int(states.argmin())
            raise InputError(
                f"{origin.locate(row)}: the column {quote(labels[at])} holds "
                f"{quote(cells[codes[row]])}, where the others hold 0 or 1. Mend the row."
            )
        are_set[:, at] = states
    items = strings_of(labels).take(number_array(are_set.nonzero()[1]))
    return list_array(items, offsets_from(are_set.sum(axis=1)))


def _side_by_side(columns: Sequence[pa.Array]) -> pa.Array:
    """Give each row the labels in its cells."""
    order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
    items = pa.concat_arrays(columns).take(number_array(order))
    return _without_blanks(list_array(items, np.arange(0, len(order) + 1, len(columns))))


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    joined, space = columns[0], strings_of([" "])[0]
    for column in columns[1:]:
        # An empty part adds no space.
        either = compute().binary_join_element_wise(joined, column, strings_of([""])[0])
        both = compute().binary_join_element_wise(joined, column, space)
        has_gap = number_array((is_blank(joined) | is_blank(column)).view(np.uint8))
        joined = compute().if_else(has_gap.cast(pa.bool_()), either, both)
    return joined
