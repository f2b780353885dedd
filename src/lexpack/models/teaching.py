"""Lessons for a student: unlabelled texts, with a teacher's answers (knowledge distillation)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.dataset.hashes import id_hashes
from lexpack.dataset.originals import joined_texts
from lexpack.errors import InputError, option, quote
from lexpack.models.data import label_positions
from lexpack.models.estimate import Estimate
from lexpack.models.folds import corpus_keys, text_keys
from lexpack.models.inputs import Inputs
from lexpack.models.model import Lessons, Targets, Task, lexicon_of
from lexpack.models.predictor import Predictor
from lexpack.models.provenance import HELD_OUT, MOST_SEEN_UNWARNED, Splits
from lexpack.models.texts import open_texts
from lexpack.runtime.buffers import Array, number_array, strings_of
from lexpack.runtime.progress import log, track

_LEAST_PROBABILITY = 0.02  # Smaller ones teach nothing, and would make the targets dense.
_TEXTS_AT_ONCE = 1 << 14


def lessons_of(teacher: Predictor, source: Any, task: Task, splits: Splits) -> Lessons:
    """Have a teacher answer the distinct texts of `source`, but none that `splits` have."""
    if teacher.encoder.text.pair is not None:
        raise InputError("The teacher reads pairs of texts, which the default model cannot use.")
    positions = _positions(teacher, task)
    texts = _new_texts(source, task.train.encoder, splits)
    parts, done = [], 0
    with track("Asking the teacher", len(texts)) as advance:
        for inputs in Inputs(teacher.encoder, texts).blocks(_TEXTS_AT_ONCE):
            for block in teacher.probabilities(inputs):
                is_kept = (block >= _LEAST_PROBABILITY) & (positions >= 0)
                rows, labels, shares = Targets.of_table(block * is_kept)
                parts.append(Targets(rows + done, positions[labels], shares))
                done += len(block)
                advance(len(block))
    return Lessons(Inputs(task.train.encoder, texts), Targets.joined(parts))


def student_estimate(estimate: Estimate, scored: Corpus, teacher: Predictor) -> Estimate:
    """Return an estimate that does not flatter, even if the teacher learnt the scored rows.

    Their labels then reach the student through the teacher's answers for similar texts. A student
    is at best about as accurate as its teacher, so the lower of their two estimates holds.
    """
    own: Estimate | None = teacher.summary.get("estimate")
    if teacher.provenance is not None:
        ids = (teacher.encoder.encode(each.strings()) for each in Inputs.of_corpus(scored))
        hashes = [id_hashes(each, teacher.encoder.columns[0].size) for each in ids]
        if teacher.provenance.share_seen(np.concatenate(hashes)) <= MOST_SEEN_UNWARNED:
            return estimate
    if not own or estimate["split"] != "train":
        log.warning(
            "The teacher %s trained on rows of the student's %s split, which makes the student's "
            "score on them too high.",
            "was" if teacher.provenance else "may have been",
            estimate["split"],
        )
    if own and own["accuracy"] < estimate["accuracy"]:
        return {**own, "split": "teacher"}
    return estimate


def _positions(teacher: Predictor, task: Task) -> Array:
    """Return the student's position of each of the teacher's labels, or -1 for one never used."""
    if teacher.decision.multi_label != task.multi_label:
        several, one = ("data", "teacher") if task.multi_label else ("teacher", "data")
        raise InputError(
            f"The {several} has several labels a row, and the {one} has one. Train both with "
            f"{option('multi_label')}, or neither."
        )
    theirs, ours = teacher.names, lexicon_of("labels", task.train.encoder).tokens
    positions = label_positions(theirs, task.train.encoder)
    supports = np.array(teacher.summary.get("supports", [1] * len(theirs)))
    extra = [theirs[at] for at in np.flatnonzero((positions < 0) & (supports > 0))]
    missing = [ours[at] for at in np.setdiff1d(Targets.of(task.train).labels, positions)]
    if extra or missing:
        faults = [f"only the teacher has {quote(extra)}"] * bool(extra)
        faults += [f"only the data has {quote(missing)}"] * bool(missing)
        raise InputError(
            f"The teacher's labels are not the data's: {', and '.join(faults)}. Labels are "
            "matched by name, so give a teacher that was trained on the same ones."
        )
    return positions


def _new_texts(source: Any, encoder: Encoder, splits: Splits) -> pa.Array:
    """Read the unlabelled texts, and leave out repeats, blanks and the texts of `splits`."""
    blocks, taken = [], [text_keys(Inputs(encoder, strings_of([""])))]
    for split, block in _read(source, encoder):
        if split in HELD_OUT:
            taken.append(text_keys(Inputs(encoder, block)))
        else:
            blocks.append(block)
    texts = joined_texts(blocks)
    keys = text_keys(Inputs(encoder, texts))
    taken += map(corpus_keys, splits.values())
    is_taken = np.isin(keys, np.concatenate(taken))
    # A built dataset cannot spell its unknown tokens, so its rows are also compared as ids.
    if built := [splits[e] for e in HELD_OUT if e in splits and splits[e].originals is None]:
        spelled = np.concatenate([keys[:0], *_keys_of_ids(texts, encoder)])
        is_taken |= np.isin(spelled, np.concatenate(list(map(corpus_keys, built))))
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    kept = firsts[~is_taken[firsts]]
    if not len(kept):
        raise InputError(
            f"{option('unlabelled')} has no text to learn from: none of its {len(texts):,} rows is "
            "new. Texts that the labelled data has are left out."
        )
    if len(kept) < len(texts):
        log.info(
            f"Left out {len(texts) - len(kept):,} of {len(texts):,} unlabelled texts: they are "
            "blank, repeated, or in the labelled data."
        )
    return texts.take(number_array(kept))


def _read(source: Any, encoder: Encoder) -> list[tuple[str, pa.Array]]:
    try:
        texts = open_texts(source, encoder, {}, by_split=True)
        return [(split, rows.columns["text"]) for split, rows in texts]
    except InputError as error:
        raise InputError(
            f"{error}\nOptions for reading apply to the labelled data alone. "
            f"{option('unlabelled')} must be in UTF-8 or in that data's encoding, and have one "
            "text a line or that data's text column."
        ) from error


def _keys_of_ids(texts: pa.Array, encoder: Encoder) -> Iterator[Array]:
    for inputs in Inputs(encoder, texts).blocks(_TEXTS_AT_ONCE):
        yield text_keys(Inputs(encoder, None, inputs.ids()))
