"""Reading the keywords of `build` from a TOML file."""

import tomllib
from dataclasses import fields as attributes
from pathlib import Path
from typing import Any

from lexpack.encoding.fields import Field
from lexpack.encoding.stored import FIELD_TYPES
from lexpack.errors import InputError, check_choice, check_keys, quote
from lexpack.options import BuildOptions, StrPath, declared
from lexpack.storage.paths import local_path, located

_KEYS = declared(BuildOptions).keys() - {"encoder"}
_PATH_KEYS = [name for name, each in declared(BuildOptions).items() if each.flag is Path]


def read_config(path: StrPath) -> dict[str, Any]:
    """Return a TOML file as keywords for `build`. Unknown keys are refused.

    Each `[fields.NAME]` table has a `type` (`text`, `label`, `multi_label` or `tags`) and that
    field's settings. The paths of vocabularies and word lists are relative to the file.
    """
    path = local_path(path)
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    try:
        check_keys(config, _KEYS, "key")
        if "fields" in config:
            tables = _table(config["fields"], "fields")
            config["fields"] = {name: _field(path, name, table) for name, table in tables.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return _with_paths(path, config)


def _table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} is {quote(value)}; make it a table, as in [fields.text].")
    return value


def _field(config: Path, name: str, table: Any) -> Field:
    kind = _table(table, f"fields.{name}").pop("type", None)
    check_choice(f"the type of fields.{name}", kind, FIELD_TYPES)
    check_keys(
        table, [each.name for each in attributes(FIELD_TYPES[kind])], "key", f" in fields.{name}"
    )
    return FIELD_TYPES[kind](**_with_paths(config, table))


def _with_paths(config: Path, table: dict[str, Any]) -> dict[str, Any]:
    return table | {key: _beside(config, table[key]) for key in _PATH_KEYS if key in table}


def _beside(config: Path, value: Any) -> Any:
    if isinstance(value, dict):
        return {namespace: _beside(config, each) for namespace, each in value.items()}
    path = located(value) if isinstance(value, str) else value
    return config.parent / path if isinstance(path, Path) else path
