"""Formats that hold one lexicon: a token a line, `vocab.pkl`, and gensim's text dictionary."""

import pickle
import pickletools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lexpack.errors import InputError, option, quote
from lexpack.runtime.buffers import (
    Array,
    list_parts,
    number_array,
    numbers,
    string_bytes,
    strings_of,
)
from lexpack.runtime.progress import log
from lexpack.storage.lines import decode, split_lines
from lexpack.vocab.lexicon import PAD, UNK, Lexicon

USUAL = {
    "pad_token": (PAD, "[PAD]", "@@PADDING@@", "<pad>"),
    "unk_token": (UNK, "[UNK]", "@@UNKNOWN@@", "<unk>"),
}
GENSIM_ENTRY = r"(?P<id>[0-9]{1,18})\t(?P<token>.*)\t(?P<documents>[0-9]{1,18})"
_GENSIM_HEADER = re.compile(r" *([0-9]{1,18}) *(?:\n|\Z)")

_PICKLE_LAYOUT = {"PROTO", "FRAME", "MARK", "STOP", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"}
_PICKLE_LAYOUT |= {"SETITEM", "SETITEMS"}
_PICKLE_VALUES = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "INT", "LONG", "LONG1"}
_PICKLE_VALUES |= {"BININT", "BININT1", "BININT2"}
_PICKLE_CODE = {"GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4"}


def special_ids(
    lexicon: Lexicon, where: object, pad_token: str | None = None, unk_token: str | None = None
) -> list[int | None]:
    """Find the padding and unknown tokens, which these formats tell only by their spelling."""
    ids = []
    for name, given in (("pad_token", pad_token), ("unk_token", unk_token)):
        if given is not None and given not in lexicon:
            raise InputError(f"{where} does not hold {quote(given)}; check {option(name)}.")
        spellings = USUAL[name] if given is None else (given,)
        ids.append(next((lexicon[each] for each in spellings if each in lexicon), None))
    return ids


def from_pairs(tokens: Sequence[Any], ids: Sequence[Any], where: object) -> Lexicon:
    """Order tokens by their ids, which must run from 0 without gaps or repeats."""
    if not set(map(type, tokens)) <= {str} or not set(map(type, ids)) <= {int}:
        raise InputError(f"{where} does not map each token to a whole number.")
    if max(map(abs, ids), default=0) >= 2**63:
        raise InputError(f"{where} has an id that is far too large.")
    order = _id_order(np.array(ids, np.int64), tokens.__getitem__, where)
    return _located(where, map(tokens.__getitem__, order.tolist()))


def _id_order(ids: Array, token_at: Callable[[int], str], where: object) -> Array:
    order = np.argsort(ids)
    if len(wrong := order[ids[order] != np.arange(len(ids))]):
        raise InputError(
            f"{where}: the id of {quote(token_at(wrong[0]))} is {ids[wrong[0]]}, but its "
            f"{len(ids):,} tokens need each id from 0 to {len(ids) - 1:,} once. "
            "Make the vocabulary again."
        )
    return order


def _located(where: object, tokens: Iterable[str], **statistics: Any) -> Lexicon:
    try:
        return Lexicon(tokens, **statistics)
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
    except OverflowError, ValueError:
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
    import pyarrow.compute as pc

    text = decode(content, where).replace("\r\n", "\n")
    header = _GENSIM_HEADER.match(text)
    lines, _ = list_parts(
        pc.split_pattern(strings_of([text[header.end() if header else 0 :]]), "\n")
    )
    written = np.flatnonzero(np.diff(string_bytes(lines).offsets))
    entries = pc.extract_regex(lines.take(number_array(written)), f"^{GENSIM_ENTRY}$")
    if entries.null_count:
        row = written[entries.is_valid().to_pylist().index(False)]
        raise InputError(
            f"{where}, line {row + 1 + bool(header)}: {quote(lines[row].as_py())} is not an id, a "
            "token and a document frequency with tabs between them."
        )
    ids, held = (numbers(entries.field(name).cast("int64")) for name in ("id", "documents"))
    tokens = entries.field("token")
    order = _id_order(ids, lambda row: tokens[row].as_py(), where)
    return _located(
        where,
        tokens.take(number_array(order)).to_pylist(),
        counts=held[order],
        document_counts=held[order],
        documents=int(header[1]) if header else 0,
    )


def gensim_words(lexicon: Lexicon) -> Lexicon:
    """Return what a dictionary must hold to go with a dataset's bags of words."""
    words, _ = lexicon.with_document_counts().words(lexicon.markers)
    if len(words) < len(lexicon):
        left_out = lexicon.decode([*lexicon.special_ids, *lexicon.markers])
        log.info("Leaving out %s, and numbering the rest as bags of words do.", quote(left_out))
    return words


def dump_gensim(lexicon: Lexicon) -> bytes:
    for token in lexicon:
        if "\t" in token or "\n" in token:
            raise unwritable(token, "has a tab or a line end, which gensim cannot read back")
    if lexicon.document_counts is None:
        log.warning(
            "Document frequencies were not counted, and are written as 0. Export the vocabulary "
            "of a dataset, or make it with --min-docs 1 (min_docs=1 in Python)."
        )
    elif absent := lexicon.decode((lexicon.document_counts == 0).nonzero()[0][:13]):
        log.warning(
            "No counted document has %s, and gensim's TfidfModel cannot divide by that 0. Make it "
            "from the corpus, and not with dictionary=.",
            quote(absent),
        )
    held = [0] * len(lexicon) if lexicon.document_counts is None else lexicon.document_counts
    entries = (f"{lexicon[token]}\t{token}\t{held[lexicon[token]]}" for token in sorted(lexicon))
    return join_lines([str(lexicon.documents), *entries])


def join_lines(tokens: Iterable[str]) -> bytes:
    """Return a file that `split_lines` reads as these tokens, or name one that it would not."""
    lines = list(tokens)
    for number, token in enumerate(lines):
        if "\n" in token or token.endswith("\r") or (number == 0 and token.startswith("\ufeff")):
            raise unwritable(token, "would not be read back from a line of its own")
    return "".join(f"{token}\n" for token in lines).encode()


def refuse_repeats(lines: list[str], where: object) -> None:
    """Name the first token that two lines hold: either id might be the one that a model knows."""
    if len(set(lines)) == len(lines):
        return
    seen: dict[str, int] = {}
    for number, token in enumerate(lines, 1):
        if seen.setdefault(token, number) != number:
            raise InputError(
                f"{where}, line {number}: {quote(token)} is also on line {seen[token]}. "
                "Rename one of the two, so that no id moves."
            )


def unwritable(token: str, cause: str) -> InputError:
    """Return the error for a token that a format cannot hold."""
    return InputError(f"The token {quote(token)} {cause}. The lexpack format holds any token.")
