"""Opening whatever the user gave as a source: the one place where its reading is resolved."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from lexpack.errors import InputError, option, quote
from lexpack.files.lines import codec_name
from lexpack.options import ReadOptions, checked, column_keys
from lexpack.sources.assembling import assemble
from lexpack.sources.chunks import TextFile, read_head
from lexpack.sources.files import ClassFolders, read_classes
from lexpack.sources.formats.memory import rereadable
from lexpack.sources.model import Request, Source, in_split_order
from lexpack.sources.parts import find_parts, paths_of
from lexpack.sources.reading import COLUMN_OPTIONS, Replay
from lexpack.sources.resolving import Resolver
from lexpack.sources.snapshot import Snapshot
from lexpack.sources.splitting import check_shares, set_aside


def open_source(
    source: Any,
    requests: Sequence[Request] | None = None,
    *,
    replay: Replay | None = None,
    can_tag: bool = True,
    **options: Unpack[ReadOptions],
) -> Source:
    """Resolve how a source is read. Only where first rows leave a doubt is more of a file read.

    Args:
        source: a file, folder or glob, or a list of paths; a table; an iterable of texts, token
            lists, tuples or dicts; or a mapping from split names to those.
        requests: the columns wanted. None asks for those of `text`, `label` and `tags`.
        replay: how a model's training data was read, which holds wherever this source fits it.
        can_tag: texts will be cut at their spaces, so a file of tags beside them can be read.
        **options: see `ReadOptions`.
    """
    given = _checked(options)
    shares: dict[str, float] = {name: given[name] for name in ("dev", "test") if name in given}
    check_shares(shares)
    parts, finder = find_parts(source, given.get("format"))
    if shares and "train" in parts:  # Holding rows out reads them more than once.
        parts["train"] = list(map(rereadable, parts["train"]))
    class_list, snapshot = finder.class_list(), Snapshot()
    if class_list:
        snapshot.add_small(class_list)
    # A folder of documents is slow to list, so its files are noted once it has been opened.
    listed = (e for group in parts.values() for e in group if not isinstance(e, ClassFolders))
    snapshot.add(path for part in listed for path in paths_of(part))
    found = (part for group in ([class_list], *parts.values()) for part in group)
    paths = (path for part in found for path in paths_of(part))
    encoding = given.get("encoding") or _replayed_encoding(paths, replay)
    classes = read_classes(class_list, encoding) if class_list else None
    resolver = Resolver(given, encoding, requests, can_tag, replay, classes)
    for split in in_split_order(parts):
        resolver.add(split, parts[split])
    snapshot.add((resolver.files or {}).values())
    whole = assemble(resolver, finder.passed_over, snapshot)
    return set_aside(whole, shares, given.get("seed", 0)) if shares else whole


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in options.items() if key not in ("dev", "test") or value}
    given = checked(ReadOptions, options)
    if "encoding" in given:
        given["encoding"] = codec_name(given["encoding"])
    for name, value in given.items():
        for each in value.values() if isinstance(value, Mapping) else [value]:
            if name in ("separator", "quote", "escape"):
                _check_mark(name, each)
            elif name in COLUMN_OPTIONS and (each is not False or name == "text"):
                column_keys(each)
    return given


def _check_mark(name: str, value: Any) -> None:
    is_sound = isinstance(value, str) and (value.isprintable() or value.isascii())
    is_sound = is_sound and not {"\n", "\r"} & set(value)
    if not is_sound or (name != "separator" and len(value.encode()) > 1):
        wanted = "a string" if name == "separator" else "one ASCII character"
        raise InputError(f"{option(name)} is {quote(value)}; give {wanted} that is not a line end.")


def _replayed_encoding(paths: Iterable[Path], replay: Replay | None) -> str:
    """Return the encoding of a model's training data, unless the files are whole in UTF-8.

    Most encodings accept any bytes, so replaying one on UTF-8 would garble it without an error.
    """
    earlier = replay.reading.get("encoding", "utf-8") if replay else "utf-8"
    with suppress(InputError):
        for path in paths if earlier != "utf-8" else ():
            for chunk in read_head(TextFile(path)).file.chunks(0, 2**21):
                chunk.read()
        return "utf-8"
    return str(earlier)
