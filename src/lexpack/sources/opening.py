"""Opening whatever the user gave as a source."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from lexpack.errors import InputError, check_choice, quote
from lexpack.runtime.progress import log
from lexpack.sources import folders
from lexpack.sources.choosing import choose, describe, follow
from lexpack.sources.chunks import codec_name
from lexpack.sources.layouts import FORMATS, open_file
from lexpack.sources.memory import open_object
from lexpack.sources.model import Block, Request, Source, Split, in_split_order
from lexpack.sources.names import folded
from lexpack.sources.splitting import check_shares, set_aside
from lexpack.sources.tables import Plan, Reading, Table, TableBlock
from lexpack.sources.values import SPELLED_LIST, is_sequence


class SourceOptions(TypedDict, total=False):
    """How a source is read.

    Attributes:
        encoding: of text files. It is never guessed.
        format: the layout, where names and content do not tell it.
        header: whether the first row names the columns, where that cannot be told.
        sheet: the sheet of a workbook that has several.
        skip_bad_rows: leave out and count malformed or unlabelled rows instead of stopping.
        dev: the share of `train` to set aside as a dev split.
        test: the share of `train` to set aside as a test split.
        seed: decides which rows are set aside.
    """

    encoding: str
    format: str | None
    header: bool | None
    sheet: str | None
    skip_bad_rows: bool
    dev: float | None
    test: float | None
    seed: int


def open_source(
    source: Any, requests: Sequence[Request] | None = None, **options: Unpack[SourceOptions]
) -> Source:
    """Find a source's splits, layouts and columns, reading only the first rows of each file.

    Args:
        source: a file, folder or glob; a table; an iterable of texts, token lists, tuples or
            dicts; or a mapping from split names to those.
        requests: the columns wanted. None asks for a text and, if there is one, a label.
        **options: see `SourceOptions`.
    """
    if unknown := sorted(options.keys() - SourceOptions.__annotations__.keys()):
        raise InputError(f"There is no option {quote(unknown[0])}.")
    requests = tuple(requests or (Request("text", "text"), Request("label", "label")))
    reading = _reading(requests, options)
    given = {"dev": options.get("dev"), "test": options.get("test")}
    shares, seed = {name: share for name, share in given.items() if share}, options.get("seed") or 0
    check_shares(shares, seed)
    parts, class_list = _parts(source)
    if shares and "train" in parts:  # Splitting reads the rows more than once.
        parts["train"] = [list(e) if isinstance(e, Iterator) else e for e in parts["train"]]
    tables, first = _open_tables(parts, reading)
    requests, first_plan = _settle(first, requests)
    splits, notes, skips = {}, [], bool(options.get("skip_bad_rows"))
    for name, group in tables.items():
        planned = [
            (table, first_plan if table is first else follow(table, requests, first, first_plan))
            for table in group
            if not table.is_empty
        ]
        planned = [(table, replace(plan, skip_bad_rows=skips)) for table, plan in planned]
        splits[name] = _split(planned, first_plan)
        notes.append(_note(name, planned))
    met = {name for split in splits.values() for name in split.names}
    classes = next(
        (first.classes.get(e.columns[0]) for e in first_plan.picks if e.kind != "text"), None
    )
    if class_list:
        classes = folders.read_classes(class_list, reading.encoding)
    whole = Source(
        splits,
        tuple(request for request in requests if request.name in met),
        _files(parts, tables, class_list),
        classes,
        tuple(notes),
    )
    return set_aside(whole, shares, seed) if shares else whole


def _open_tables(
    parts: Mapping[str, Sequence[Any]], reading: Reading
) -> tuple[dict[str, list[Table]], Table]:
    """Look at each part of each split. Also return the first table that has rows."""
    tables: dict[str, list[Table]] = {name: [] for name in in_split_order(parts)}
    first = None
    for name, group in tables.items():
        for part in parts[name]:
            if isinstance(part, Path):  # Absolute, as a cluster's workers start somewhere else.
                group.append(open_file(part.absolute(), reading, first))
            else:
                group.append(open_object(part, name))
            if first is None and not group[-1].is_empty:
                first = group[-1]
                reading = _after(first, reading)
        if first is None:
            raise InputError(f"{group[0].name} has no rows.")
    assert first is not None
    return tables, first


def _after(first: Table, reading: Reading) -> Reading:
    """Add what the first table shows about the first rows of the others."""
    if first.header:
        return replace(reading, names=reading.names.union(filter(None, map(folded, first.header))))
    cells = (cell.strip() for column in first.sample for cell in column if isinstance(cell, str))
    return replace(reading, cells=frozenset(filter(None, cells)))


def _reading(requests: Sequence[Request], options: SourceOptions) -> Reading:
    if options.get("format") is not None:
        check_choice("format", options["format"], FORMATS)
    keys = [key for request in requests for key in request.columns]
    if wrong := [key for key in keys if isinstance(key, bool) or not isinstance(key, str | int)]:
        raise InputError(f"{quote(wrong[0])} is not a column's name or position.")
    return Reading(
        codec_name(options.get("encoding") or "utf-8"),
        options.get("format"),
        options.get("header"),
        options.get("sheet"),
        frozenset(folded(key) for key in keys if isinstance(key, str)),
    )


def _parts(source: Any) -> tuple[dict[str, list[Any]], Path | None]:
    """Return the paths or objects that make each split, and the class list beside them."""
    if isinstance(source, str | os.PathLike):
        found = folders.find(Path(source).expanduser())
        return dict(found.splits), found.class_list
    if not isinstance(source, Mapping):
        source = {"train": source}
    if not source:
        raise InputError("The source has no splits.")
    parts: dict[str, list[Any]] = {}
    class_lists = set()
    for key, value in source.items():
        name = "dev" if key in ("val", "valid", "validation") and "dev" not in source else str(key)
        if not name.replace("-", "_").replace(".", "_").isidentifier() or name in parts:
            raise InputError(f"{quote(key)} cannot name a split; use letters, digits, _ and -.")
        if name in ("text", "label", "labels"):
            raise InputError(
                f"A dict maps split names to sources, but this one has the column {quote(key)}. "
                "Give a table such as pyarrow.table(columns), or a list of (text, label) tuples."
            )
        is_paths = isinstance(value, list | tuple) and value and isinstance(value[0], os.PathLike)
        parts[name] = [] if is_paths or isinstance(value, str | os.PathLike) else [value]
        for path in () if parts[name] else map(Path, value if is_paths else [value]):
            if path.is_dir():
                parts[name] += folders.parts_of(path)
            else:
                found = folders.find(path.expanduser())
                parts[name] += [file for files in found.splits.values() for file in files]
                class_lists.add(found.class_list)
    return parts, class_lists.pop() if len(class_lists) == 1 else None


def _settle(table: Table, requests: tuple[Request, ...]) -> tuple[tuple[Request, ...], Plan]:
    """Plan the first table. A request for its one label becomes what the column really holds."""
    plan = choose(table, requests)
    if "split" in map(folded, table.header or ()):
        log.warning("The column 'split' of %s is not used: its rows are all one split.", table.name)
    for pick in plan.picks:
        if pick.kind == "text" and all(
            cell in ("", None) for at in pick.columns for cell in table.sample[at]
        ):
            log.warning("The first texts of %s are all empty.", table.name)
        request = Request(pick.name, "label")
        if pick.kind != "label" or request not in requests:
            continue
        cells = table.sample[pick.columns[0]]
        are_spelled = all(isinstance(cell, str) and SPELLED_LIST.fullmatch(cell) for cell in cells)
        if not are_spelled and not any(is_sequence(cell) and len(cell) != 1 for cell in cells):
            continue
        texts = next((table.sample[e.columns[0]] for e in plan.picks if e.kind == "text"), ())
        are_tags = all(
            is_sequence(text) and is_sequence(cell) and len(text) == len(cell)
            for text, cell in zip(texts, cells, strict=False)
        )
        new = Request("tags", "tags") if are_tags else Request(pick.name, "labels")
        picks = [replace(e, name=new.name, kind=new.kind) if e is pick else e for e in plan.picks]
        requests = tuple(new if each == request else each for each in requests)
        plan = replace(plan, picks=tuple(picks))
    return requests, plan


def _blocks(planned: Sequence[tuple[Table, Plan]], size: int) -> Iterator[Block]:
    for table, plan in planned:
        for piece in table.pieces(plan, max(size, 1)):
            yield TableBlock(piece, plan)


def _split(planned: Sequence[tuple[Table, Plan]], usual: Plan) -> Split:
    names = [frozenset(pick.name for pick in plan.picks) for _, plan in planned]
    if frozenset() in names:
        raise InputError(f"{planned[names.index(frozenset())][0].name} has none of the fields.")
    if len(set(names)) > 1:
        fewest, most = (planned[names.index(f(names, key=len))][0] for f in (min, max))
        raise InputError(f"{most.name} has labels, but {fewest.name} of the same split has none.")
    sizes = [table.size for table, _ in planned]
    return Split(
        partial(_blocks, planned),
        names[0] if names else frozenset(pick.name for pick in usual.picks),
        None if None in sizes else sum(filter(None, sizes)),
    )


def _note(split: str, planned: Sequence[tuple[Table, Plan]]) -> str:
    if not planned:
        return f"{split}: no rows."
    table, plan = planned[0]
    more = f" and {len(planned) - 1} more" if len(planned) > 1 else ""
    taken = ", ".join(
        f"{pick.name} from column {' + '.join(describe(table, at) for at in pick.columns)}"
        for pick in plan.picks
    )
    where = "" if table.name == split else f"{table.name}{more}, "
    return f"{split}: {where}{table.layout}; {taken}."


def _files(
    parts: Mapping[str, Sequence[Any]],
    tables: Mapping[str, Sequence[Table]],
    class_list: Path | None,
) -> dict[str, Path] | None:
    files = {class_list.name: class_list} if class_list else {}
    for split, group in tables.items():
        for number, (part, table) in enumerate(zip(parts[split], group, strict=True)):
            if not isinstance(part, Path):
                return None
            for path in table.files or [part]:
                name = path.relative_to(part.absolute()).as_posix() if table.files else path.name
                is_taken = f"{split}/{name}" in files
                files[f"{split}/{number}/{name}" if is_taken else f"{split}/{name}"] = path
    return files
