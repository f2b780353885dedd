"""A model's folder: its encoder, its weights as safetensors, and its settings in the manifest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lexpack.dataset.encoder import Encoder
from lexpack.errors import DamagedError, InputError, quote
from lexpack.models.catalog import checked_options, model_type
from lexpack.models.model import Model, Task
from lexpack.models.provenance import Provenance
from lexpack.options import ModelOptions
from lexpack.storage.drafts import Draft, publishing, write_file
from lexpack.storage.manifest import Stored, json_checksum

KIND = "model"
_WEIGHTS = "weights.safetensors"
_FILTER = "training-rows.bloom"


@contextmanager
def drafting(root: Path, *, overwrite: bool) -> Iterator[Draft]:
    """Claim `root` for a model. Once the block has ended normally, its checkpoints are deleted."""
    with publishing(root, KIND, overwrite=overwrite) as draft:
        yield draft
        # The second pattern is that of a checkpoint whose writer was killed.
        for pattern in (_checkpoint_name("[0-9a-f]" * 16), f".{_checkpoint_name('*')}.*.partial"):
            for path in root.glob(pattern):
                path.unlink()


def _checkpoint_name(tag: str) -> str:
    return f"checkpoint-{tag}.safetensors"


def checkpoint_path(root: Path, model: str, task: Task, options: ModelOptions) -> Path:
    """Return a path that only this job has. It may go on with another device."""
    data = [each.identity for each in (task.train, task.dev) if each is not None]
    settings = {key: str(value) for key, value in options.items() if key != "device"}
    job = [model, task.seed, task.classes, task.train.encoder.identity, data, settings]
    return root.absolute() / _checkpoint_name(json_checksum(job)[:16])


def write_model(
    draft: Draft, model: Model, encoder: Encoder, content: Mapping[str, Any], provenance: Provenance
) -> Stored:
    """Write and publish a model. `content` names it, under `model`."""
    settings, arrays = model.export()
    weights = safetensors.numpy.save({key: np.asarray(arrays[key], order="C") for key in arrays})
    files = [write_file(draft.folder, _WEIGHTS, weights), *encoder.save(draft.folder)]
    files.append(write_file(draft.folder, _FILTER, provenance.filter))
    more = {"reading": encoder.reading, "provenance": provenance.to_json(), "settings": settings}
    return draft.commit({**content, **more}, files)


def read_provenance(stored: Stored) -> Provenance | None:
    """Return where a model's training rows came from. A model of lexpack 0.1.0 does not say."""
    if "provenance" not in stored.content:
        return None
    bits = np.frombuffer(stored.read(_FILTER).to_pybytes(), np.uint8)
    return Provenance(**stored.content["provenance"], filter=bits)


def read_model(stored: Stored, encoder: Encoder, device: str | None) -> Model:
    """Read a model whose every byte has matched its checksum."""
    name = stored.content.get("model")
    try:
        kind = model_type(name)  # type: ignore[arg-type]
    except ValueError:
        raise DamagedError(
            f"{stored.root} holds a {quote(name)} model, which this lexpack lacks. Upgrade lexpack."
        ) from None
    device = checked_options(str(name), {"device": device}).get("device")
    try:
        arrays = safetensors.numpy.load(stored.read(_WEIGHTS).to_pybytes())
    except (KeyError, SafetensorError) as error:
        raise stored.damaged(_WEIGHTS, repr(error)) from error
    try:
        return kind.restore(stored.content["settings"], arrays, encoder=encoder, device=device)
    except InputError:
        raise  # The device, say, and not the folder, is at fault.
    except (LookupError, TypeError, ValueError) as error:
        raise stored.damaged(_WEIGHTS, repr(error)) from error
