"""The state of an unfinished run: one safetensors file, with JSON among its arrays."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.storage.files import replacing
from lexpack.storage.manifest import checksum, json_checksum

type Parts = dict[str, dict[str, Array]]

_JSON = "state.json"


def arrays_checksum(arrays: Mapping[str, Array]) -> str:
    """Return a checksum of the arrays' names, shapes and values."""
    return json_checksum(
        {name: [array.shape, checksum(array.ravel())] for name, array in arrays.items()}
    )


def write_checkpoint(path: Path, job: str, state: Any, parts: Parts) -> None:
    """Replace the checkpoint in one step. `job` identifies the run, and `state` is any JSON."""
    arrays = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
    body = {"job": job, "state": state, "checksum": _seal(state, arrays)}
    content = {**arrays, _JSON: np.frombuffer(json.dumps(body).encode(), np.uint8)}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(content))


def read_checkpoint(path: Path, job: str) -> tuple[Any, Parts] | None:
    """Return the state and the parts, or None unless `job` wrote them and they are intact."""
    if not path.exists():
        return None
    try:
        arrays = safetensors.numpy.load_file(path)
        body = json.loads(arrays.pop(_JSON).tobytes())
        if body["job"] != job:
            cause = "is from a run with other starting weights or settings"
        elif body["checksum"] != _seal(body["state"], arrays):
            cause = "is damaged"
        else:
            parts: Parts = {}
            for key, array in arrays.items():
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = array
            return body["state"], parts
    except LookupError, SafetensorError, TypeError, ValueError:
        cause = "is damaged"
    log.warning("The checkpoint %s %s, so training starts over.", path, cause)
    return None


def _seal(state: Any, arrays: Mapping[str, Array]) -> str:
    return json_checksum([state, arrays_checksum(arrays)])
