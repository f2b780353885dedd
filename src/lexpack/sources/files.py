"""Finding the files of each split, and the class list, that paths and globs stand for.

Every file is read, or is known by its name to hold no rows, or stops the build.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.sources import names
from lexpack.sources.listing import (
    common_folder,
    entries_of,
    files_under,
    in_order,
    is_output,
    matching,
    parts_under,
    quoted_names,
)
from lexpack.sources.reading import ambiguous
from lexpack.storage.files import plain_name
from lexpack.storage.paths import Location, located

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".arrow", ".feather"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
_CLASS_LISTS = ("class.txt", "classes.txt", "labels.txt")
_NOT_DATA = names.word_set(
    ".pkl .pickle .npz .npy .md .rst .py .pyc .ipynb .sh .yaml .yml .toml .ini .cfg .log .pdf .png "
    ".jpg .jpeg .html .ckpt .pt .pth .bin .safetensors .h5 .vec .model .db .lock .bak .cache "
    ".bib .cff .feat"
)
_PAPERS = re.compile(
    r"readme.*|(licen[sc]e|copying|notice|citation|changelog)(-\w+)?(\.txt)?|dataset_\w+\.json"
    r"|(.*[._-])?(vocab|vocabulary|stop_?words)([._-].*)?|urls_\w+\.txt|imdber\.txt"
)
_SUBMISSION = re.compile(r"sample[_ -]?submission\.")
_CLASS_WORDS = names.word_set("class classes classlist label labels category categories mapping")
_MANY = 200


@dataclass(frozen=True)
class ClassFolders:
    """Folders whose files are texts, labelled by the folders' names."""

    root: Location
    folders: Sequence[Location]
    has_labels: bool = True


@dataclass(frozen=True)
class ParallelFiles:
    """Files that are the columns of one table."""

    paths: Sequence[Location]


type Part = Location | ClassFolders | ParallelFiles


@dataclass
class Finder:
    """Collects the parts of each split.

    Attributes:
        layout: the `format` that was given, which may say that files are `folders` or `parallel`.
        passed_over: what is known by its name to hold no rows.
    """

    layout: str | None = None
    splits: dict[str, list[Part]] = field(default_factory=lambda: defaultdict(list))
    class_lists: list[Location] = field(default_factory=list)
    passed_over: list[Location] = field(default_factory=list)

    def add(self, patterns: Sequence[str | os.PathLike[str]], split: str | None = None) -> None:
        """Add files, folders and globs. Without `split`, their names tell the splits."""
        paths = [path for pattern in patterns for path in matching(pattern)]
        if len(patterns) == len(paths) == 1 and located(patterns[0]).exists():
            if paths[0].is_file():
                self.splits[split or "train"].append(paths[0])
                self._look_for_classes(paths[0].parent if _split_of(paths[0]) else None)
            elif split:
                self._add_split_folder(paths[0], split)
            else:
                self._add_folder(paths[0])
            return
        holders = {folder for path in paths for folder in path.parents}
        paths = [path for path in paths if path not in holders]
        root = common_folder(paths)
        if any(map(_split_of, paths)):
            self._look_for_classes(root)
            paths = [path for path in paths if path not in self.class_lists]
        places = {path: split or _split_under(root, path) for path in paths}
        if _are_folders(paths) and not (len(paths) == 1 or all(map(_split_of, paths))):
            self._add_classes(root, paths, split or "train")
            return
        strays = [path for path, place in places.items() if place is None]
        if strays and set(places.values()) - {"train", None}:
            raise InputError(
                f"{quoted_names(strays)} in {root} are of no split, unlike the other files. Leave "
                "them out, or put train, dev or test in their names."
            )
        for name in dict.fromkeys(place or "train" for place in places.values()):
            self._add_group([path for path in paths if (places[path] or "train") == name], name)

    def _add_folder(self, folder: Location) -> None:
        """Add a folder of splits, of class folders, of one source's folder, or of one split."""
        files, folders = self._entries(folder)
        full = [each for each in folders if _holds_data(each)]
        nested = [each for each in full if _is_source(each)]
        named = [each for each in files if _split_of(each)]
        if not named and not nested and len(folders) > 1 and self._are_classes(folders):
            self._refuse_strays(folder, files, folders)
            self._add_classes(folder, folders, "train")
            return
        # A class may be called `test`, but only splits come with a `train`.
        named += (
            [e for e in full if _split_of(e)] if "train" in map(_split_of, named + full) else []
        )
        strays = [each for each in files + full if each not in named]
        self.passed_over += [each for each in folders if each not in full]
        if named:
            self._refuse_strays(folder, strays, named)
            for name in dict.fromkeys(map(str, map(_split_of, named))):
                self._add_group([e for e in named if _split_of(e) == name], name, is_found=True)
        elif len(inner := full if len(full) == 1 else list(filter(_has_train, nested))) == 1:
            self._refuse_strays(folder, [each for each in strays if each not in inner], inner)
            self._add_folder(inner[0])
        elif not full and (columns := _own_columns(folder, files)):
            self.splits["train"].append(ParallelFiles(columns))
            return
        elif not full and _are_shards(rows := self._without_class_notes(files) or files):
            self.splits["train"] += rows
        else:
            passed = f", apart from {quoted_names(self.passed_over)}" if self.passed_over else ""
            held = quoted_names(strays) if strays else f"no data{passed}"
            raise InputError(
                f"{folder} holds {held}. Give one file, folder or glob, put train, dev and test in "
                "the files' names, or make one folder for each class."
            )
        self._look_for_classes(folder)

    def _are_classes(self, folders: Sequence[Location]) -> bool:
        """Tell class folders from those of splits. Among several others, `train` is a class."""
        splits = [each for each in map(_split_of, folders) if each not in (None, "unsup")]
        if self.layout == "folders" or "train" not in splits:
            return True
        train = next(each for each in folders if _split_of(each) == "train")
        files = list(islice(files_under(train), _MANY))
        return (
            splits == ["train"] and len(folders) > 2 and len(files) > 1 and not _are_parallel(files)
        )

    def _add_group(self, paths: list[Location], split: str, is_found: bool = False) -> None:
        """Add the files or folders of one split. Those found in a folder must belong together."""
        is_stated = self.layout == "parallel" and len(paths) > 1
        if is_stated or (self.layout is None and _are_parallel(paths)):
            self.splits[split].append(ParallelFiles(paths))
            return
        if is_found and not _are_shards(paths):
            raise InputError(
                f"{paths[0].parent} has several candidates for the {split} split: "
                f"{quoted_names(paths)}. Name the files to read in place of the folder, or move "
                "the others away."
            )
        for path in paths:
            if path.is_dir():
                self._add_split_folder(path, split)
            else:
                self.splits[split].append(path)

    def _add_split_folder(self, folder: Location, split: str) -> None:
        files, folders = self._entries(folder)
        if folders:
            self._refuse_strays(folder, files, folders)
            self._add_classes(folder, folders, split)
        elif columns := _own_columns(folder, files):
            self._add_group(columns, split)
        elif files:
            self._add_group(files, split)
            self._look_for_classes(folder)
        else:
            raise InputError(f"{folder} holds no data.")

    def _add_classes(self, root: Location, folders: Sequence[Location], split: str) -> None:
        filled = [each for each in folders if any(files_under(each))]
        self.passed_over += [each for each in folders if each not in filled]
        unlabelled = [each for each in filled if names.split_named(each.name) == "unsup"]
        self.splits[split].append(ClassFolders(root, [e for e in filled if e not in unlabelled]))
        if unlabelled:
            self.splits["unsup"].append(ClassFolders(root, unlabelled, has_labels=False))

    def _entries(self, folder: Location) -> tuple[list[Location], list[Location]]:
        """Return the files that may hold rows, and the folders."""
        entries = [each for each in entries_of(folder) if not is_output(each)]
        files = [each for each in entries if not each.is_dir()]
        self.passed_over += [e for e in files if not _is_data(e) and not _is_class_list(e)]
        return list(filter(_is_data, files)), [each for each in entries if each.is_dir()]

    def _without_class_notes(self, paths: Sequence[Location]) -> list[Location]:
        notes = list(filter(_describes_classes, paths))
        self.passed_over += notes
        return [each for each in paths if each not in notes]

    def _refuse_strays(
        self, folder: Location, strays: Sequence[Location], used: Sequence[Location]
    ) -> None:
        if strays := self._without_class_notes(strays):
            shown = map(str, used) if len(used) < 9 else [f"{folder}/*/"]
            problem = (
                f"{folder} also holds {quoted_names(strays)}, of no split or class. Move that "
                f"away, or name what to read in place of the folder: {shlex.join(shown)}"
            )
            could_be_classes = _are_folders([*strays, *used]) and not any(map(_is_source, used))
            if could_be_classes and any(map(_split_of, used)):
                raise ambiguous(
                    f"{problem}. Each folder may also be a class.", [{"format": "folders"}]
                )
            raise InputError(problem)

    def _look_for_classes(self, folder: Location | None) -> None:
        self.class_lists += filter(_is_class_list, entries_of(folder)) if folder else ()

    def class_list(self) -> Location | None:
        if len({each.read_bytes() for each in self.class_lists}) > 1:
            listed = quote(list(map(str, dict.fromkeys(self.class_lists))))
            raise InputError(f"The source has class lists that differ, {listed}; keep one.")
        return self.class_lists[0] if self.class_lists else None


def _are_folders(paths: Sequence[Location]) -> bool:
    return all(each.is_dir() for each in paths)


def _split_of(path: Location) -> str | None:
    return names.split_in(plain_name(path))


def _split_under(root: Location, path: Location) -> str | None:
    """Return the split of the outermost folder, or else of the file, that names one."""
    return next(filter(None, map(_split_of, map(Path, parts_under(root, path)))), None)


def _is_class_list(path: Location) -> bool:
    return path.name.lower() in _CLASS_LISTS


def _is_data(path: Location) -> bool:
    name = plain_name(path).lower()
    is_table = name.endswith(TABLE_SUFFIXES) and (_split_of(path) or not name.endswith(".json"))
    is_paper = (_PAPERS.fullmatch(name) and not is_table) or _SUBMISSION.match(name)
    return not is_paper and name not in _CLASS_LISTS and Path(name).suffix not in _NOT_DATA


def _holds_data(folder: Location) -> bool:
    entries = (each for each in entries_of(folder) if not is_output(each))
    return any(_holds_data(each) if each.is_dir() else _is_data(each) for each in entries)


def _describes_classes(path: Location) -> bool:
    """Recognise a file such as `categories.json` or `slot_label.txt`, too small to be the data."""
    is_small = path.is_file() and path.stat().st_size < 2**16
    return is_small and not _CLASS_WORDS.isdisjoint(names.words_of(path.name))


def _has_train(folder: Location) -> bool:
    return any(_split_of(e) == "train" and (e.is_dir() or _is_data(e)) for e in entries_of(folder))


def _is_source(folder: Location) -> bool:
    """Tell a folder of splits, or of class folders, from the folder of one class."""
    if len(list(islice(folder.iterdir(), _MANY))) == _MANY:
        return False
    entries = [each for each in entries_of(folder) if each.is_dir() or _is_data(each)]
    if len(entries) > 1 and all(each.is_dir() for each in entries):
        return True
    return len(entries) < 20 and _has_train(folder)  # In a large folder, `train` may name a text.


def _are_shards(paths: Sequence[Location]) -> bool:
    """Tell whether the names differ only in their numbers, as `train-00001-of-00004` do."""
    return len({re.sub(r"\d+(-[0-9a-f]{16})?", "0", each.name) for each in paths}) == 1


def column_name(path: Location) -> str:
    """Name a file's column, as `train_text.txt` is `text` and `seq.in` is `seq.in`."""
    pieces = re.findall(r"[._ -]*[^._ -]+", plain_name(path).removesuffix(".txt"))
    kept = (each for each in pieces if not names.split_named(each.lstrip("._ -")))
    return "".join(kept).lstrip("._ -") or "text"


def _are_parallel(paths: Sequence[Location]) -> bool:
    """Recognise a few plain files, of which some and not all are named for labels or tags."""
    if not 1 < len(paths) < 10 or any(
        e.is_dir() or plain_name(e).endswith(TABLE_SUFFIXES) for e in paths
    ):
        return False
    columns = list(map(column_name, paths))
    are_targets = [names.words_of(each)[-1] in names.LABEL | {"out", "slots"} for each in columns]
    return len(set(columns)) == len(paths) and any(are_targets) and not all(are_targets)


def _own_columns(folder: Location, files: Sequence[Location]) -> list[Location]:
    """Return a folder's files if they are side by side. A list of classes has no line twice."""
    paths = in_order([*files, *(each for each in entries_of(folder) if each.name == "labels.txt")])
    if not _are_parallel(paths):
        return []
    for path in filter(_describes_classes, paths):
        lines, others = path.read_bytes().split(), [e for e in paths if e != path]
        is_short = others[0].stat().st_size < 2**16 and len(
            others[0].read_bytes().splitlines()
        ) == len(path.read_bytes().splitlines())
        if len(set(lines)) == len(lines) and not is_short:
            return []
    return paths
