"""Opening a source: from what the user gave to its splits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from lexpack.errors import InputError, option, quote
from lexpack.options import LayoutOptions, ReadOptions, checked, column_keys, declared
from lexpack.runtime.progress import log
from lexpack.sources import names
from lexpack.sources.choice import Choice
from lexpack.sources.chunks import TextFile, read_head
from lexpack.sources.files import ClassFolders
from lexpack.sources.formats.memory import rereadable
from lexpack.sources.holdout import check_shares, set_aside
from lexpack.sources.kept import Keep, with_kept
from lexpack.sources.labels import are_plain_numbers, read_classes
from lexpack.sources.plans import label_check, plan_for
from lexpack.sources.reading import COLUMN_OPTIONS, Replay, ambiguous
from lexpack.sources.resolver import Opened, Resolver, find_parts, paths_of
from lexpack.sources.rows import TableBlock, first_value, growing_counts
from lexpack.sources.source import (
    Block,
    ClassList,
    Request,
    Snapshot,
    Source,
    Split,
    Stream,
    in_split_order,
)
from lexpack.sources.split_column import only_split, splits_in
from lexpack.sources.table import Packed, Pick, Plan, Segmenter, Table
from lexpack.storage.lines import codec_name
from lexpack.storage.paths import Location

# Public test sets, such as those of GLUE, have one of these in place of every label.
_PLACEHOLDERS = frozenset({"-1", "-1.0", "?"})


def open_source(
    source: Any,
    requests: Sequence[Request] | None = None,
    *,
    replay: Replay | None = None,
    can_tag: bool = True,
    keep: Keep | None = None,
    **options: Unpack[ReadOptions],
) -> Source:
    """Resolve how a source is read. It reads past the first rows only if they are ambiguous.

    Args:
        source: a file, folder or glob, or a list of paths; a table; an iterable of texts, token
            lists, tuples or dicts; or a mapping from split names to those.
        requests: the columns wanted. None asks for those of `text`, `label` and `tags`.
        replay: how a model's training data was read, which holds wherever this source fits it.
        can_tag: texts will be split at their spaces, so a file of tags beside them can be read.
        keep: the source's own columns to pass on in `Rows.kept`.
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
    encoding = given.get("encoding") or replayed_encoding(paths, replay)
    classes = read_classes(class_list, encoding) if class_list else None
    resolver = Resolver(given, encoding, requests, can_tag, replay, classes)
    for split in in_split_order(parts):
        resolver.add(split, parts[split])
    snapshot.add((resolver.files or {}).values())
    whole = assemble(resolver, finder.passed_over, snapshot, keep)
    return set_aside(whole, shares, given.get("seed", 0)) if shares else whole


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in options.items() if key not in ("dev", "test") or value}
    given = checked(ReadOptions, options)
    by_split = {*declared(LayoutOptions), *COLUMN_OPTIONS} - {"encoding"}
    if wrong := [e for e in given if isinstance(given[e], Mapping) and e not in by_split]:
        raise InputError(f"{option(wrong[0])} takes one value for the whole source, not a dict.")
    if "encoding" in given:
        given["encoding"] = codec_name(given["encoding"])
    for name, value in given.items():
        for each in value.values() if isinstance(value, Mapping) else [value]:
            if name in ("separator", "quote", "escape"):
                _check_mark(name, each)
            elif name in COLUMN_OPTIONS and (each is not False or name in ("text", "pair")):
                column_keys(each)
    return given


def _check_mark(name: str, value: Any) -> None:
    is_sound = isinstance(value, str) and (value.isprintable() or value.isascii())
    is_sound = is_sound and not {"\n", "\r"} & set(value)
    if not is_sound or (name != "separator" and len(value.encode()) > 1):
        wanted = "a string" if name == "separator" else "one ASCII character"
        raise InputError(f"{option(name)} is {quote(value)}; give {wanted} that is not a line end.")


def replayed_encoding(paths: Iterable[Location], replay: Replay | None) -> str:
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


@dataclass(frozen=True)
class _Portion:
    """The rows that one table gives to one split: all of them, unless a column names splits."""

    split: str
    choice: Choice
    table: Table
    plan: Plan

    @property
    def is_whole(self) -> bool:
        return self.table is self.choice.table


def assemble(
    resolver: Resolver, passed_over: Sequence[Location], snapshot: Snapshot, keep: Keep | None
) -> Source:
    """Return the source, once all its parts have been added."""
    first, classes = resolver.opened[0].choice, _class_list(resolver)
    listed = classes.names if classes else ()
    checks = {each.name: label_check(first, each, listed) for each in first.targets}
    missing = frozenset[str]()
    if first.labels and are_plain_numbers(first.labels):
        missing = names.MISSING.difference(map(names.folded, listed))
    portions = list(_portions(resolver.opened, missing))
    groups: dict[str, list[_Portion]] = {name: [] for name in resolver.empty}
    for portion in portions:
        if keep is not None:
            portion = replace(portion, plan=with_kept(portion.plan, portion.choice, keep))
        hides = partial(_hides_labels, portion, portions, resolver.expected)
        groups.setdefault(portion.split, []).append(_without_absent_labels(portion, hides))
    groups = {name: groups[name] for name in in_split_order(groups)}
    splits = {name: _split(group, first) for name, group in groups.items()}
    met = {pick.name for group in groups.values() for each in group for pick in each.plan.picks}
    requests = tuple(first.named(request) for request in first.requests if request.name in met)
    notes = [_note(name, group) for name, group in groups.items()]
    if passed := [each.name for each in dict.fromkeys(passed_over)]:
        notes.append(
            f"Passed over, because their names show that they are not data: {quote(passed)}."
        )
    return Source(
        splits,
        requests,
        resolver.reading(requests),
        checks,
        snapshot,
        resolver.files,
        classes,
        first.has_tokens,
        first.has_known_labels,
        tuple(notes),
    )


def _class_list(resolver: Resolver) -> ClassList | None:
    """Return the class list beside the data, or else the one that its label column carries."""
    first, classes = resolver.opened[0].choice, resolver.classes
    for request in first.requests:
        columns = first.chosen[request.name] if request.kind != "text" else ()
        if classes is None and columns:
            classes = first.table.classes.get(columns[0].at.position)
        if width := first.hot.get(request.name):
            positions = ClassList(tuple(map(str, range(width))), Path(first.table.name))
            return replace(classes or positions, first=0)
    if classes is None or classes.first is not None:
        return classes
    given, before = resolver.given.get("first_class"), resolver.earlier.get("first_class")
    return replace(classes, first=given, first_before=before)


def _portions(tables: Sequence[Opened], missing: frozenset[str]) -> Iterator[_Portion]:
    """Yield each table with its split or, if a column names splits, its rows of each."""
    found = [
        splits_in(e.choice.table, plan_for(e.choice), e.split_column) if e.split_column else {}
        for e in tables
    ]
    # One file with one split in its column is like one file with a split in its name.
    is_alone = len(set().union(*found)) == 1 == len({each.split for each in tables})
    for opened, splits in zip(tables, found, strict=True):
        choice, divider = opened.choice, opened.split_column
        plan = plan_for(choice, missing)
        if not divider or not splits or is_alone:
            yield _Portion(opened.split, choice, choice.table, plan)
            continue
        if opened.split != "train" and set(splits) != {opened.split}:
            raise ambiguous(
                f"{choice.table.name} was given as the {opened.split} split, but its column "
                f"{quote(divider.name)} holds {quote(list(splits))}.",
                [{"split_column": False}],
            )
        for number, (name, cells) in enumerate(splits.items()):
            yield _Portion(
                name, choice, only_split(choice.table, divider.at, cells, not number), plan
            )


def _without_absent_labels(portion: _Portion, hides: Callable[[Pick], bool]) -> _Portion:
    """Drop the labels of a portion in which every one is empty, missing, or a −1 that hides it."""
    picks = []
    for pick in portion.plan.picks:
        columns = portion.choice.chosen[pick.name]
        if pick.kind in ("text", "spans"):
            picks.append(pick)
            if pick.kind == "text" and not any(each.filled for each in columns):
                log.warning("The first rows of %s have no %s.", portion.table.name, pick.name)
            continue
        # The first rows of a table say nothing of one split among its rows.
        shown = [cell for each in columns for cell in each.counts] if portion.is_whole else []
        absent = pick.missing | {""}
        if (not portion.is_whole or (shown and _PLACEHOLDERS.issuperset(shown))) and hides(pick):
            absent |= _PLACEHOLDERS
        has_lists = portion.is_whole and any(isinstance(e, list) for e in columns[0].cells)
        if (has_lists and not shown) or not absent.issuperset(map(names.folded, shown)):
            picks.append(pick)
            continue
        places = (first_value(portion.table, portion.plan, each.at, absent) for each in columns)
        if not (place := next(filter(None, places), None)):
            continue
        if portion.is_whole and not shown and not portion.plan.given.get("skip_bad_rows"):
            raise InputError(
                f"{place}: this row has a label, but the rows above it have none. Label every row "
                f"of the split, or leave out the others with {option('skip_bad_rows')}."
            )
        picks.append(pick)
    plan = replace(portion.plan, picks=tuple(picks))
    if plan.header and len(plan.columns) == 1:  # One cell does not show a repeated header.
        plan = replace(plan, also=tuple(range(min(len(plan.header), 2))))
    return replace(portion, plan=plan)


def _hides_labels(
    portion: _Portion, portions: Sequence[_Portion], expected: frozenset[str], pick: Pick
) -> bool:
    """Tell whether −1 and ? are no classes, since the training labels never have them."""
    if not _PLACEHOLDERS.isdisjoint(expected) or portion.split == "train":
        return bool(expected) and _PLACEHOLDERS.isdisjoint(expected)
    return not any(
        not _PLACEHOLDERS.isdisjoint(counts)
        for train in portions
        if train.split == "train"
        for column in train.choice.chosen.get(pick.name, ())
        for counts in growing_counts(train.table, train.plan, column.at)
    )


def _streams(portions: Sequence[_Portion], size: int) -> Iterator[Stream]:
    size = max(size, 1)
    for each in portions:
        whole = each.table.segments
        parts = whole.streams(each.plan, size) if isinstance(whole, Packed) else [(whole, None)]
        for segments, unpacked in parts:
            yield Stream(partial(_blocks, segments, each.plan, size), unpacked)


def _blocks(segments: Segmenter, plan: Plan, size: int) -> Iterator[Block]:
    return (TableBlock(segment, plan) for segment in segments(plan, size))


def _split(portions: Sequence[_Portion], first: Choice) -> Split:
    met = [frozenset(pick.name for pick in each.plan.picks) for each in portions]
    if frozenset() in met:
        raise InputError(f"{portions[met.index(frozenset())].table.name} has none of the fields.")
    if len(set(met)) > 1:
        fewest, most = (portions[met.index(f(met, key=len))].table for f in (min, max))
        raise InputError(f"{most.name} has labels, but {fewest.name} of the same split has none.")
    sizes = [each.table.size for each in portions]
    return Split(
        partial(_streams, portions),
        met[0] if met else frozenset(name for name, columns in first.chosen.items() if columns),
        None if None in sizes else sum(filter(None, sizes)),
    )


def _note(split: str, portions: Sequence[_Portion]) -> str:
    if not portions:
        return f"{split}: no rows."
    table, choice = portions[0].table, portions[0].choice
    more = f" and {len(portions) - 1} more" if len(portions) > 1 else ""
    taken = ", ".join(
        f"{pick.name} from column "
        + " + ".join(quote(choice.columns.key_of(each)) for each in choice.chosen[pick.name])
        for pick in portions[0].plan.picks
    )
    where = "" if table.name == split else f"{table.name}{more}, "
    return f"{split}: {where}{table.layout}; {taken}."
