"""From what a user gives as data to corpora that a model can be trained or scored on."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.dataset import load
from lexpack.dataset.encoder import Encoder
from lexpack.dataset.hashes import row_hashes
from lexpack.errors import InputError, check_choice, option, quote
from lexpack.models.catalog import checked_options, model_type
from lexpack.models.model import Task, is_multi_label, lexicon_of
from lexpack.models.provenance import MOST_SEEN_UNWARNED, Provenance, Splits, division_of
from lexpack.options import ModelOptions, as_flags, declared
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.sources.labels import whole_number
from lexpack.storage.manifest import stored_kind
from lexpack.storage.paths import located


def built_splits(data: Any, options: Mapping[str, Any]) -> Splits | None:
    """Return the splits of data that is already encoded, or None for a raw source."""
    splits: Splits
    if isinstance(data, Corpus):
        splits = {data.name: data}
    elif isinstance(data, Mapping) and data and all(isinstance(e, Corpus) for e in data.values()):
        splits = data
    elif isinstance(data, str | os.PathLike) and stored_kind(located(data)):
        splits = load(data)
    else:
        return None
    if options:
        raise InputError(
            f"{option(next(iter(options)))} is not an option for a dataset that is already built. "
            "Leave it out, or give the raw source."
        )
    return splits


def is_scorable(corpus: Corpus) -> bool:
    return len(corpus) > 0 and any(column.name == "labels" for column in corpus.columns)


def training_splits(data: Any, model: str, options: Mapping[str, Any], seed: int) -> Splits:
    """Open a dataset, or build a raw source as the model likes it and as the options say."""
    own = checked_options(model, options)
    building = {
        key: value
        for key, value in options.items()
        if key not in declared(ModelOptions) and value is not None
    }
    if "pair" in building:
        _check_takes_pairs(model)
    splits = built_splits(data, building) or _built_to_suit(data, model, own, building, seed)
    if any(corpus.encoder.text.pair is not None for corpus in splits.values()):
        _check_takes_pairs(model)
    return splits


def _check_takes_pairs(model: str) -> None:
    if model != "bert":
        raise InputError(
            f"The {model} model reads one text, and cannot compare the two of a pair. Set "
            f"{option('model')} to bert, or join the columns by naming both in {option('text')}."
        )


def _built_to_suit(
    data: Any, model: str, own: ModelOptions, building: Mapping[str, Any], seed: int
) -> Splits:
    is_decided = not building.keys().isdisjoint({"encoder", "fields", "vocab"})
    suited = {} if is_decided else {"tags": False, **model_type(model).build_settings(own)}
    return _built(data, {**suited, **building, "seed": seed})


def _built(source: Any, options: Mapping[str, Any]) -> Splits:
    # The readers are slow to import, and predicting needs none of them.
    from lexpack.dataset.build import build_for_model

    return build_for_model(source, options)


def training_name(splits: Splits) -> str:
    """Return the name of the split to learn from: `train`, or the only one."""
    if len(splits) > 1 and "train" not in splits:
        raise InputError(
            f"There is no split called train, only {quote(list(splits))}. "
            "Rename the one to learn from."
        )
    return "train" if "train" in splits else next(iter(splits))


def task_of(splits: Splits, seed: int) -> Task:
    """Return the training job that the splits pose, or say why they pose none."""
    corpus = splits[training_name(splits)]
    has_tags = any(column.kind == "tags" for column in corpus.columns)
    if not is_scorable(corpus) and (has_tags or corpus.encoder.reading.get("format") == "conll"):
        raise InputError(
            "The data has a tag for each token, and a classifier learns a label for each whole "
            "text. To train a tagger of your own, use lexpack.build and Corpus.batches."
        )
    if not is_scorable(corpus):
        raise InputError(
            f"The {corpus.name} split has no labelled rows to learn from. "
            f"If the source has labels, name their column with {option('label')}."
        )
    if sum(column.kind == "tokens" for column in corpus.columns) > 1:
        raise InputError(
            "A classifier reads one text, and this dataset has several text fields. "
            f"Build it with the columns joined, by naming them all in {option('text')}."
        )
    names = lexicon_of("labels", corpus.encoder).tokens
    if len(names) < 2:
        raise InputError(
            f"A classifier needs two labels or more, and this data has only {quote(names)}. "
            f"Add rows with another label, or name the right column with {option('label')}."
        )
    for other in splits.values():
        if other.encoder is not corpus.encoder:
            check_same_ids(other, corpus.encoder)
            if is_scorable(other) and lexicon_of("labels", other.encoder).tokens != names:
                raise InputError("The splits number their labels differently. Build them together.")
    dev = splits.get("dev")
    if dev is corpus or (dev is not None and not is_scorable(dev)):
        dev = None
    return Task(corpus, dev, len(names), is_multi_label(corpus.encoder), seed)


def scoring_corpus(
    data: Any,
    split: str | None,
    options: Mapping[str, Any],
    encoder: Encoder,
    provenance: Provenance | None,
) -> Corpus:
    """Return the rows that `evaluate` scores.

    Rows of the training source are refused, unless they were held out or `train` was asked for.
    Other rows are scored, with a warning if many of them repeat training rows.
    """
    splits = built_splits(data, options) or _encoded_splits(data, options, encoder, provenance)
    name = _scored_name(splits, split)
    check_same_ids(splits[name], encoder)
    asked_for_train = split == "train" or (isinstance(data, Corpus) and name == "train")
    if provenance is None or asked_for_train:
        return splits[name]
    is_held_out = name != "train" and provenance.has_same_train(splits)
    # A corpus by itself does not show how it was divided from the others.
    if not (is_held_out or isinstance(data, Corpus)) and provenance.is_source_of(splits, name):
        remedy = (
            "Score the held-out rows with the options or the dataset that it was trained with: "
            f"{as_flags(provenance.division)}."
            if provenance.division
            else "For an honest score give other data, or train again with --test 0.1 (test=0.1)."
        )
        raise InputError(
            f"The model was trained on these rows, so their score would be too high. {remedy} "
            "To score the training rows all the same, give --split train (split='train' in Python)."
        )
    _warn_of_overlap(splits[name], provenance)
    return splits[name]


def _warn_of_overlap(corpus: Corpus, provenance: Provenance) -> None:
    if (share := provenance.share_seen(row_hashes(corpus))) > MOST_SEEN_UNWARNED:
        log.warning(
            "About %d%% of the scored rows have the text of a training row, so the score is higher "
            "than new texts will get.",
            round(share * 100),
        )


def _encoded_splits(
    source: Any, options: Mapping[str, Any], encoder: Encoder, provenance: Provenance | None
) -> Splits:
    """Encode a raw source. If it is the training source, the same rows are held out again."""
    asked = {key: options[key] for key in ("dev", "test", "seed") if options.get(key) is not None}
    if provenance is None and asked.keys() - {"seed"}:
        raise InputError(
            "This model does not record which rows it was trained on, so rows that are held out "
            "now may be among them. Its summary has its score on the held-out rows. Give other "
            "data, or train it again."
        )
    division = provenance.division if provenance else {}
    if division:  # The source may be read twice.
        from lexpack.sources.formats.memory import rereadable

        is_named = isinstance(source, Mapping)
        source = {k: rereadable(source[k]) for k in source} if is_named else rereadable(source)
    options = {"tags": False, **options, "encoder": encoder}
    splits = _built(source, {**options, "seed": division.get("seed"), **asked})
    options_agree = asked.items() <= division.items() and "train" in splits
    if provenance and options_agree and division_of(splits) != division:
        own_splits = splits.keys() - division_of(splits).keys()
        if own_splits.isdisjoint(division) and provenance.is_source_of(splits, "train"):
            log.info("The model was trained on this source, so the same rows are held out.")
            return _built(source, {**options, **division})
    return splits


def _scored_name(splits: Splits, name: str | None) -> str:
    """Return the name that was given, or else test, dev or the only one."""
    if name is None:
        usable = [each for each in splits if is_scorable(splits[each])] or list(splits)
        name = next((each for each in ("test", "dev") if each in usable), None)
        if name is None and len(usable) > 1:
            raise InputError(f"Choose one of {quote(usable)} with {option('split')}.")
        name = name or usable[0]
        if len(splits) > 1:
            log.info("Scoring the %s split.", name)
    check_choice("split", name, splits)
    if not is_scorable(splits[name]):
        raise InputError(f"The {name} split has no labelled rows to score against.")
    return name


def check_same_ids(corpus: Corpus, encoder: Encoder) -> None:
    """Refuse a corpus whose ids would stand for other tokens under `encoder`."""
    if corpus.encoder is not encoder and corpus.encoder.identity != encoder.identity:
        raise InputError(
            f"The {corpus.name} split was built with another vocabulary or tokenizer than the "
            f"model's, so its ids stand for other tokens: it has {_described(corpus.encoder)}, and "
            f"the model {_described(encoder)}. Give the raw text that it was built from, or train "
            "on this dataset."
        )


def _described(encoder: Encoder) -> str:
    tokenizer, size = encoder.text.loaded, len(lexicon_of("input_ids", encoder))
    case = "in lower case" if tokenizer.lowercase else "with case kept"
    form = " by word" * encoder.text.by_word + " in pairs" * (encoder.text.pair is not None)
    return f"{size:,} {tokenizer.name} tokens {case}{form}"


def label_positions(names: Sequence[str], encoder: Encoder) -> Array:
    """Return the position of each name among an encoder's labels, or -1 if it has no such label."""
    known = lexicon_of("labels", encoder).tokens
    is_merged = any(getattr(field, "case", None) == "merge" for field in encoder.fields.values())

    def key(label: str) -> str:
        # A build writes `1.0` as `1` only where all of its labels are whole numbers.
        return whole_number(label) or (label.casefold() if is_merged else label)

    positions = {each: at for spell in (key, str) for at, each in enumerate(map(spell, known))}
    return np.array([positions.get(name, positions.get(key(name), -1)) for name in names], np.int64)


def match_labels(corpus: Corpus, used: Array, encoder: Encoder) -> tuple[list[str], Array]:
    """Match a corpus's labels to a model's by name.

    Returns the model's labels followed by the `used` ones that it lacks, and the position there of
    each of the corpus's.
    """
    names, known = (lexicon_of("labels", each).tokens for each in (corpus.encoder, encoder))
    labels, matches = list(known), label_positions(names, encoder)
    present = np.flatnonzero(np.bincount(used))
    for label in present[matches[present] < 0].tolist():
        matches[label] = len(labels)
        labels.append(names[label])
    if strangers := labels[len(known) :]:
        if len(strangers) == len(present):
            raise InputError(
                f"The data's labels, {quote(strangers)}, are not the model's, {quote(known)}. "
                f"Name the right column with {option('label')}. If the labels are positions in a "
                "class list, put it beside the file as class.txt."
            )
        log.warning("The model lacks the labels %s, so they count as errors.", quote(strangers))
    return labels, matches
