"""Text files with one token a line."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO

from lexpack.errors import InputError, quote
from lexpack.files.lines import decode, joined, split_lines
from lexpack.files.opening import open_binary

MAX_FILE_SIZE = 2**30


def read_whole(file: IO[bytes], where: object) -> bytes:
    """Read a vocabulary file, unless it unpacks to far more than any vocabulary holds."""
    refusal = InputError(f"{where} holds more than 1 GiB, which is too much for a vocabulary.")
    return joined(iter(partial(file.read, 2**22), b""), MAX_FILE_SIZE, refusal)


def join_lines(tokens: Iterable[str]) -> bytes:
    """Return a file that `split_lines` reads as these tokens, or name one that it would not."""
    lines = list(tokens)
    for number, token in enumerate(lines):
        if "\n" in token or token.endswith("\r") or (number == 0 and token.startswith("\ufeff")):
            raise unwritable(token, "would not be read back from a line of its own")
    return "".join(f"{token}\n" for token in lines).encode()


def refuse_repeats(lines: list[str], where: object) -> None:
    """Name the first token that two lines hold: either id might be the one that a model knows."""
    if len(set(lines)) == len(lines):
        return
    seen: dict[str, int] = {}
    for number, token in enumerate(lines, 1):
        if seen.setdefault(token, number) != number:
            raise InputError(
                f"{where}, line {number}: {quote(token)} is also on line {seen[token]}. "
                "Rename one of the two, so that no id moves."
            )


def unwritable(token: str, cause: str) -> InputError:
    """Return the error for a token that a format cannot hold."""
    return InputError(f"The token {quote(token)} {cause}. The lexpack format holds any token.")


def read_words(path: Path) -> list[str]:
    """Read a list as people type it: spaces around a word, and blank lines, mean nothing."""
    with open_binary(path) as file:
        lines = split_lines(decode(read_whole(file, path), path))
    return [word for line in lines if (word := line.strip())]
