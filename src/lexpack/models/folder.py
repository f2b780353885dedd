"""A model's folder: its encoder, its weights as safetensors, and its settings in the manifest."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lexpack.dataset.encoder import Encoder
from lexpack.encoding.tokenizers import Function
from lexpack.errors import DamagedError, InputError, quote
from lexpack.models.arrays import checked_array
from lexpack.models.catalog import checked_options, model_type
from lexpack.models.decision import Decision
from lexpack.models.model import Model, Task, is_multi_label, lexicon_of
from lexpack.models.predictor import Predictor
from lexpack.models.provenance import Provenance
from lexpack.options import ModelOptions
from lexpack.storage.cache import local_folder
from lexpack.storage.drafts import Draft, publishing, write_file
from lexpack.storage.manifest import Stored, json_checksum
from lexpack.storage.paths import Location

KIND = "model"
_WEIGHTS = "weights.safetensors"
_FILTER = "training-rows.bloom"
_NOT_IN_SUMMARY = ("settings", "reading", "shifts", "provenance")


@contextmanager
def drafting(root: Location, *, overwrite: bool) -> Iterator[Draft]:
    """Claim `root` for a model. Once the block has ended normally, its checkpoints are deleted."""
    with publishing(root, KIND, overwrite=overwrite) as draft:
        draft.shared_scratch()  # A store that cannot be written must refuse before the training.
        yield draft
        # The second pattern is that of a checkpoint whose writer was killed.
        for pattern in (
            _checkpoint_name("[0-9a-f]" * 16 + "*"),
            f".{_checkpoint_name('*')}.*.partial",
        ):
            for path in local_folder(root).glob(pattern):
                path.unlink()


def _checkpoint_name(tag: str) -> str:
    return f"checkpoint-{tag}.safetensors"


def checkpoint_path(root: Location, model: str, task: Task, options: ModelOptions) -> Path:
    """Return a local path that only this job has. It may go on with another device."""
    data = [each.identity for each in (task.train, task.dev) if each is not None]
    settings = {key: str(value) for key, value in options.items() if key != "device"}
    job = [model, task.seed, task.classes, task.train.encoder.identity, data, settings]
    return local_folder(root).absolute() / _checkpoint_name(json_checksum(job)[:16])


def write_predictor(draft: Draft, predictor: Predictor) -> Stored:
    """Write and publish a model."""
    settings, arrays = predictor.model.export()
    content = {**predictor.summary, "reading": predictor.encoder.reading, "settings": settings}
    if predictor.decision.shifts is not None:
        content["shifts"] = predictor.decision.shifts.tolist()
    weights = safetensors.numpy.save({key: np.asarray(arrays[key], order="C") for key in arrays})
    files = [write_file(draft.folder, _WEIGHTS, weights), *predictor.encoder.save(draft.folder)]
    if predictor.provenance:
        files.append(write_file(draft.folder, _FILTER, predictor.provenance.filter))
        content["provenance"] = predictor.provenance.to_json()
    return draft.commit(content, files)


def read_predictor(stored: Stored, tokenizer: Function | None, device: str | None) -> Predictor:
    """Read a model whose every byte has matched its checksum."""
    encoder, summary = Encoder.read(stored, tokenizer), dict(stored.content)
    model = _read_model(stored, encoder, device)
    with stored.interpreting():
        _, _, shifts, origin = (summary.pop(key, None) for key in _NOT_IN_SUMMARY)
        if shifts is not None:
            found, classes = (
                {"shifts": np.array(shifts, np.float32)},
                len(lexicon_of("labels", encoder)),
            )
            shifts = checked_array(found, "shifts", np.float32, classes)
        decision = Decision(is_multi_label(encoder), bool(summary["always_labelled"]), shifts)
        if origin is not None:
            bits = np.frombuffer(stored.read(_FILTER).to_pybytes(), np.uint8)
            origin = Provenance(**origin, filter=bits)
        return Predictor(model, encoder, decision, summary, origin)


def _read_model(stored: Stored, encoder: Encoder, device: str | None) -> Model:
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
