"""A vocabulary inside a dataset or model: one Arrow IPC file a namespace."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from lexpack.runtime.buffers import number_array, numbers
from lexpack.storage.drafts import write_file
from lexpack.storage.manifest import FileEntry, Stored
from lexpack.storage.shards import write_shard
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.namespaces import UNPADDED, Namespaces, patterns_of

_FIELDS = [("token", pa.large_string()), ("count", pa.int64()), ("document_count", pa.int64())]
_METADATA = ("pad_id", "unk_id", "documents")
_FILE = re.compile(r"vocab-(.*)\.feather")
_PATTERNS_FILE = "vocab-unpadded.json"


def write_vocabulary(folder: Path, vocab: Mapping[str, Lexicon]) -> list[FileEntry]:
    """Write each lexicon into a draft's folder, straight from its buffers."""
    entries = []
    for namespace, lexicon in vocab.items():
        columns = [lexicon.strings, number_array(lexicon.counts)]
        if lexicon.document_counts is not None:
            columns.append(number_array(lexicon.document_counts))
        metadata = {name: json.dumps(getattr(lexicon, name)) for name in _METADATA}
        schema = pa.schema(_FIELDS[: len(columns)], metadata)
        batch = pa.RecordBatch.from_arrays(columns, schema=schema)
        entries.append(replace(write_shard(folder, _file_name(namespace), batch), rows=None))
    if (patterns := patterns_of(vocab)) != UNPADDED:
        entries.append(write_file(folder, _PATTERNS_FILE, json.dumps(patterns).encode()))
    return entries


class StoredLexicons(Namespaces):
    """The lexicons of a stored folder. Each is read, and checked, when it is first used."""

    def __init__(self, stored: Stored) -> None:
        with stored.interpreting():
            files = filter(None, map(_FILE.fullmatch, stored.files))
            patterns = None
            if _PATTERNS_FILE in stored.files:
                patterns = json.loads(stored.read(_PATTERNS_FILE).to_pybytes())
            names = (_namespace(file[1]) for file in files)
            super().__init__(names, partial(_read, stored), patterns)


def _read(stored: Stored, namespace: str) -> Lexicon:
    name = _file_name(namespace)
    with stored.interpreting(name):
        batch = pa.ipc.open_file(stored.read(name)).get_batch(0)
        batch.validate(full=True)
        if batch.schema not in (pa.schema(_FIELDS[:2]), pa.schema(_FIELDS)):
            raise ValueError("its columns are not those of a lexicon")
        if any(column.null_count for column in batch.columns):
            raise ValueError("it has missing values")
        return Lexicon(
            batch[0],
            counts=numbers(batch[1]),
            document_counts=numbers(batch[2]) if batch.num_columns > 2 else None,
            **{key: json.loads(batch.schema.metadata[key.encode()]) for key in _METADATA},
        )


def _file_name(namespace: str) -> str:
    """Spell a namespace so that any file system keeps it apart from every other."""
    escaped = re.sub(r"[^a-z0-9_]", lambda match: f"-{ord(match[0]):x}-", namespace)
    return f"vocab-{escaped}.feather"


def _namespace(escaped: str) -> str:
    return re.sub(r"-([0-9a-f]{1,6})-", lambda match: chr(int(match[1], 16)), escaped)
