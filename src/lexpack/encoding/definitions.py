"""Making the one `tokenizer.json` that does what `AutoTokenizer` does with a model's files.

`AutoTokenizer` picks a class by `tokenizer_class` or `model_type`. The class then overrides parts
of `tokenizer.json` from the settings, and adds the tokens that the other files list.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lexpack.encoding.subwords.steps import model_ids
from lexpack.errors import InputError

type Json = dict[str, Any]

_CONFIG, _SETTINGS = "config.json", "tokenizer_config.json"
_SPECIALS, _ADDED = "special_tokens_map.json", "added_tokens.json"
SETTINGS_FILES = (_SETTINGS, _CONFIG, _SPECIALS, _ADDED)

# Class names and model types, in lower case and without `Tokenizer`, `Fast`, `-` or `_`.
_FAMILIES = {
    "bert": "bert convbert distilbert electra ernie layoutlm megatronbert mobilebert nezha "
    "nomicbert squeezebert chineseclip dprcontextencoder dprquestionencoder",
    "mpnet": "mpnet",
    "bytes": "roberta bart longformer gpt2",
    "sentencepiece": "xlmroberta t5 mt5",
    "python": "bartpho bertgeneration bertjapanese bertweet biogpt blenderbotsmall byt5 canine cpm "
    "cpmant ctrl esm flaubert fsmt gptneoxjapanese gptsw3 m2m100 marian myt5 perceiver phobert "
    "plbart prophetnet rocbert roformer siglip tapas xlm",
}
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_BERT_TOKENS = {f"{role}_token": f"[{role.upper()}]" for role in _ROLES[2:]}
_MPNET_TOKENS = {"unk_token": "[UNK]", "sep_token": "</s>", "pad_token": "<pad>"}
_DEFAULT_TOKENS = {
    "bert": _BERT_TOKENS,
    "mpnet": {**_MPNET_TOKENS, "cls_token": "<s>", "mask_token": "<mask>"},
}
_NORMALIZER_KEYS = {
    "tokenize_chinese_chars": "handle_chinese_chars",
    "strip_accents": "strip_accents",
    "do_lower_case": "lowercase",
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized")


def has_capitals(tokens: list[str]) -> bool:
    """Tell whether a vocabulary has Latin capitals outside bracketed tokens such as `[CLS]`."""
    return any(re.search("[A-Z]", token) and token[0] not in "[<" for token in tokens)


def definition_of(
    name: str, definition: Json | None, tokens: list[str] | None, files: Mapping[str, Json]
) -> bytes:
    """Apply the `SETTINGS_FILES` to a `tokenizer.json`, or else to the lines of a `vocab.txt`."""
    try:
        return json.dumps(_applied(name, definition, tokens, files)).encode()
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The tokenizer files of {name} are malformed: {error!r}") from error


def _applied(
    name: str, definition: Json | None, tokens: list[str] | None, files: Mapping[str, Json]
) -> Json:
    settings = dict(files.get(_SETTINGS, {}))
    if "added_tokens_decoder" not in settings:
        settings |= files.get(_SPECIALS, {})
    family = _family(name, settings, files.get(_CONFIG, {}), has_definition=definition is not None)
    settings = {**_DEFAULT_TOKENS.get(family, {}), **settings}
    takes_settings = definition is None or not family
    if definition is None:
        if tokens is None:
            raise InputError(f"{name} has neither a tokenizer.json nor a vocab.txt.")
        definition = _wordpiece(name, tokens, {**_BERT_TOKENS, **settings})
    is_rebuilt = family in _DEFAULT_TOKENS and "max_input_chars_per_word" in definition["model"]
    if is_rebuilt:
        _rebuild_bert(definition, settings)
    elif takes_settings and (definition.get("normalizer") or {}).get("type") == "BertNormalizer":
        definition["normalizer"] |= _normalizer_settings(settings)
    elif family == "bytes" and definition["pre_tokenizer"]["type"] == "ByteLevel":
        definition["pre_tokenizer"]["add_prefix_space"] = bool(settings.get("add_prefix_space"))
    elif family == "sentencepiece":
        _rebuild_sentencepiece(definition)
    ids = _add_tokens(definition, settings, files.get(_ADDED, {}))
    if is_rebuilt:
        ends = {role: _content(settings[f"{role}_token"]) for role in ("cls", "sep")}
        present = json.dumps(definition.get("post_processor"))
        if not all(json.dumps(token) in present for token in ends.values()):
            definition["post_processor"] = _bert_processor(ends, ids)
    if settings.get("pad_token"):
        definition["padding"] = {"pad_token": _content(settings["pad_token"])}
    return definition


def _family(name: str, settings: Json, config: Json, *, has_definition: bool) -> str:
    """Return how the tokenizer's class treats its files. It is empty if nothing names a class."""
    own_class = settings.get("tokenizer_class") or config.get("tokenizer_class")
    named = own_class or config.get("model_type") or ""
    key = re.sub(r"tokenizer|fast$|[-_]", "", named.lower())
    family = next(
        (each for each, keys in _FAMILIES.items() if key in keys.split()), key and "other"
    )
    needs_code = family == "python" or (family == "other" and own_class and not has_definition)
    if needs_code or settings.get("split_special_tokens"):
        raise InputError(
            f"The tokenizer of {name} ({named}) has steps that no tokenizer.json describes, so "
            "lexpack cannot give its ids. Choose another model, or tokenize the texts first."
        )
    return family


def _content(token: str | Json) -> str:
    return token if isinstance(token, str) else str(token["content"])


def _normalizer_settings(settings: Json) -> Json:
    return {
        ours: settings[theirs] for theirs, ours in _NORMALIZER_KEYS.items() if theirs in settings
    }


def _bert_normalizer(lowercase: bool) -> Json:
    switches = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    return {"type": "BertNormalizer", **switches, "lowercase": lowercase}


def _bert_processor(ends: Mapping[str, str], ids: Mapping[str, int]) -> Json:
    return {"type": "BertProcessing", **{role: [each, ids[each]] for role, each in ends.items()}}


def _wordpiece(name: str, tokens: list[str], settings: Json) -> Json:
    """Return BERT's usual pipeline around a list of tokens."""
    ids = {token: index for index, token in enumerate(tokens)}
    named = {role: _content(settings[f"{role}_token"] or "") for role in _ROLES[2:]}
    if missing := [named[role] for role in ("unk", "cls", "sep") if named[role] not in ids]:
        raise InputError(f"{name} is not a BERT vocabulary: it has no line {missing[0]}.")
    specials = (named[role] for role in ("pad", "unk", "cls", "sep", "mask"))
    return {
        "version": "1.0",
        "added_tokens": [{"id": ids[each], **_added(each)} for each in specials if each in ids],
        "normalizer": _bert_normalizer(not has_capitals(tokens)),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": _bert_processor({role: named[role] for role in ("cls", "sep")}, ids),
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": named["unk"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }


def _rebuild_bert(definition: Json, settings: Json) -> None:
    """BERT's class keeps only the vocabulary, and lower-cases unless its settings say not to."""
    definition["normalizer"] = _bert_normalizer(True) | _normalizer_settings(settings)
    definition["pre_tokenizer"] = {"type": "BertPreTokenizer"}
    definition["model"] |= {
        "unk_token": _content(settings["unk_token"]),
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }


def _rebuild_sentencepiece(definition: Json) -> None:
    """These classes split at whitespace first, so spaces at a text's end give no token."""
    if (step := definition["pre_tokenizer"])["type"] == "Metaspace":
        steps = [{"type": "WhitespaceSplit"}, step]
        definition["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}


def _added(token: str | Json, *, is_special: bool = True) -> Json:
    """Return an entry of `added_tokens`, without its id."""
    entry = {"content": _content(token), "special": is_special, **dict.fromkeys(_FLAGS, False)}
    given = {} if isinstance(token, str) else token
    entry["normalized"] = not given.get("special", is_special)
    return entry | {key: given[key] for key in entry if key in given}


def _special_tokens(settings: Json) -> Iterator[str | Json]:
    yield from filter(None, (settings.get(f"{role}_token") for role in _ROLES))
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or ()
    yield from extra.values() if isinstance(extra, dict) else extra


def _add_tokens(definition: Json, settings: Json, numbered: Mapping[str, int]) -> dict[str, int]:
    """Add the tokens that the other files list, and return the id of every token."""
    entries = {each["content"]: each for each in definition.get("added_tokens", ())}
    specials = {_content(each): each for each in _special_tokens(settings)}
    if decoder := settings.get("added_tokens_decoder"):
        listed = [_added(decoder[key], is_special=False) for key in sorted(decoder, key=int)]
    else:
        new = sorted(numbered.keys() - entries.keys(), key=numbered.__getitem__)
        listed = [_added(each, is_special=each in specials) for each in new]
    known = {*entries, *(each["content"] for each in listed)}
    listed += [_added(token) for content, token in specials.items() if content not in known]
    ids = model_ids(definition) | {content: each["id"] for content, each in entries.items()}
    next_id = max(ids.values()) + 1
    for entry in listed:
        if (content := entry["content"]) not in ids:
            ids[content], next_id = next_id, next_id + 1
        entries[content] = {**entries.get(content, {}), "id": ids[content], **entry}
    if listed:
        definition["added_tokens"] = list(entries.values())
    return ids
