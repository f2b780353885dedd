"""Making splits from a source's opened tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lexpack.errors import InputError, option, quote
from lexpack.runtime.progress import log
from lexpack.sources import names
from lexpack.sources.labels import are_plain_numbers
from lexpack.sources.model import Block, ClassList, Source, Split, in_split_order
from lexpack.sources.plans import Choice, label_check, plan_for
from lexpack.sources.reading import ambiguous
from lexpack.sources.resolving import Opened, Resolver
from lexpack.sources.rows import TableBlock, first_value, growing_counts
from lexpack.sources.snapshot import Snapshot
from lexpack.sources.splits import only_split, splits_in
from lexpack.sources.table import Pick, Plan, Table

_HIDDEN = frozenset({"-1", "-1.0", "?"})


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


def assemble(resolver: Resolver, passed_over: Sequence[Path], snapshot: Snapshot) -> Source:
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
        hides = partial(_hides_labels, portion, portions, resolver.expected)
        groups.setdefault(portion.split, []).append(_without_vacant(portion, hides))
    groups = {name: groups[name] for name in in_split_order(groups)}
    splits = {name: _split(group, first) for name, group in groups.items()}
    met = {pick.name for group in groups.values() for each in group for pick in each.plan.picks}
    requests = tuple(first.named(request) for request in first.requests if request.name in met)
    notes = [_note(name, group) for name, group in groups.items()]
    if passed := [each.name for each in dict.fromkeys(passed_over)]:
        notes.append(f"Passed over, since their names say that they hold no rows: {quote(passed)}.")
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
                f"{choice.table.name} is of the {opened.split} split, but its column "
                f"{quote(divider.name)} holds {quote(list(splits))}.",
                [{"split_column": False}],
            )
        for number, (name, cells) in enumerate(splits.items()):
            yield _Portion(
                name, choice, only_split(choice.table, divider.at, cells, not number), plan
            )


def _without_vacant(portion: _Portion, hides: Callable[[Pick], bool]) -> _Portion:
    """Drop the labels of a portion in which every one is empty, missing, or a −1 that hides it."""
    picks = []
    for pick in portion.plan.picks:
        columns = portion.choice.chosen[pick.name]
        if pick.kind == "text":
            picks.append(pick)
            if not any(each.filled for each in columns):
                log.warning("The first texts of %s are all empty.", portion.table.name)
            continue
        # The first rows of a table say nothing of one split among its rows.
        shown = [cell for each in columns for cell in each.counts] if portion.is_whole else []
        absent = pick.missing | {""}
        if (not portion.is_whole or (shown and _HIDDEN.issuperset(shown))) and hides(pick):
            absent |= _HIDDEN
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
    if not _HIDDEN.isdisjoint(expected) or portion.split == "train":
        return bool(expected) and _HIDDEN.isdisjoint(expected)
    return not any(
        not _HIDDEN.isdisjoint(counts)
        for train in portions
        if train.split == "train"
        for column in train.choice.chosen.get(pick.name, ())
        for counts in growing_counts(train.table, train.plan, column.at)
    )


def _blocks(portions: Sequence[_Portion], size: int) -> Iterator[Block]:
    for each in portions:
        for piece in each.table.pieces(each.plan, max(size, 1)):
            yield TableBlock(piece, each.plan)


def _split(portions: Sequence[_Portion], first: Choice) -> Split:
    met = [frozenset(pick.name for pick in each.plan.picks) for each in portions]
    if frozenset() in met:
        raise InputError(f"{portions[met.index(frozenset())].table.name} has none of the fields.")
    if len(set(met)) > 1:
        fewest, most = (portions[met.index(f(met, key=len))].table for f in (min, max))
        raise InputError(f"{most.name} has labels, but {fewest.name} of the same split has none.")
    sizes = [each.table.size for each in portions]
    return Split(
        partial(_blocks, portions),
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
