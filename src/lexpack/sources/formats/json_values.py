"""Parsing JSON values with Python: those of a line, or those of a file one at a time."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lexpack.errors import InputError
from lexpack.sources.chunks import Head
from lexpack.storage.lines import MAX_ROW_BYTES, too_long, undecodable

JSON_ERRORS = (ValueError, RecursionError)
DECODER = json.JSONDecoder(strict=False)  # A raw tab in a string is text.
_SPACE = re.compile(r"[\s\ufeff]*")  # Joining files leaves their byte-order marks.


def values_in(line: str) -> list[Any]:
    """Return the JSON values that stand one after another in a line, or none if it is not JSON."""
    found, position = [], 0
    try:
        while (position := _SPACE.match(line, position).end()) < len(line):  # type: ignore[union-attr]
            value, position = DECODER.raw_decode(line, position)
            found.append(value)
    except JSON_ERRORS:
        return []
    return found


def objects_in(line: str) -> list[dict[str, Any]]:
    with suppress(*JSON_ERRORS):  # The usual line is one object and nothing else.
        value, end = DECODER.raw_decode(line)
        if end == len(line) and isinstance(value, dict):
            return [value]
    found = values_in(line)
    return found if all(isinstance(each, dict) for each in found) else []


class Reader:
    """Reads JSON values one at a time from a file, holding little more than one of them."""

    def __init__(self, head: Head) -> None:
        self._path = head.file.path
        self._parts = head.file.stream(2**20)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text, self._position, self._line = "", 0, 1
        self._is_fresh = False

    def _extend(self) -> bool:
        """At least double what is unread, unless the file has ended."""
        self._line += self._text.count("\n", 0, self._position)
        self._text, self._position = self._text[self._position :], 0
        before, self._is_fresh = len(self._text), True
        if before > MAX_ROW_BYTES:
            raise too_long(f"{self._path}, line {self._line}")
        try:
            for part in self._parts:
                self._text += self._decoder.decode(part)
                if len(self._text) > min(2 * before, MAX_ROW_BYTES):
                    break
        except UnicodeDecodeError as error:
            raise undecodable(self._path, error, self._line + self._text.count("\n") - 1) from None
        return len(self._text) > before

    def peek(self) -> str:
        """Return the next character that is not whitespace, or nothing at the end."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._extend():
                return self._text[self._position : self._position + 1]

    def skip(self, mark: str) -> bool:
        is_there = self.peek() == mark
        self._position += is_there
        return is_there

    def items(self) -> list[Any]:
        """Return the next items of an array: in one call, all the whole objects that are held."""
        self.peek()
        end = self._text.rfind("},", self._position) + 1 if self._is_fresh else 0
        self._is_fresh = False
        # If that place is inside a string or a nested value, this does not parse.
        with suppress(*JSON_ERRORS):
            if end and (items := DECODER.decode(f"[{self._text[self._position : end]}]")):
                self._position = end
                return list(items)
        return [self.value()]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._position)
            except JSON_ERRORS as error:
                message, position = getattr(error, "msg", "too deep"), getattr(error, "pos", 0)
                is_cut = len(self._text) - position < 16 or message.startswith("Unterminated")
                position -= self._position
                if not (is_cut and self._extend()):
                    raise self.fault(message, position) from None
            else:
                length = end - self._position
                # A number at the very end may go on in the next part.
                if len(self._text) - end > 2 or isinstance(value, dict) or not self._extend():
                    self._position += length
                    return value

    def fault(self, message: str, offset: int = 0) -> InputError:
        line = self._line + self._text.count("\n", 0, self._position + max(offset, 0))
        return invalid(self._path, line, message)


def invalid(name: object, line: int, message: str) -> InputError:
    return InputError(f"{name}, line {line}: this is not valid JSON ({message}). Correct it.")


@dataclass(frozen=True)
class Items:
    """The rows of a file of JSON values, read anew by each loop. An array gives its items."""

    head: Head
    are_arrays_rows: bool

    def __iter__(self) -> Iterator[Any]:
        reader = Reader(self.head)
        while reader.peek():
            if self.are_arrays_rows or not reader.skip("["):
                yield from as_rows([reader.value()])
                continue
            while not reader.skip("]"):
                yield from as_rows(reader.items())
                if not reader.skip(",") and reader.peek() != "]":
                    raise reader.fault("a comma or ] is missing")


def as_rows(items: Iterable[Any]) -> list[Any]:
    return [tuple(item) if isinstance(item, list) else item for item in items]
