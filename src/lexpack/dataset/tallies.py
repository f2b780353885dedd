"""The reduce step: merging blocks' counts in source order, then choosing each namespace's ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lexpack.dataset.recipe import Recipe
from lexpack.dataset.tasks import Scanned, TypeCounts
from lexpack.encoding.columns import Numberer, Numbering
from lexpack.encoding.fields import Target, Text
from lexpack.encoding.labels import first_class_of, number_labels
from lexpack.encoding.pretrained import Pretrained
from lexpack.runtime.buffers import Array
from lexpack.runtime.interner import Interner
from lexpack.schema import Column
from lexpack.sources.source import Sighting
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.selection import Counts, select
from lexpack.vocab.vocabulary import Vocabulary


class _TokenTally:
    """The distinct strings of a text column so far, and their counts."""

    def __init__(self) -> None:
        self._interner = Interner()
        self._counts = self._row_counts = np.zeros(0, np.int64)
        self.rows = 0

    def add(self, block: TypeCounts, rows: int) -> Array:
        """Merge a block's counts, and return this tally's id for each of its types."""
        ids = self._interner.add_strings(block.types)
        if block.counts is not None:
            self._counts = self._added(self._counts, ids, block.counts)
            self.rows += rows
        if block.row_counts is not None:
            self._row_counts = self._added(self._row_counts, ids, block.row_counts)
        return ids

    def total(self) -> TypeCounts:
        size = len(self._interner)
        counts, row_counts = (
            _at_least(each, size)[:size] for each in (self._counts, self._row_counts)
        )
        return TypeCounts(self._interner.strings(), counts, row_counts)

    def _added(self, totals: Array, ids: Array, counts: Array) -> Array:
        totals = _at_least(totals, len(self._interner))
        np.add.at(totals, ids, counts)
        return totals


def _at_least(totals: Array, size: int) -> Array:
    if len(totals) >= size:
        return totals
    grown = np.zeros(2 * size, np.int64)
    grown[: len(totals)] = totals
    return grown


class Tallies:
    """What the blocks of a build have held so far. Counted splits must be added first.

    Attributes:
        reading: the source's. `settle` adds what only all of the labels can tell.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.reading = dict(recipe.source.reading)
        self._tokens: dict[str, _TokenTally] = defaultdict(_TokenTally)
        self._uses: dict[str, Array] = {}  # Of each token of a pretrained column.
        self._labels: dict[str, dict[str, tuple[int, Sighting]]] = defaultdict(dict)

    def add(self, block: Scanned, split: str) -> list[Array]:
        """Merge a block. For each column, return the index in its numbering of each type."""
        indexes = []
        for name, counts in block.columns.items():
            if counts.types is None:
                indexes.append(np.zeros(0, np.uint32))
                if counts.counts is not None:
                    self._uses[name] = self._uses.get(name, 0) + counts.counts
            elif counts.first_rows is None:
                indexes.append(self._tokens[name].add(counts, block.rows))
            else:
                indexes.append(self._add_labels(self._labels[name], block, counts, split))
        return indexes

    def settle(self) -> tuple[Vocabulary, dict[str, Numbering]]:
        """Return the vocabulary, and the numbering of each column whose ids are not final."""
        recipe = self._recipe
        lexicons, numberings = dict(recipe.given), dict[str, Numbering]()
        for namespace in recipe.rules:
            users = {
                column: recipe.fields[name]
                for name, columns in recipe.columns.items()
                for column in columns
                if column.namespace == namespace
            }
            texts = {column: field for column, field in users.items() if isinstance(field, Text)}
            first = next(iter(users.values()))
            if isinstance(first, Target):
                lexicons[namespace], numbered = self._settle_labels(namespace, first, list(users))
            elif isinstance(first.loaded, Pretrained):
                uses = (self._uses.get(column.name, 0) for column in users)
                lexicons[namespace] = _with_counts(first.loaded.lexicon, uses)
                continue
            else:
                lexicons[namespace], numbered = self._settle_tokens(namespace, texts)
            numberings |= {column.name: each for column, each in zip(users, numbered, strict=True)}
        for name, check in recipe.source.label_checks.items():
            for column in recipe.columns.get(name, ()):
                check([seen for _, seen in self._labels[column.name].values()])
        return Vocabulary(lexicons, unpadded=recipe.given.unpadded), numberings

    @staticmethod
    def _add_labels(
        seen: dict[str, tuple[int, Sighting]], block: Scanned, counts: TypeCounts, split: str
    ) -> Array:
        assert counts.counts is not None and counts.first_rows is not None
        indexes = []
        rows = zip(
            counts.types.to_pylist(),
            counts.counts.tolist(),
            counts.first_rows.tolist(),
            strict=True,
        )
        for written, count, row in rows:
            if written not in seen:
                seen[written] = len(seen), Sighting(written, block.origin, row)
            index, sighting = seen[written]
            sighting.count += count
            sighting.in_train |= split == "train"
            indexes.append(index)
        return np.array(indexes, np.uint32)

    def _settle_labels(
        self, namespace: str, field: Target, columns: Sequence[Column]
    ) -> tuple[Lexicon, list[Numbering]]:
        recipe = self._recipe
        groups = [[seen for _, seen in self._labels[each.name].values()] for each in columns]
        # A class list is about the main labels, or about the tags where there are no others.
        targets = [
            c.name for cs in recipe.columns.values() for c in cs if c.name in ("labels", "tags")
        ]
        main = "labels" if "labels" in targets else "tags"
        is_main = any(column.name == main for column in columns)
        sightings = [seen for group in groups for seen in group]
        classes = recipe.source.classes if is_main else None
        if classes and classes.first is None:
            classes = replace(classes, first=first_class_of(sightings, classes))
            self.reading |= {} if classes.first is None else {"first_class": classes.first}
        lexicon, ids = number_labels(
            sightings,
            field,
            classes,
            given=recipe.given.get(namespace),
            extend=recipe.extend,
            earlier=recipe.earlier_labels.get(namespace, ()),
            added=recipe.rules[namespace].add_tokens,
        )
        tables = np.split(
            np.array(ids, np.uint32), np.cumsum([len(group) for group in groups[:-1]], dtype=int)
        )
        return lexicon, [Numbering(table) for table in tables]

    def _settle_tokens(
        self, namespace: str, users: Mapping[Column, Text]
    ) -> tuple[Lexicon, list[Numbering]]:
        recipe = self._recipe
        tallies = [self._tokens[column.name] for column in users]
        totals = [tally.total() for tally in tallies]
        given = recipe.given.get(namespace)
        if given is not None and not recipe.extend:
            lexicon = given
        else:
            ends = [t for c, f in users.items() if c.kind == "tokens" for t in (*f.start, *f.end)]
            rules = recipe.rules[namespace]
            if ends:
                added = tuple(dict.fromkeys([*ends, *rules.add_tokens]))
                rules = replace(rules, add_tokens=added, stop_words=(*rules.stop_words, *ends))
            types, counts, row_counts, _ = totals[0] if len(totals) == 1 else _merged(totals)
            assert counts is not None
            if not rules.padded:
                counts = np.maximum(counts, 1)  # With no unknown id, dev and test need ids too.
            rows = sum(tally.rows for tally in tallies)
            lexicon, ids = select(Counts(types, counts, row_counts, rows), rules, given)
            if len(totals) == 1 and not ends:
                return lexicon, [Numbering(ids)]
        numberings = [
            Numberer(field, column, lexicon)(total.types)
            for (column, field), total in zip(users.items(), totals, strict=True)
        ]
        return lexicon, numberings


def _merged(totals: Sequence[TypeCounts]) -> TypeCounts:
    """Merge the counted types of several columns, which come first in each, then the others."""
    tally = _TokenTally()
    for types, counts, row_counts, _ in totals:
        assert counts is not None and row_counts is not None
        end = np.count_nonzero(counts)
        tally.add(TypeCounts(types[:end], counts[:end], row_counts[:end]), 0)
    for total in totals:
        tally.add(TypeCounts(total.types), 0)
    return tally.total()


def _with_counts(lexicon: Lexicon, uses: Iterable[Array | int]) -> Lexicon:
    """Return a pretrained lexicon with how often the data uses each of its tokens."""
    counts = np.zeros(len(lexicon), np.int64) + sum(uses)
    counts[lexicon.special_ids] = 0
    return Lexicon(lexicon.strings, counts=counts, pad_id=lexicon.pad_id, unk_id=lexicon.unk_id)
