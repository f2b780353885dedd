"""Opening a source for fields: those given, an encoder's, or those that its columns call for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lexpack.encoding.encoder import Encoder
from lexpack.encoding.fields import (
    Field,
    Label,
    MultiLabel,
    Tags,
    Target,
    Text,
    plan_columns,
    request_for,
)
from lexpack.errors import InputError, quote
from lexpack.options import ReadOptions, TokenizerOptions, among
from lexpack.sources.model import Source
from lexpack.sources.reading import Replay
from lexpack.sources.source import open_source

_TARGETS: dict[str, type[Target]] = {"label": Label, "labels": MultiLabel, "tags": Tags}


def open_fields(source: Any, options: Mapping[str, Any]) -> tuple[Source, dict[str, Field]]:
    """Open a source as `build`'s options say, and return it with the fields that it has."""
    encoder: Encoder | None = options.get("encoder")
    fields: Mapping[str, Field] | None = options.get("fields")
    reading, replay = among(ReadOptions, options), replay_of(encoder) if encoder else None
    if encoder and not _is_plain(encoder):
        fields = _with_columns(encoder, options)
    if fields is not None:
        requests = [request_for(name, field) for name, field in fields.items()]
        plan_columns(fields)  # Finds a mistake in the fields before any file is read.
        opened = open_source(source, requests, replay=replay, **reading)
        met = _fields_met(fields, opened, None)
        if not encoder and (missing := [name for name in fields if name not in met]):
            raise InputError(
                f"The source has no column for the field {quote(missing[0])}; name one."
            )
        return opened, met

    plain = dict(encoder.fields) if encoder else {"text": Text(**among(TokenizerOptions, options))}
    plan_columns(plain)
    if isinstance(plain.get("label"), MultiLabel):
        reading["multi_label"] = True
    can_tag = "tags" in plain if encoder else options.get("tokenizer", "word") == "word"
    opened = open_source(source, replay=replay, can_tag=can_tag, **reading)
    has_tags = any(request.kind == "tags" for request in opened.requests)
    if has_tags and not opened.has_tokens and not encoder and "tokenizer" not in options:
        plain["text"] = Text(tokenizer="word", **among(TokenizerOptions, options))
    return opened, _fields_met(plain, opened, options.get("label_case"))


def replay_of(encoder: Encoder) -> Replay:
    """Return how the source of an encoder's dataset was read."""
    columns = {name: field.column for name, field in encoder.fields.items()}
    namespaces = [each.namespace for each in encoder.columns if each.name == "labels"]
    # Where no reading was stored, class lists were always counted from 0.
    reading = {**among(ReadOptions, columns), **(encoder.reading or {"first_class": 0})}
    return Replay(reading, encoder.vocab[namespaces[0]].tokens if namespaces else ())


def _is_plain(encoder: Encoder) -> bool:
    """Tell whether `text`, `label` and `tags` can stand for an encoder's fields."""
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
    return fields


def _fields_met(wanted: Mapping[str, Field], source: Source, case: str | None) -> dict[str, Field]:
    """Return the fields that the source has. Its labels may have proved to be several, or tags."""
    fields: dict[str, Field] = {}
    for request in source.requests:
        field = wanted.get(request.name)
        if field is None or field.kind != request.kind:
            field = _TARGETS[request.kind](case=getattr(field, "case", None))
        if isinstance(field, Target) and case:
            field = replace(field, case=case)
        keys = list(request.columns)
        column = keys if keys[1:] else next(iter(keys), None)
        fields[request.name] = (
            field.in_column(column) if isinstance(field, Text) else replace(field, column=column)
        )
    return fields
