"""Text files with one token a line."""

import re
from collections.abc import Iterable
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.files.opening import open_binary

_LINE_END = re.compile(r"\r?\n")


def decode(content: bytes, where: object) -> str:
    """Return UTF-8 as text, without its byte-order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{where}, line {line}, is not UTF-8. Save the file as UTF-8.") from None


def split_lines(text: str) -> list[str]:
    """Split at LF or CRLF and nowhere else, so that U+2028 or a lone space can be a token."""
    lines = _LINE_END.split(text) if "\r" in text else text.split("\n")
    return lines if lines[-1] else lines[:-1]


def join_lines(tokens: Iterable[str]) -> bytes:
    """Return a file from which `split_lines` gives these tokens back, or name one that it cannot."""
    lines = list(tokens)
    for number, token in enumerate(lines):
        if "\n" in token or token.endswith("\r") or (number == 0 and token.startswith("\ufeff")):
            raise unwritable(token, "would not be read back from a line of its own")
    return "".join(f"{token}\n" for token in lines).encode()


def unwritable(token: str, cause: str) -> InputError:
    """Return the error for a token that a format cannot hold."""
    return InputError(f"The token {quote(token)} {cause}. The lexpack format holds any token.")


def read_words(path: Path) -> list[str]:
    """Read a list as people type it: spaces around a word, and blank lines, mean nothing."""
    with open_binary(path) as file:
        lines = split_lines(decode(file.read(), path))
    return [word for line in lines if (word := line.strip())]
