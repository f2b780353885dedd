"""The manifest: what a stored folder holds, and how to tell that it is intact."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import xxhash

from lexpack.errors import DamagedError, InputError, quote

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")
FILE_NAME = re.compile(r"\w[\w.-]*")


def checksum(content: Any) -> str:
    """Return the XXH3 128-bit hash of a buffer, in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(content)


def json_checksum(value: Any) -> str:
    """Return a checksum of a JSON value that key order and spacing do not change."""
    return checksum(json.dumps(value, sort_keys=True).encode())


@dataclass(frozen=True)
class FileEntry:
    """One stored file. `rows` is set for shards."""

    name: str
    size: int
    checksum: str
    rows: int | None = None


@dataclass(frozen=True)
class Manifest:
    """What one published version consists of. `content` is any JSON that its `kind` needs."""

    kind: str
    folder: str
    content: dict[str, Any]
    files: tuple[FileEntry, ...]

    def to_json(self) -> bytes:
        body = {"format": "lexpack", "version": FORMAT_VERSION, **asdict(self)}
        return json.dumps({**body, "checksum": json_checksum(body)}, indent=1).encode()


def read_manifest(root: Path, kind: str | None = None) -> Manifest:
    """Read and check the manifest of `root`, which must hold a `kind` if one is given."""
    path = root / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if root.exists() else "it does not exist"
        raise InputError(f"{root} is not a lexpack {kind or 'folder'}: {cause}.")
    try:
        manifest = _parse(path)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise DamagedError(
            f"{path} is damaged or was not written by lexpack ({error}). "
            "Restore the folder from a copy, or make it again."
        ) from error
    if kind not in (None, manifest.kind):
        raise InputError(f"{root} holds a lexpack {manifest.kind}, not a {kind}.")
    return manifest


def stored_kind(root: Path) -> str | None:
    """Return what kind of lexpack folder `root` is, or None for any other path."""
    try:
        return read_manifest(root).kind
    except InputError:
        return None
    except DamagedError:
        if any(DATA_FOLDER.fullmatch(child.name) for child in root.iterdir()):
            raise
        return None


def _parse(path: Path) -> Manifest:
    body = json.loads(path.read_bytes())
    if body.get("format") != "lexpack":
        raise ValueError("it does not name lexpack's format")
    if body["version"] > FORMAT_VERSION:
        raise DamagedError(
            f"{path} has format version {body['version']}, and this lexpack reads up to version "
            f"{FORMAT_VERSION}. Upgrade lexpack to open it."
        )
    if body.pop("checksum") != json_checksum(body):
        raise ValueError("its checksum does not match")
    files = tuple(FileEntry(**entry) for entry in body["files"])
    if not DATA_FOLDER.fullmatch(body["folder"]):
        raise ValueError(f"it names the folder {quote(body['folder'])}")
    for entry in files:
        if not FILE_NAME.fullmatch(entry.name):
            raise ValueError(f"it names the file {quote(entry.name)}")
    return Manifest(str(body["kind"]), body["folder"], dict(body["content"]), files)
