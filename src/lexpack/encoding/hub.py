"""Finding the files that `hf:NAME_OR_PATH` means, on the disk or on the Hugging Face hub."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lexpack.encoding.definitions import SETTINGS_FILES, definition_of
from lexpack.errors import InputError, quote, require
from lexpack.storage.paths import local_path

type _Fetch = Callable[[str], Path | None]


def find_definition(name: str) -> bytes:
    """Return the JSON for a hub name, a model folder, a `tokenizer.json` or a BERT `vocab.txt`.

    For a folder or a hub name, the settings files are applied too, as `AutoTokenizer` applies them.
    """
    path = local_path(name)
    if path.is_file():
        if path.suffix == ".json":
            return path.read_bytes()
        return definition_of(name, None, _tokens(path), {})
    return _assembled(name, files_of(name)) if path.is_dir() else _from_hub(name)


def files_of(name: str) -> _Fetch:
    """Return what finds a file of a model's folder or hub name, or gives None if it has none."""
    path = local_path(name)
    if path.is_dir():
        return lambda file: path / file if (path / file).is_file() else None
    return _Repository(name).fetch


@functools.lru_cache(maxsize=4)
def _from_hub(name: str) -> bytes:
    return _assembled(name, files_of(name))


def _assembled(name: str, fetch: _Fetch) -> bytes:
    # The settings come first, so that a dropped connection never leaves only the tokenizer cached.
    settings = {file: json_object(path) for file in SETTINGS_FILES if (path := fetch(file))}
    if path := fetch("tokenizer.json"):
        return definition_of(name, json_object(path), None, settings)
    path = fetch("vocab.txt")
    return definition_of(name, None, _tokens(path) if path else None, settings)


def _tokens(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except ValueError as error:
        raise InputError(f"{path} is not text in UTF-8: {error}") from error


def json_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is not a valid JSON object: {error}") from error


class _Repository:
    """A model on the hub. Once the hub has failed to answer, only the local cache is used."""

    def __init__(self, name: str) -> None:
        self._name, self._hub = name, require("huggingface_hub", "hf")
        self._failure: Exception | None = None

    def fetch(self, file: str) -> Path | None:
        """Return a file, or None if the model has none."""
        errors, is_offline = require("huggingface_hub.errors", "hf"), self._failure is not None
        try:
            return Path(self._hub.hf_hub_download(self._name, file, local_files_only=is_offline))
        except errors.LocalEntryNotFoundError as error:
            # A mirror's "not found" comes in this form too.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if status != 404:
                self._failure = self._failure or error
            if self._failure and file == "vocab.txt":
                raise self._refusal(self._failure) from error
        except errors.EntryNotFoundError:
            pass
        except Exception as error:  # The errors of the HTTP libraries share no other base class.
            raise self._refusal(error) from error
        return None

    def _refusal(self, error: Exception) -> InputError:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        return InputError(
            f"{quote(self._name)} is not a file or folder here, and the Hugging Face hub did not "
            f"give its tokenizer: {cause}"
        )
