"""Choosing the format of a vocabulary file, to read it or to write it."""

import re
from collections.abc import Mapping
from pathlib import Path

import lexpack
from lexpack.errors import ConflictError, InputError, check_choice, option, quote
from lexpack.runtime.progress import log
from lexpack.storage.files import is_archive, open_binary, plain_name, replacing
from lexpack.storage.lines import decode, read_whole, split_lines
from lexpack.storage.manifest import Stored, stored_kind
from lexpack.storage.paths import Location
from lexpack.vocab.formats import allennlp, flat, native
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.namespaces import namespaces_of, patterns_of
from lexpack.vocab.stored import StoredLexicons

type Lexicons = Mapping[str, Lexicon]

_FLAT = {
    "lines": (flat.parse_lines, flat.dump_lines),
    "pickle": (flat.parse_pickle, flat.dump_pickle),
    "gensim": (flat.parse_gensim, flat.dump_gensim),
}
FORMATS = ("lexpack", "allennlp", *_FLAT)
_ENDINGS = {".json": "lexpack", ".pkl": "pickle", ".pickle": "pickle", ".txt": "lines"}
_GENSIM_OPENING = re.compile(rf".*\n{flat.GENSIM_ENTRY}\r?(?:\n|\Z)".encode())
_TOKEN_AND_NUMBER = re.compile(r".+[\t ]-?[0-9][0-9.e-]*")


def read(
    path: Location, format: str | None, namespace: str, pad_token: str | None, unk_token: str | None
) -> Lexicons:
    """Do the work of `Vocabulary.load`."""
    if format is not None:
        check_choice("format", format, FORMATS)
    if path.is_dir() or is_archive(path):
        if (kind := stored_kind(path)) == "dataset":
            return lexpack.load(path).vocab  # It can count document frequencies from the rows.
        if kind:
            if vocab := StoredLexicons(Stored.open(path, kind)):
                return vocab
            raise InputError(f"{path} holds a lexpack {kind}, which has no vocabulary.")
        return allennlp.read(path, pad_token, unk_token)
    with open_binary(path) as file:
        content = read_whole(file, path)
    if not content:
        raise InputError(f"{path} is empty.")
    format = format or _recognised(path, content)
    if format == "allennlp":
        tokens = allennlp.parse_tokens(content, path)
        return {namespace: allennlp.padded(tokens, path, pad_token, unk_token)}
    if format == "lexpack":
        body = native.parse_object(content, path)
        if native.is_native(body):
            return native.lexicons_of(body, path)
        lexicon = flat.from_pairs(list(body), list(body.values()), path)
    else:
        lexicon = _FLAT[format][0](content, path)
    lexicon.pad_id, lexicon.unk_id = flat.special_ids(lexicon, path, pad_token, unk_token)
    return {namespace: lexicon}


def _by_name(path: Location) -> str | None:
    return _ENDINGS.get(Path(plain_name(path)).suffix.lower())


def _recognised(path: Location, content: bytes) -> str:
    if native.OPENING.match(content):
        return "lexpack"
    if content.startswith(b"\x80"):
        return "pickle"
    if (named := _by_name(path)) in ("lexpack", "pickle"):
        return str(named)
    if _GENSIM_OPENING.match(content):
        return "gensim"
    lines = split_lines(decode(content, path))
    body = [line for line in lines[1:] if line]  # The first line may be a header.
    if len(body) > 1 and all(map(_TOKEN_AND_NUMBER.fullmatch, body)):
        raise InputError(
            f"{path} has a number after each token, as in {quote(body[0])}. Keep only the tokens, "
            'in id order; if each whole line is a token, use --from lines (format="lines" in '
            "Python)."
        )
    if allennlp.UNKNOWN in lines and not any(map(lines.__contains__, flat.USUAL["pad_token"])):
        return "allennlp"
    return "lines"


def write(vocab: Lexicons, path: Path, format: str | None, namespace: str | None) -> Lexicons:
    """Do the work of `Vocabulary.save`, and return what was written."""
    format = (_by_name(path) or "lexpack") if format is None else format
    check_choice("format", format, FORMATS)
    if is_archive(path):
        raise InputError(f"{path} names an archive, which lexpack only reads. Give another name.")
    if namespace is None and format in _FLAT:
        namespace = next(iter(vocab)) if len(vocab) == 1 else "tokens"
        if namespace in vocab and len(vocab) > 1:
            others = quote([name for name in vocab if name != namespace])
            log.warning("The %s format holds one namespace: leaving out %s.", format, others)
    if namespace is not None:
        check_choice(option("namespace"), namespace, vocab)
        vocab = namespaces_of({namespace: vocab[namespace]}, patterns_of(vocab))
    if format == "allennlp":
        allennlp.write(vocab, path)
        return vocab
    if path.is_dir():
        raise ConflictError(f"{path} is a folder; the {format} format needs a file's name.")
    if format == "gensim":
        vocab = {name: flat.gensim_words(lexicon) for name, lexicon in vocab.items()}
    if format == "lexpack":
        content = native.dump(vocab)
    else:
        (lexicon,) = vocab.values()
        content = _FLAT[format][1](lexicon)
        _note_lost_specials(lexicon, path)
    with replacing(path) as file:
        file.write(content)
    return vocab


def _note_lost_specials(lexicon: Lexicon, path: Path) -> None:
    pad_found, unk_found = flat.special_ids(lexicon, path)
    for name, id_, id_found in (
        ("pad_token", lexicon.pad_id, pad_found),
        ("unk_token", lexicon.unk_id, unk_found),
    ):
        if id_ not in (None, id_found):
            (token,) = lexicon.decode([id_ or 0])
            log.warning("To load %s, give %s as %s.", path, option(name), quote(token))
