"""What a build is asked to do: its options checked, its source opened, and its fields chosen."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

import lexpack
from lexpack.dataset.encoder import Encoder
from lexpack.encoding.fields import (
    Field,
    Label,
    MultiLabel,
    Tags,
    Target,
    Text,
    as_list,
    pair_name,
    plan_columns,
    requests_for,
    with_words,
)
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.stored import field_json
from lexpack.encoding.tokenizers import CALLABLE
from lexpack.errors import InputError, check_choice, check_keys, option, quote
from lexpack.options import (
    ROW_CHOICES,
    BuildOptions,
    ReadOptions,
    TokenizerOptions,
    VocabOptions,
    among,
    declared,
    refuse_beside,
)
from lexpack.schema import Column
from lexpack.sources.reading import Replay
from lexpack.sources.source import Request, Source
from lexpack.sources.splits import open_source
from lexpack.storage.manifest import FILE_NAME, json_checksum
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.rules import Rules, check_options, rules_for
from lexpack.vocab.vocabulary import Vocabulary

# The keywords that `fields` is the general form of.
_SHORTHAND = (
    *declared(TokenizerOptions),
    "text",
    "pair",
    "label",
    "tags",
    "multi_label",
    "label_case",
)

_TARGETS: dict[str, type[Target]] = {"label": Label, "labels": MultiLabel, "tags": Tags}


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a build's result, apart from the content of its source.

    Attributes:
        columns: each field's columns, not yet sized.
        rules: how each namespace is chosen.
        counted: the splits whose tokens are counted.
        given: lexicons to use as they are or, with `extend`, to add to. Its `unpadded`
            patterns are those of the result.
        reading_options: the parts of the reading that were given.
        earlier_labels: for a namespace of labels, those whose ids it keeps if it has any of them.
    """

    source: Source
    fields: Mapping[str, Field]
    columns: Mapping[str, tuple[Column, ...]]
    rules: Mapping[str, Rules]
    counted: tuple[str, ...]
    given: Vocabulary
    extend: bool
    reading_options: Mapping[str, Any]
    earlier_labels: Mapping[str, Sequence[str]]

    @property
    def is_repeatable(self) -> bool:
        """Whether equal settings and fingerprints prove an equal result."""
        texts = (field for field in self.fields.values() if isinstance(field, Text))
        return self.source.files is not None and all(t.loaded.name != CALLABLE for t in texts)

    def settings(self) -> dict[str, Any]:
        """Return JSON that differs between any two recipes that could give different results."""
        fields = {name: field_json(field) for name, field in self.fields.items()}
        for each in fields.values():
            each.pop("character_classes", None)  # The dataset keeps its own, so ids cannot drift.
        given = {
            namespace: json_checksum([lexicon.tokens, lexicon.pad_id, lexicon.unk_id])
            for namespace, lexicon in self.given.items()
        }
        given |= {name: json_checksum(labels) for name, labels in self.earlier_labels.items()}
        settings = {
            "fields": fields,
            "namespaces": {namespace: rules.to_json() for namespace, rules in self.rules.items()},
            "count_splits": self.counted,
            "vocab": given or None,
            "extend": self.extend,
            **{
                key: self.source.reading[key] for key in ROW_CHOICES if self.source.reading.get(key)
            },
        }
        return cast(dict[str, Any], json.loads(json.dumps(settings, default=np.generic.item)))


def make_recipe(source: Any, options: Mapping[str, Any]) -> Recipe:
    """Check the keywords of `build`, and open the source."""
    check_keys(options, declared(BuildOptions), "option")
    options = among(BuildOptions, options)
    fields, encoder, vocab = map(options.get, ("fields", "encoder", "vocab"))
    extend = bool(options.get("extend"))
    if encoder is not None:
        refuse_beside(
            "encoder", _unusual(options), (*declared(TokenizerOptions), "fields", "vocab")
        )
        encoder.check()
        namespaces = (c.namespace for c in encoder.columns if c.kind in ("tokens", "characters"))
        vocab = Vocabulary({namespace: encoder.vocab[namespace] for namespace in namespaces})
    elif fields is not None:
        if not isinstance(fields, Mapping):
            raise InputError("fields must be a dict from names to fields, as {'text': Text()}.")
        refuse_beside("fields", _unusual(options), _SHORTHAND)
    opened, met = open_fields(source, options)
    if wrong := [name for name in opened.splits if not FILE_NAME.fullmatch(name)]:
        raise InputError(f"{quote(wrong[0])} cannot name a split; start it with a letter.")
    columns = plan_columns(met)
    given = vocab if isinstance(vocab, Vocabulary) else _load(vocab, extend)
    recipe = Recipe(
        opened,
        met,
        columns,
        _rules(met, columns, among(VocabOptions, options), given, extend),
        _counted(options.get("count_splits", "train"), opened, needed=vocab is None or extend),
        Vocabulary(given, unpadded=options.get("unpadded")),
        extend,
        among(ReadOptions, options),
        _labels_of(encoder) if encoder else {},
    )
    _check_given(recipe, is_required=vocab is not None and not extend)
    return recipe


def _labels_of(encoder: Encoder) -> dict[str, list[str]]:
    namespaces = (c.namespace for c in encoder.columns if c.kind in ("label", "labels", "tags"))
    return {namespace: encoder.vocab[namespace].tokens for namespace in namespaces}


def _unusual(options: Mapping[str, Any]) -> list[str]:
    """Return the names of the options that do not just repeat a default."""
    defaults = {"tokenizer": "basic", "multi_label": False}
    return [name for name, value in options.items() if value != defaults.get(name)]


def _load(path: str | os.PathLike[str] | None, extend: bool) -> Vocabulary:
    if path is None and extend:
        raise InputError(f"{option('extend')} needs {option('vocab')}, the vocabulary to add to.")
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"vocab is {quote(path)}; give a Vocabulary or the path of one.")
    return Vocabulary() if path is None else Vocabulary.load(path)


def _counted(names: str | Collection[str], source: Source, needed: bool) -> tuple[str, ...]:
    names = as_list(names)
    if needed:
        for name in names or (None,):
            check_choice(f"A split in {option('count_splits')}", name, source.splits)
    return tuple(name for name in source.splits if name in names)


def _rules(
    fields: Mapping[str, Field],
    columns: Mapping[str, tuple[Column, ...]],
    options: dict[str, Any],
    given: Vocabulary,
    extend: bool,
) -> dict[str, Rules]:
    owners = {column.namespace: fields[name] for name in columns for column in columns[name]}
    check_options(options, owners)
    if options.get("pretrained_words") is not None:
        options["pretrained_words"] = _words(options["pretrained_words"])
    if extend:
        options.setdefault("unpadded", given.unpadded)
    chosen, rules = cast(VocabOptions, options), {}
    for namespace, field in owners.items():
        if isinstance(field, Target):
            rules[namespace] = rules_for(namespace, chosen, padded=False)
            continue
        rules[namespace] = rules_for(namespace, chosen)
        if isinstance(field.loaded, Pretrained):
            _refuse_rules(rules[namespace], "an hf: tokenizer brings its own vocabulary")
        elif namespace in given and extend:
            rules[namespace] = replace(rules[namespace], keeps_document_counts=True)
        elif namespace in given:
            rules[namespace] = _without_satisfied_rules(rules[namespace], given[namespace])
            _refuse_rules(
                rules[namespace], f"vocab is used as it is, unless you give {option('extend')}"
            )
    return rules


def _without_satisfied_rules(rules: Rules, given: Lexicon) -> Rules:
    """Drop a size limit and a place for the specials that the given lexicon already keeps to."""
    size = len(given) - 2
    if rules.max_size is not None and size <= rules.max_size:
        rules = replace(rules, max_size=Rules.max_size)
    if (given.unk_id, given.pad_id) == (size, size + 1):
        rules = replace(rules, specials=Rules.specials)
    return rules


def _refuse_rules(rules: Rules, reason: str) -> None:
    for name, value in vars(rules).items():
        if name != "padded" and value != getattr(Rules, name):
            raise InputError(f"{option(name)} would do nothing: {reason}. Leave it out.")


def _words(pretrained: Any) -> Any:
    """Read the words of any vector file that `pretrained_words` names."""
    if isinstance(pretrained, Mapping):
        return {namespace: _words(each) for namespace, each in pretrained.items()}
    if not isinstance(pretrained, str | os.PathLike):
        return pretrained
    return lexpack.vector_words(pretrained)


def _check_given(recipe: Recipe, is_required: bool) -> None:
    for name, field in recipe.fields.items():
        for column in recipe.columns[name] if isinstance(field, Text) else ():
            given = recipe.given.get(column.namespace)
            assert isinstance(field, Text)
            if isinstance(field.loaded, Pretrained):
                if given is not None and not given.strings.equals(field.loaded.lexicon.strings):
                    raise InputError("An hf: tokenizer brings its own vocabulary; leave out vocab.")
            elif given is None and is_required:
                raise InputError(
                    f"The vocabulary has no namespace {quote(column.namespace)}, only "
                    f"{quote(list(recipe.given))}. Name one of those in the field, or count the "
                    f"missing one from the data with {option('extend')}."
                )


def open_fields(source: Any, options: Mapping[str, Any]) -> tuple[Source, dict[str, Field]]:
    """Open a source as `build`'s options say, and return it with the fields that it has."""
    encoder: Encoder | None = options.get("encoder")
    fields: Mapping[str, Field] | None = options.get("fields")
    reading, replay = among(ReadOptions, options), replay_of(encoder) if encoder else None
    if encoder and not _is_plain(encoder):
        fields = _with_columns(encoder, options)
    if fields is not None:
        requests = [each for name, field in fields.items() for each in requests_for(name, field)]
        plan_columns(fields)  # Finds a mistake in the fields before any file is read.
        opened = open_source(source, requests, replay=replay, **reading)
        met = _fields_met(fields, opened, None)
        if not encoder and (missing := [name for name in fields if name not in met]):
            raise InputError(
                f"The source has no column for the field {quote(missing[0])}; name one."
            )
        return opened, met

    plain = dict(encoder.fields) if encoder else {"text": Text(**among(TokenizerOptions, options))}
    if "pair" in reading:
        _check_pair(plain["text"], encoder)
    plan_columns(plain)
    if isinstance(plain.get("label"), MultiLabel):
        reading["multi_label"] = True
    is_pretrained = isinstance(cast(Text, plain["text"]).loaded, Pretrained)
    keeps_words = options.get("tokenizer", "word") == "word" or is_pretrained
    can_tag = "tags" in plain if encoder else keeps_words and "pair" not in reading
    opened = open_source(source, replay=replay, can_tag=can_tag, **reading)
    has_tags = any(request.kind == "tags" for request in opened.requests)
    if has_tags and not opened.has_tokens and not encoder and "tokenizer" not in options:
        plain["text"] = Text(tokenizer="word", **among(TokenizerOptions, options))
    return opened, _fields_met(plain, opened, options.get("label_case"))


def _check_pair(text: Field, encoder: Encoder | None) -> None:
    assert isinstance(text, Text)
    if encoder and text.pair is None:
        raise InputError(f"This was built from single texts, so leave out {option('pair')}.")
    plan_columns({"text": text.changed(pair=())})


def replay_of(encoder: Encoder) -> Replay:
    """Return how the source of an encoder's dataset was read."""
    columns = {name: field.column for name, field in encoder.fields.items()}
    namespaces = [each.namespace for each in encoder.columns if each.name == "labels"]
    # Where no reading was stored, class lists were always counted from 0.
    reading = {**among(ReadOptions, columns), **(encoder.reading or {"first_class": 0})}
    if encoder.text.pair is not None:
        reading = {"pair": encoder.text.pair, **reading}
    return Replay(reading, encoder.vocab[namespaces[0]].tokens if namespaces else ())


def _is_plain(encoder: Encoder) -> bool:
    """Tell whether an encoder was built without `fields`, or with only the usual ones."""
    return "text" in encoder.reading or list(encoder.fields) in (["text"], ["text", "label"])


def _with_columns(encoder: Encoder, options: Mapping[str, Any]) -> dict[str, Field]:
    """Return an encoder's fields, where `text`, `label` and `tags` apply to the first of each."""
    fields = dict(encoder.fields)
    for key, kind in (("text", Text), ("label", Label | MultiLabel), ("tags", Tags)):
        found = [name for name, field in fields.items() if isinstance(field, kind)]
        if options.get(key) is False:
            fields = {name: field for name, field in fields.items() if name not in found}
        elif key in options and found:
            fields[found[0]] = replace(fields[found[0]], column=options[key])
        if key == "text" and "pair" in options:
            _check_pair(fields[found[0]], encoder)
            fields[found[0]] = replace(fields[found[0]], pair=options["pair"])
    return fields


def _fields_met(wanted: Mapping[str, Field], source: Source, case: str | None) -> dict[str, Field]:
    """Return the fields that the source has. Its labels may have proved to be several, or tags."""
    fields: dict[str, Field] = {}
    columns = {each.name: _column_of(each) for each in source.requests}
    for request in (each for each in source.requests if not each.is_second):
        name, field = request.name, wanted.get(request.name)
        if field is None or request.kind not in (field.kind, "spans"):
            field = _TARGETS[request.kind](case=getattr(field, "case", None))
        if isinstance(field, Text):
            fields[name] = field.changed(column=columns[name], pair=columns.get(pair_name(name)))
        else:
            fields[name] = replace(field, column=columns[name], case=case or field.case)
    return with_words(fields)


def _column_of(request: Request) -> Any:
    """Return a request's columns as a field has them. For `pair`, None would mean no pair."""
    keys = list(request.columns)
    return keys[0] if len(keys) == 1 else keys if keys or request.is_second else None
