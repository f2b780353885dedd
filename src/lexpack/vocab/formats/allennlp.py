"""AllenNLP's vocabulary folders: a text file for each namespace, without its padding token."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from lexpack.errors import ConflictError, InputError, option, quote
from lexpack.storage.files import open_archive, replacing
from lexpack.storage.lines import decode, read_whole, split_lines
from lexpack.storage.paths import Location
from lexpack.vocab.formats.flat import join_lines, refuse_repeats, unwritable
from lexpack.vocab.formats.native import parse_object
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.namespaces import Namespaces, matches, namespaces_of, patterns_of

PADDING, UNKNOWN, _NEWLINE = "@@PADDING@@", "@@UNKNOWN@@", "@@NEWLINE@@"
_PATTERNS = "non_padded_namespaces.txt"
# Lists the namespaces that lexpack wrote, and their specials. AllenNLP skips hidden files.
_RECORD = ".lexpack.json"

type Files = Mapping[str, Callable[[], IO[bytes]]]


def read(path: Location, pad_token: str | None, unk_token: str | None) -> Namespaces:
    """Read a folder or an archive, or the `vocabulary` folder inside one."""
    if path.is_dir():
        path = path / "vocabulary" if (path / "vocabulary" / _PATTERNS).is_file() else path
        files = {each.name: partial(_open, each) for each in path.iterdir() if each.is_file()}
        return _read_files(files, path, pad_token, unk_token)
    with open_archive(path) as members:
        paths = {PurePosixPath(name): opener for name, opener in members.items()}
        folders = [each.parent for each in paths if each.name == _PATTERNS]
        folders = [each for each in folders if each.name == "vocabulary"] or folders
        if len(folders) > 1:
            raise InputError(f"{path} holds {len(folders)} vocabularies; unpack it and name one.")
        inside = {each.name: opener for each, opener in paths.items() if each.parent in folders}
        return _read_files(inside, path, pad_token, unk_token)


def _open(path: Location) -> IO[bytes]:
    return path.open("rb")


def _read_files(
    files: Files, path: Location, pad_token: str | None, unk_token: str | None
) -> Namespaces:
    def content(name: str) -> bytes:
        with files[name]() as file:
            return read_whole(file, path / name)

    if _PATTERNS not in files:
        raise InputError(
            f"{path} is not a lexpack dataset or model, and has no {_PATTERNS} as an AllenNLP "
            "vocabulary does. If it holds a vocabulary file, give that file's path."
        )
    patterns = [line.strip() for line in split_lines(decode(content(_PATTERNS), path / _PATTERNS))]
    record = parse_object(content(_RECORD), path / _RECORD) if _RECORD in files else {}
    lexicons = {}
    for name in sorted(files):
        if name == _PATTERNS or name.startswith("."):
            continue
        namespace, tokens = name.removesuffix(".txt"), parse_tokens(content(name), path / name)
        if matches(namespace, patterns):
            lexicons[namespace] = Lexicon(tokens)
            continue
        lexicon = padded(tokens, path / name, pad_token, unk_token)
        is_spelled = pad_token is not None or unk_token is not None
        lexicons[namespace] = lexicon if is_spelled else _respelled(lexicon, record.get(namespace))
    return namespaces_of(lexicons, list(filter(None, patterns)))


def parse_tokens(content: bytes, where: object) -> list[str]:
    tokens = split_lines(decode(content, where))
    if _NEWLINE.encode() in content:
        tokens = [token.replace(_NEWLINE, "\n") for token in tokens]
    refuse_repeats(tokens, where)
    return tokens


def padded(
    tokens: list[str], where: object, pad_token: str | None, unk_token: str | None
) -> Lexicon:
    """Number the lines of a padded namespace's file from 1."""
    pad_token = PADDING if pad_token is None else pad_token
    unk_token = UNKNOWN if unk_token is None else unk_token
    if unk_token not in tokens:
        raise InputError(
            f"{where} has no line {quote(unk_token)}. Name its unknown token with "
            f"{option('unk_token')} or, if it has none, list it in {_PATTERNS}."
        )
    if pad_token in tokens:
        raise InputError(
            f"{where}, line {tokens.index(pad_token) + 1}: {quote(pad_token)} is the padding "
            f"token, which has id 0 and no line. Choose another with {option('pad_token')}."
        )
    return Lexicon([pad_token, *tokens], pad_id=0, unk_id=tokens.index(unk_token) + 1)


def _respelled(lexicon: Lexicon, specials: object) -> Lexicon:
    match specials:
        case [str(pad_token), str(unk_token)] if {pad_token, unk_token} != {PADDING, UNKNOWN}:
            spelling = {lexicon.pad_id: pad_token, lexicon.unk_id: unk_token}
            tokens = [spelling.get(id_, token) for id_, token in enumerate(lexicon)]
            if len(set(tokens)) == len(tokens):
                return Lexicon(tokens, pad_id=lexicon.pad_id, unk_id=lexicon.unk_id)
    return lexicon


def write(vocab: Mapping[str, Lexicon], folder: Path) -> None:
    """Write a folder that AllenNLP loads with its default options, and with the same ids."""
    files = {_file_name(name, vocab): _dump(name, lexicon) for name, lexicon in vocab.items()}
    record = {name: lexicon.decode(lexicon.special_ids) for name, lexicon in vocab.items()}
    # A pattern that takes in a padded namespace would move its ids when it is loaded.
    with_specials = [name for name in vocab if record[name]]
    patterns = [p for p in patterns_of(vocab) if not any(matches(n, [p]) for n in with_specials)]
    patterns += [name for name in vocab if not record[name] and not matches(name, patterns)]
    files |= {_PATTERNS: join_lines(patterns), _RECORD: json.dumps(record).encode()}
    stale = _stale_files(folder, files)
    with ExitStack() as stack:  # No file is replaced until all are written.
        for name, content in files.items():
            file = stack.enter_context(replacing(folder / name))
            file.write(content)
            file.flush()
    for name in stale:
        (folder / name).unlink()


def _file_name(namespace: str, namespaces: Mapping[str, object]) -> str:
    name = f"{namespace}.txt"
    is_unique = [each.lower() for each in namespaces].count(namespace.lower()) == 1
    if not re.fullmatch(r"\w[\w.-]*", namespace) or ".txt" in namespace or name == _PATTERNS:
        raise InputError(f"The namespace {quote(namespace)} cannot name an AllenNLP file.")
    if not is_unique:
        raise InputError(f"The namespace {quote(namespace)} differs from another only by case.")
    return name


def _dump(namespace: str, lexicon: Lexicon) -> bytes:
    tokens = list(lexicon)
    if lexicon.pad_id is not None or lexicon.unk_id is not None:
        if lexicon.pad_id != 0 or not lexicon.unk_id:
            raise InputError(
                f"AllenNLP needs padding at id 0 and an unknown token, but {quote(namespace)} has "
                f"pad_id {lexicon.pad_id} and unk_id {lexicon.unk_id}, so its ids would move. "
                'Choose another format, or build with specials "first".'
            )
        for token in (PADDING, UNKNOWN):
            if lexicon.get(token, 0) not in (0, lexicon.unk_id):
                raise unwritable(token, "is an ordinary one here, and a special to AllenNLP")
        tokens[lexicon.unk_id] = UNKNOWN
        del tokens[0]
    lines = [token.replace("\n", _NEWLINE) for token in tokens]
    for token, line in zip(tokens, lines, strict=True):
        if line.replace(_NEWLINE, "\n") != token:
            raise unwritable(token, "would change when AllenNLP reads its line ends back")
    return join_lines(lines)


def _stale_files(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """Return the namespace files that an earlier save left. Anyone else's files stop the save."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise ConflictError(f"{folder} is a file; an AllenNLP vocabulary needs a folder.")
    present = sorted(each.name for each in folder.iterdir() if not each.name.startswith("."))
    record = folder / _RECORD
    written = parse_object(record.read_bytes(), record) if record.is_file() else {}
    stale = [name for name in present if name.endswith(".txt") and name[:-4] in written]
    replaced = files if _PATTERNS in present else ()
    if others := [name for name in present if name not in replaced and name not in stale]:
        raise ConflictError(
            f"{folder} holds {quote(others)}, which AllenNLP would load as namespaces. "
            "Give an empty folder."
        )
    return [name for name in stale if name not in files]
