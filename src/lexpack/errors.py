"""The errors that lexpack raises, the checks that raise them, and the wording that they share."""

import re
import reprlib
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class LexpackError(Exception):
    """Base of every error that lexpack raises on purpose. Its message is fit to show a user."""


class InputError(LexpackError, ValueError):
    """A file or an option cannot be used as given."""


class ConflictError(LexpackError):
    """The output path holds something else, which was left as it was."""


class DamagedError(LexpackError):
    """A stored dataset, matrix or model is incomplete, altered, or from a newer lexpack."""


class StoreError(LexpackError, OSError):
    """An object store did not answer, or refused a request."""


class MissingExtraError(LexpackError, ImportError):
    """The feature needs an optional dependency that is not installed."""


_CREDENTIALS = re.compile(
    r"(?<=://)[^\s/@:]{0,200}:[^\s@]{0,400}(?=@)|(?<=[?&])\w{0,40}(key|secret|sig|token)\w*=[^\s&]*",
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    """Hide what may be a key or a password in any URL of a text."""
    return _CREDENTIALS.sub("***", text) if "://" in text else text


class _Brief(reprlib.Repr):
    def repr_str(self, x: str, level: int) -> str:
        return super().repr_str(without_credentials(x), level)


_brief = _Brief()
_brief.maxstring = 80
_brief.maxlist = 12


def quote(value: object) -> str:
    """Return a user's value as a message shows it: short, escaped, and without credentials."""
    return _brief.repr(value)


def option(keyword: str) -> str:
    """Name an option for users of both the command line and Python."""
    return f"--{keyword.replace('_', '-')} ({keyword}= in Python)"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of `choices`, and list them."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {quote(value)}; choose from {', '.join(choices)}.")


def check_keys(given: Iterable[str], known: Collection[str], noun: str, place: str = "") -> None:
    """Refuse a name that is not `known`, and suggest the nearest that is."""
    for key in given:
        if key not in known:
            longer = sorted(each for each in known if each.startswith(f"{key}_"))
            likely = longer or get_close_matches(key, known, 1) or sorted(known)
            raise InputError(f"There is no {noun} {quote(key)}{place}; try {', '.join(likely)}.")


def check_whole(name: str, value: object, least: int) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} is {quote(value)}; give a whole number of {least} or more.")


def require(module: str, extra: str) -> Any:
    """Import and return `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}. Install it with: pip install "lexpack[{extra}]"'
        ) from error
