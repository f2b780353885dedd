"""Importing optional dependencies."""

from importlib import import_module
from typing import Any

from lexpack.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import and return `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}. Install it with: pip install "lexpack[{extra}]"'
        ) from error
