"""The main job: labelled text to a dataset."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from lexpack.dataset.changes import fingerprints, reading_changes, setting_changes, source_changes
from lexpack.dataset.dataset import KIND, Dataset, describe
from lexpack.dataset.encoder import Encoder
from lexpack.dataset.originals import Originals
from lexpack.dataset.passes import Passes, ShardsBySplit
from lexpack.dataset.recipe import Recipe, make_recipe
from lexpack.dataset.workers import Workers, workers_for
from lexpack.encoding.stored import FIELDS_FILE, read_fields
from lexpack.errors import ConflictError, DamagedError, StoreError, option
from lexpack.options import ROW_CHOICES, BuildOptions, StrPath, documenting
from lexpack.runtime.progress import log
from lexpack.runtime.threads import threads
from lexpack.schema import schema_of
from lexpack.storage.drafts import Draft, publishing
from lexpack.storage.manifest import MANIFEST, Stored
from lexpack.storage.paths import Location, located
from lexpack.storage.shards import Shards, write_shard
from lexpack.storage.uploads import OvertakenError
from lexpack.vocab.vocabulary import Vocabulary


@documenting(BuildOptions)
def build(
    source: Any,
    out: StrPath | None = None,
    *,
    executor: Any = None,
    overwrite: bool = False,
    **options: Unpack[BuildOptions],
) -> Dataset:
    """Count, number and store labelled text.

    The text is parsed once, in parallel. With `out`, memory follows the number of distinct tokens
    and not the corpus, and the dataset appears whole or not at all. The ids never depend on the
    number of workers.

    Args:
        source: a file, folder or glob, or a list of `Path` objects; a table; an iterable of texts,
            token lists or `(text, label)` tuples; or a dict from split names to any of those.
            A URL such as `s3://bucket/texts` may stand for any path.
        out: the dataset's folder or URL, or None to build in memory. If it holds this very build,
            that is checked and reused.
        executor: a `concurrent.futures.Executor` or a Dask client. By default, a thread a core.
        overwrite: replace a different dataset in `out`. Other files there are never touched.
        **options: how the source is read and tokenized, and how its vocabulary is chosen.

    Raises:
        InputError: the source or an option cannot be used. Any earlier dataset is untouched.
        ConflictError: `out` holds a different dataset. The message says what changed.
        StoreError: an object store does not answer, or refuses.
    """
    root = None if out is None else located(out)
    recipe = _announced(make_recipe(source, options))
    with workers_for(executor, [root, *recipe.source.snapshot.paths]) as workers:
        if root is None:
            return _in_memory(recipe, Passes(recipe, workers, None))
        try:
            return _on_disk(recipe, workers, root, overwrite)
        except OvertakenError:
            if not recipe.is_repeatable or recipe.source.files is None:
                raise
            # Do as a writer that has waited for the other: reuse its dataset, or say what differs.
            return _on_disk(recipe, workers, root, overwrite)


def build_for_model(source: Any, options: Mapping[str, Any]) -> Dataset:
    """Build in memory, and keep each split's texts and a record of which files were read."""
    options = dict(options)
    executor = options.pop("executor", None)
    # A model matches labels by name, and must see which of them the data really has.
    recipe = replace(_announced(make_recipe(source, options)), earlier_labels={})
    with workers_for(executor, recipe.source.snapshot.paths) as workers:
        sources = fingerprints(recipe.source, workers)
        passes = Passes(recipe, workers, None, keep_texts=True)
        data = _in_memory(recipe, passes, sources)
    for name, corpus in data.items():
        corpus.originals = Originals.join(passes.originals.pop(name))
    return data


def build_vocab(
    source: Any, *, executor: Any = None, **options: Unpack[BuildOptions]
) -> Vocabulary:
    """Return the vocabulary that `build` would make with these options, keeping no rows."""
    recipe = make_recipe(source, options)
    with workers_for(executor, recipe.source.snapshot.paths) as workers:
        return Passes(recipe, workers, None, keep_rows=False).encoder.vocab


def _announced(recipe: Recipe) -> Recipe:
    for note in recipe.source.notes:
        log.info("%s", note)
    return recipe


def _in_memory(recipe: Recipe, passes: Passes, sources: Mapping[str, Any] | None = None) -> Dataset:
    splits = {
        name: Shards(schema_of(columns), batches)
        for name, (columns, batches) in passes.make_shards().items()
    }
    encoder = passes.encoder
    return Dataset(
        splits, encoder.columns, encoder.vocab, encoder, recipe.settings(), encoder.reading, sources
    )


def _on_disk(recipe: Recipe, workers: Workers, root: Location, overwrite: bool) -> Dataset:
    """Reuse a stored build with equal fingerprints. Otherwise build, and publish the result.

    Without `overwrite`, the result may replace a stored dataset only if it has the same rows.
    """
    origin = {"settings": recipe.settings(), "sources": fingerprints(recipe.source, workers)}
    # A read-only folder cannot be locked, but what it holds can be reused.
    if isinstance(root, Path) and (root / MANIFEST).exists() and not os.access(root, os.W_OK):
        earlier = _earlier(root, origin, overwrite)
        if earlier and (_is_reusable(earlier, recipe) or _was_asked_alike(earlier, recipe)):
            return _reused(earlier, workers)

    with publishing(root, KIND, overwrite=True) as draft:
        earlier = _earlier(root, origin, overwrite)
        if earlier and _is_reusable(earlier, recipe):
            return _reused(earlier, workers)
        if not overwrite:
            draft.replace_only(earlier)
        passes = Passes(recipe, workers, draft)
        stored = _publish(
            passes.encoder, passes.make_shards, draft, origin, None if overwrite else earlier
        )
        return Dataset.open(stored, passes.encoder)


def store_batches(
    batches: Iterable[pa.RecordBatch], like: Dataset, root: Location, overwrite: bool
) -> None:
    """Publish rows that are already encoded as a `train` split, with another dataset's encoder."""
    origin = {"settings": like.settings, "sources": None}
    with publishing(root, KIND, overwrite=True) as draft:

        def write() -> ShardsBySplit:
            files = (
                write_shard(draft.folder, f"train-{at:05}.arrow", each)
                for at, each in enumerate(batches)
            )
            return {"train": (like["train"].columns, list(files))}

        protected = None if overwrite else _earlier(root, origin, overwrite=False)
        if not overwrite:
            draft.replace_only(protected)
        _publish(like.encoder, write, draft, origin, protected)


def _earlier(root: Location, origin: Mapping[str, Any], overwrite: bool) -> Stored | None:
    """Return the intact dataset in `root`, unless it is known to differ and may be replaced."""
    if not (root / MANIFEST).exists():
        return None
    try:
        stored = Stored.open(root, KIND, lazy=True)
        with stored.interpreting():
            changes = setting_changes(stored.content["settings"], origin["settings"])
            changes += source_changes(stored.content["sources"], origin["sources"])
        if not changes:
            return _verified(stored) or _earlier(root, origin, overwrite)
    except DamagedError as error:
        if not overwrite:
            raise DamagedError(f"{error} To replace it, use {option('overwrite')}.") from error
    if overwrite:
        return None
    raise _conflict(root, changes)


def _verified(stored: Stored) -> Stored | None:
    """Check every file. Return None if another machine has replaced them meanwhile."""
    try:
        stored.verify()
    except StoreError:
        if stored.is_replaced():
            return None
        raise
    return stored


def _is_reusable(earlier: Stored, recipe: Recipe) -> bool:
    """Tell whether a stored dataset is this very build. Both must have fingerprints for that."""
    has_fingerprints = recipe.is_repeatable and earlier.content["sources"] is not None
    # Another reading may give the same rows, which only building shows.
    now = {"settings": recipe.settings(), "reading": recipe.source.reading}
    return has_fingerprints and not reading_changes(earlier.content, now)


def _was_asked_alike(earlier: Stored, recipe: Recipe) -> bool:
    """Tell whether a dataset of lexpack 0.1.0, with no reading, was built with these options."""
    if "reading" in earlier.content or not (recipe.is_repeatable and earlier.content["sources"]):
        return False
    before = {"encoding": "utf-8", **Dataset.open(earlier).reading}
    now = {**recipe.reading_options, "encoding": recipe.source.reading.get("encoding", "utf-8")}
    compared = {*before, *now}.difference(ROW_CHOICES, ["multi_label", "label_case"])
    return all(before.get(key) == now.get(key) for key in compared)


def _reused(stored: Stored, workers: Workers) -> Dataset:
    log.info("%s already holds this build, so it is reused.", stored.root)
    if workers.share_memory:  # What a cluster has built may not fit on this machine.
        stored.fetch(stored.files)
    return Dataset.open(stored)


def _publish(
    encoder: Encoder,
    write: Callable[[], ShardsBySplit],
    draft: Draft,
    origin: Mapping[str, Any],
    protected: Stored | None,
) -> Stored:
    """Write and commit the dataset. A `protected` one may be replaced only by its equal."""
    with threads() as pool:
        saving = pool.submit(encoder.save, draft.folder)
        splits = write()
    entries = [*(entry for _, shards in splits.values() for entry in shards), *saving.result()]
    content = {**describe(encoder.columns, splits), **origin, "reading": encoder.reading}
    if protected and _comparable(protected) != _comparable(draft.preview(content, entries)):
        changes = reading_changes(protected.content, content)
        raise _conflict(protected.root, changes or ["the rows or their tokens have changed"])
    has_reading = protected and "reading" in protected.content
    if protected and has_reading and protected.content["sources"] == origin["sources"]:
        return protected
    return draft.commit(content, entries)


def _comparable(stored: Stored) -> tuple[Any, ...]:
    """Return a dataset's rows and its other files, apart from how they were read and sharded."""
    data = Dataset.open(stored)
    splits = {name: corpus.shards for name, corpus in data.items()}
    rows = {name: pa.Table.from_batches(each, each.schema) for name, each in splits.items()}
    # A vocabulary's files also hold things that move no id, and that an earlier lexpack left out.
    lexicons = {
        name: (each.strings, each.counts.tobytes(), each.pad_id, each.unk_id)
        for name, each in data.vocab.items()
    }
    others = {
        each
        for each in stored.files.values()
        if each.rows is None and not each.name.startswith((FIELDS_FILE, "vocab-"))
    }
    return rows, lexicons, others, read_fields(stored, None)[1]


def _conflict(root: Location, changes: Sequence[str]) -> ConflictError:
    listed = "; ".join(changes[:6]) + (f"; and {len(changes) - 6} more" if len(changes) > 6 else "")
    return ConflictError(
        f"{root} holds a different dataset: {listed}. Checkpoints may depend on its ids, so it was "
        f"left as it is. Give another folder, or replace it with {option('overwrite')}."
    )
