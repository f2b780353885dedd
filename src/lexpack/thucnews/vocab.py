"""The scripts' vocabulary: counted from the training text, or kept in `vocab.pkl`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexpack.encoding.interned import Interned, count_types, intern_strings, translate
from lexpack.encoding.tokenizers import CALLABLE, Tokenizer
from lexpack.errors import InputError, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import (
    Array,
    Ragged,
    narrowest,
    number_array,
    offsets_from,
    string_bytes,
)
from lexpack.runtime.progress import log
from lexpack.storage.paths import local_path
from lexpack.thucnews.files import read_splits, read_texts
from lexpack.thucnews.rows import Extras, RowList, RowShape, no_extras, pad_size_of, split_rows
from lexpack.vocab.lexicon import PAD, UNK, Lexicon
from lexpack.vocab.rules import Rules, rules_for
from lexpack.vocab.selection import Counts, select
from lexpack.vocab.vocabulary import Vocabulary

# A kept vocabulary fits if it knows this share of the tokens that a fresh one would.
_LEAST_FIT = 0.9
# In a few rows nearly every word is new, which says nothing; then it must only know some.
_LEAST_FIT_OF_FEW = 0.05


def build_vocab(
    file_path: StrPath, tokenizer: Callable[[str], Iterable[str]], max_size: int, min_freq: int
) -> dict[str, int]:
    """Number a file's tokens by descending count, then `UNK` and `PAD`, which are extra."""
    pieces = Tokenizer(CALLABLE, function=tokenizer).tokenize(read_texts(file_path))
    lexicon, _ = select(Counts(pieces.types, count_types(pieces)), _rules(max_size, min_freq))
    return dict(lexicon)


def is_by_word(ues_word: bool | None, use_word: bool | None) -> bool:
    """Return the mode that either spelling asks for. With neither, it is characters."""
    if ues_word is not None and use_word is not None:
        raise InputError("ues_word and use_word are two spellings of one option; give only one.")
    name, given = ("ues_word", ues_word) if use_word is None else ("use_word", use_word)
    if isinstance(given, str):
        raise InputError(f"{name} is the string {quote(given)}; give True or False.")
    return bool(given)


def load_counted(
    config: Any,
    by_word: bool,
    max_size: int,
    check_vocab: bool,
    extras_for: Callable[[int], Extras] = lambda size: no_extras,
) -> tuple[dict[str, int], RowList, RowList, RowList]:
    """Do the work of `build_dataset`. `extras_for` is given the size of the vocabulary."""
    pad_size = pad_size_of(config)
    texts, labels = read_splits(config)
    pieces = _words(texts) if by_word else Tokenizer("char").tokenize(texts)
    training = pieces._replace(ids=pieces.ids[: pieces.offsets[len(labels[0])]])
    counts = Counts(pieces.types, count_types(training))
    lexicon, table = select(counts, _rules(max_size, 1))
    path = local_path(config.vocab_path)
    if not path.exists():
        Vocabulary({"tokens": lexicon}).save(path, "pickle")
    elif (kept := _read_kept(path)).strings != lexicon.strings:
        fresh_known = table != lexicon.unk_id
        lexicon, table = kept, kept.find(pieces.types)
        table[(table < 0) | (table == kept.pad_id)] = kept.unk_id
        if check_vocab:
            parts = {"the training file": counts.counts, "the three files": count_types(pieces)}
            unit = "words" if by_word else "characters"
            _judge(path, unit, parts, table != kept.unk_id, fresh_known)
    log.info("The vocabulary has %s tokens.", f"{len(lexicon):,}")
    ids = translate(Ragged(pieces.ids, pieces.offsets), table, narrowest(len(lexicon)))
    layout = RowShape(len(lexicon), lexicon.pad_id or 0, pad_size, extras_for(len(lexicon)))
    return dict(lexicon), *split_rows(ids, labels, layout)


def _rules(max_size: int | None, min_freq: int) -> Rules:
    options: Any = {"max_size": max_size, "min_count": max(min_freq, 1), "specials": "last"}
    return rules_for("tokens", options)


def _words(texts: pa.Array) -> Interned:
    """Split at every ASCII space, keeping empty tokens. An empty text has no tokens."""
    has_text = np.diff(string_bytes(texts).offsets) > 0
    pieces = intern_strings(
        pc.split_pattern(texts.take(number_array(np.flatnonzero(has_text))), " ")
    )
    return pieces._replace(offsets=pieces.offsets[offsets_from(has_text)])


def _read_kept(path: Path) -> Lexicon:
    kept = Vocabulary.load(path, format="pickle")["tokens"]
    if kept.pad_id is None or kept.unk_id is None:
        raise InputError(f"{path} lacks {UNK} or {PAD}. Delete it, and a new one is made.")
    return kept


def _judge(
    path: Path, unit: str, parts: dict[str, Array], known: Array, fresh_known: Array
) -> None:
    """Refuse a kept vocabulary that covers much less of any part than a fresh one would."""
    for part, counts in parts.items():
        covered, fresh = counts[known].sum(), counts[fresh_known].sum()
        total = max(counts.sum(), 1)
        finding = (
            f"it knows {covered / total:.1%} of the {unit} in {part}, where a fresh "
            f"vocabulary would know {fresh / total:.1%}"
        )
        # A fresh vocabulary has seen this very text, so a token's first occurrence does not count.
        if covered < max(_LEAST_FIT * (fresh - fresh_known.sum()), _LEAST_FIT_OF_FEW * fresh):
            raise InputError(
                f"{path} does not fit: {finding}. It was made from other data, or in the other of "
                "character and word mode. Delete it, and a new one is made; embedding matrices and "
                "checkpoints made with it must then be made again. To use it as it is, call "
                "build_dataset with check_vocab=False."
            )
    report = log.warning if covered < fresh else log.info
    report("Keeping %s, which was not counted from this training file: %s.", path, finding)
