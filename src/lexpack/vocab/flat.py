"""Formats that hold one lexicon: a token a line, `vocab.pkl`, and gensim's text dictionary."""

import pickle
import pickletools
import re
from collections.abc import Sequence
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.runtime.progress import log
from lexpack.vocab.lexicon import PAD, UNK, Lexicon
from lexpack.vocab.lines import decode, join_lines, refuse_repeats, split_lines, unwritable

USUAL = {
    "pad_token": (PAD, "[PAD]", "@@PADDING@@", "<pad>"),
    "unk_token": (UNK, "[UNK]", "@@UNKNOWN@@", "<unk>"),
}
GENSIM_ENTRY = re.compile(r"([0-9]{1,18})\t(.*)\t([0-9]{1,18})")
_GENSIM_HEADER = re.compile(r"\s*[0-9]{1,18}\s*")

_PICKLE_LAYOUT = {"PROTO", "FRAME", "MARK", "STOP", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"}
_PICKLE_LAYOUT |= {"SETITEM", "SETITEMS"}
_PICKLE_VALUES = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "INT", "LONG", "LONG1"}
_PICKLE_VALUES |= {"BININT", "BININT1", "BININT2"}
_PICKLE_CODE = {"GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4"}


def with_specials(
    lexicon: Lexicon, where: object, pad_token: str | None = None, unk_token: str | None = None
) -> Lexicon:
    """Mark the padding and unknown tokens, which these formats tell only by their spelling."""
    ids = []
    for name, given in (("pad_token", pad_token), ("unk_token", unk_token)):
        if given is not None and given not in lexicon:
            raise InputError(f"{where} does not hold {quote(given)}; check {option(name)}.")
        spellings = USUAL[name] if given is None else (given,)
        ids.append(next((lexicon[each] for each in spellings if each in lexicon), None))
    return Lexicon(
        lexicon.strings,
        counts=lexicon.counts,
        pad_id=ids[0],
        unk_id=ids[1],
        document_counts=lexicon.document_counts,
        documents=lexicon.documents,
    )


def from_pairs(tokens: Sequence[Any], ids: Sequence[Any], where: object) -> Lexicon:
    """Order tokens by their ids, which must run from 0 without gaps or repeats."""
    ordered: list[Any] = [None] * len(tokens)
    for token, id_ in zip(tokens, ids, strict=True):
        if type(token) is not str or type(id_) is not int:
            raise InputError(f"{where} does not map each token to a whole number.")
        if not 0 <= id_ < len(tokens) or ordered[id_] is not None:
            shown = id_ if id_.bit_length() < 64 else "out of range"
            raise InputError(
                f"{where}: the id of {quote(token)} is {shown}, but its {len(tokens):,} tokens "
                f"need each id from 0 to {len(tokens) - 1:,} once. Make the vocabulary again."
            )
        ordered[id_] = token
    try:
        return Lexicon(ordered)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def parse_lines(content: bytes, where: object) -> Lexicon:
    lines = split_lines(decode(content, where))
    while lines and not lines[-1]:
        lines.pop()
    refuse_repeats(lines, where)
    return Lexicon(lines)


def dump_lines(lexicon: Lexicon) -> bytes:
    if lexicon.tokens[-1:] == [""]:
        raise unwritable("", "would be a blank last line, which readers drop")
    return join_lines(lexicon)


def parse_pickle(content: bytes, where: object) -> Lexicon:
    """Take the keys and values from a pickled dict's opcodes. No unpickler ever sees the file."""
    values, names = [], []
    try:
        for opcode, value, _ in pickletools.genops(content):
            if opcode.name in _PICKLE_VALUES:
                values.append(value)
            elif opcode.name not in _PICKLE_LAYOUT:
                names.append(opcode.name)
    except (OverflowError, ValueError):
        raise InputError(f"{where} is cut short, or is not a pickle.") from None
    if _PICKLE_CODE.intersection(names):
        raise InputError(
            f"{where} is refused: the pickle names a class or function, which could run code. "
            "Save a plain dict from token to id; from gensim, use Dictionary.save_as_text."
        )
    if names not in (["EMPTY_DICT"], ["DICT"]) or len(values) % 2:
        raise InputError(f"{where} is not a plain dict from token to id.")
    return from_pairs(values[::2], values[1::2], where)


def dump_pickle(lexicon: Lexicon) -> bytes:
    tokens = lexicon.strings.to_pylist()  # Plain `str`: a subclass would be pickled by name.
    return pickle.dumps(dict(zip(tokens, range(len(tokens)), strict=True)), protocol=4)


def parse_gensim(content: bytes, where: object) -> Lexicon:
    lines = split_lines(decode(content, where))
    has_header = bool(lines) and _GENSIM_HEADER.fullmatch(lines[0]) is not None
    ids, tokens, frequencies = [], [], []
    for number, line in enumerate(lines[has_header:], 1 + has_header):
        if entry := GENSIM_ENTRY.fullmatch(line):
            ids.append(int(entry[1]))
            tokens.append(entry[2])
            frequencies.append(int(entry[3]))
        elif line:
            raise InputError(
                f"{where}, line {number}: {quote(line)} is not an id, a token and a document "
                "frequency with tabs between them."
            )
    strings = from_pairs(tokens, ids, where).strings
    held = [frequency for _, frequency in sorted(zip(ids, frequencies, strict=True))]
    documents = int(lines[0].strip()) if has_header else 0
    return Lexicon(strings, counts=held, document_counts=held, documents=documents)


def dump_gensim(lexicon: Lexicon) -> bytes:
    for token in lexicon:
        if "\t" in token or "\n" in token:
            raise unwritable(token, "has a tab or a line end, which gensim cannot read back")
    if lexicon.document_counts is None:
        log.warning(
            "Document frequencies were not counted, and are written as 0. To count them, build "
            "with --min-docs 1 (min_docs=1 in Python)."
        )
    held = [0] * len(lexicon) if lexicon.document_counts is None else lexicon.document_counts
    entries = (f"{lexicon[token]}\t{token}\t{held[lexicon[token]]}" for token in sorted(lexicon))
    return join_lines([str(lexicon.documents), *entries])
