"""Fields as JSON, and an encoder's files inside a dataset or model."""

import json
from collections.abc import Mapping
from dataclasses import fields as attributes
from dataclasses import replace
from pathlib import Path
from typing import Any

from lexpack.encoding.characters import Characters
from lexpack.encoding.fields import Field, Label, MultiLabel, Tags, Text
from lexpack.encoding.jieba import UserDictionary
from lexpack.encoding.pretrained import Pretrained, from_json
from lexpack.encoding.tokenizers import CALLABLE, RULE_TOKENIZERS, Function, Tokenizer
from lexpack.errors import InputError, quote
from lexpack.storage.drafts import write_file
from lexpack.storage.manifest import FileEntry, Stored
from lexpack.vocab.vocabulary import Vocabulary

FIELD_TYPES: dict[str, type[Field]] = {
    "text": Text,
    "label": Label,
    "multi_label": MultiLabel,
    "tags": Tags,
}
FIELDS_FILE = "encoder.json"
# These are left out while they have these values, so that such a field stays one of format 1.
_UNUSED = {"pair": None, "by_word": False, "spans": False}
_PROBES = (
    "The U.S. team didn't win 3-2, did it? E-mail us_1@example.org (FREE!)",
    "南京市长江大桥今天通车，iPhone 15售价￥5,999。",
    "  Éé a|b;c/d\\e#f  g\th\ni ",
)


def field_json(field: Field) -> dict[str, Any]:
    """Return every setting of a field."""
    settings = {each.name: getattr(field, each.name) for each in attributes(field)}
    settings["type"] = next(name for name, kind in FIELD_TYPES.items() if isinstance(field, kind))
    if isinstance(field, Text):
        del settings["user_dict"]  # The tokenizer names it, and only if there is one.
        settings |= field.loaded.to_json()
    return {key: each for key, each in settings.items() if each is not _UNUSED.get(key, ...)}


def without_columns(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a field's settings, apart from where a source had its columns."""
    return {**settings, "column": None, **({"pair": True} if "pair" in settings else {})}


def write_fields(
    folder: Path, fields: Mapping[str, Field], vocab: Vocabulary, samples: Mapping[str, Any]
) -> list[FileEntry]:
    """Write fields and their tokenizers. `samples` are those that were read with them, if any."""
    entries, samples = {}, dict(samples)
    for name, field in fields.items():
        if not isinstance(field, Text):
            continue
        if isinstance(field.loaded, Pretrained):
            file = _definition_file(field.loaded.checksum)
            entries[file] = write_file(folder, file, field.loaded.definition.encode())
            continue
        if dictionary := field.loaded.user_dict:
            file = _dictionary_file(dictionary.checksum)
            entries[file] = write_file(folder, file, dictionary.content.encode())
        if field.loaded.name not in RULE_TOKENIZERS and name not in samples:
            # Made from the vocabulary and not from rows, so that a model carries no training text.
            common = vocab[field.namespace].strings[2:200].to_pylist()
            texts = (*_PROBES, " ".join(common), "".join(common))
            samples[name] = {text: _outcome(field.loaded, text) for text in texts}
    content = {
        "fields": {name: field_json(each) for name, each in fields.items()},
        "samples": samples,
    }
    return [
        write_file(folder, FIELDS_FILE, json.dumps(content, indent=1).encode()),
        *entries.values(),
    ]


def read_fields(
    stored: Stored, functions: Function | Mapping[str, Function] | None
) -> tuple[dict[str, Field], dict[str, Any]]:
    """Return the stored fields, and the samples that their tokenizers must reproduce."""
    with stored.interpreting(FIELDS_FILE):
        content = json.loads(stored.read(FIELDS_FILE).to_pybytes())
        fields = {name: _field(stored, **each) for name, each in content["fields"].items()}
        samples = {name: dict(each) for name, each in content["samples"].items()}
    needy = {
        name: (field, field.loaded)
        for name, field in fields.items()
        if isinstance(field, Text)
        and isinstance(field.loaded, Tokenizer)
        and field.loaded.name == CALLABLE
    }
    if functions is not None:
        given = functions if isinstance(functions, Mapping) else dict.fromkeys(needy, functions)
        if not given or not needy.keys() >= given.keys():
            raise InputError(f"{stored.root} keeps its own tokenizer; leave out tokenizer=.")
        for name, function in given.items():
            field, tokenizer = needy[name]
            fields[name] = replace(field, tokenizer=replace(tokenizer, function=function))
    return fields, samples


def check_samples(field: Text, samples: Mapping[str, Any]) -> None:
    """Refuse a function, or a version of jieba, that gives other tokens than the original did."""
    tokenizer = field.loaded
    if isinstance(tokenizer, Tokenizer) and tokenizer.name not in RULE_TOKENIZERS:
        tokenizer.call([])  # A missing function or extra has a message of its own.
        for text, expected in samples.items():
            if (found := _outcome(tokenizer, text)) != expected:
                raise InputError(
                    f"This {tokenizer.name} tokenizer is not the one that the ids were made with: "
                    f"it splits {quote(text)} into {quote(found)}, not {quote(expected)}. "
                    "Use the original, or build again."
                )


def _outcome(tokenizer: Tokenizer, text: str) -> list[str] | None:
    try:
        return tokenizer.call([text])[0]
    except Exception:  # A function written for one kind of text may reject these.
        return None


def _definition_file(checksum: str) -> str:
    return f"tokenizer-{checksum[:16]}.json"


def _dictionary_file(checksum: str) -> str:
    return f"jieba-{checksum[:16]}.txt"


def _field(stored: Stored, type: str, **settings: Any) -> Field:
    if type == "text":
        name, lowercase = settings["tokenizer"], bool(settings["lowercase"])
        if name == Pretrained.name:
            definition = stored.read(_definition_file(settings.pop("definition")))
            settings["tokenizer"] = from_json(definition.to_pybytes())
        elif name in (*RULE_TOKENIZERS, "jieba", CALLABLE):
            classes = Characters(**settings.pop("character_classes"))
            dictionary = None
            if "user_dict" in settings:
                content = stored.read(_dictionary_file(settings.pop("user_dict")))
                dictionary = UserDictionary(content.to_pybytes().decode())
            settings["tokenizer"] = Tokenizer(name, lowercase, None, classes, dictionary)
        else:
            raise ValueError(f"it names the tokenizer {quote(name)}")
    return FIELD_TYPES[type](**settings)
