"""Finding the splits, and the class list, that a path or a glob stands for."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.files.opening import plain_name
from lexpack.runtime.progress import log
from lexpack.sources.chunks import TextFile, undecodable
from lexpack.sources.model import ClassList
from lexpack.sources.names import word_set, words_of
from lexpack.store.manifest import DATA_FOLDER, MANIFEST

_SPLIT_WORDS = {
    "train": re.compile(r"train(ing)?(set|data)?|.*训练.*"),
    "dev": re.compile(r"(dev|val|valid|validation)(set|data)?|.*验证.*"),
    "test": re.compile(r"test(ing)?(set|data)?|.*测试.*"),
}
_CLASS_LISTS = ("class.txt", "classes.txt", "labels.txt")
_PAPERS = word_set("readme license licence copying notice citation changelog vocab stopwords")
_NOT_DATA = word_set(
    ".pkl .pickle .npz .npy .md .rst .py .pyc .ipynb .sh .yaml .yml .toml .ini .cfg .log .pdf .png "
    ".jpg .jpeg .html .ckpt .pt .pth .bin .safetensors .h5 .vec .model .db .lock .bak .cache"
)
_MANY = 200
_CLASS_WORDS = word_set("class classes classlist label labels category categories")


@dataclass(frozen=True)
class Found:
    """The files of each split. A folder among them holds one folder for each class."""

    splits: dict[str, list[Path]]
    class_list: Path | None = None


def split_of(path: Path) -> str | None:
    """Return the one split that a word in the name stands for."""
    words = words_of(plain_name(path))
    found = [name for name, word in _SPLIT_WORDS.items() if any(map(word.fullmatch, words))]
    return found[0] if len(found) == 1 else None


def is_hidden(path: Path) -> bool:
    """Recognise what operating systems, editors and spreadsheets leave in folders."""
    name = path.name
    return (
        name.startswith((".", "~$", "__"))
        or name in ("Thumbs.db", "desktop.ini")
        or name[-1] == "~"
    )


def _is_data(path: Path) -> bool:
    name = plain_name(path).lower()
    if is_hidden(path) or name in _CLASS_LISTS or Path(name).suffix in _NOT_DATA:
        return False
    return words_of(name)[0] not in _PAPERS and not _is_output(path)


def _is_output(path: Path) -> bool:
    """Recognise what lexpack stored: a dataset built into a source's folder is no part of it."""
    if path.name == MANIFEST:
        return any(DATA_FOLDER.fullmatch(each.name) for each in path.parent.iterdir())
    return any(map(DATA_FOLDER.fullmatch, path.parts[-2:]))


def _class_list(folder: Path) -> Path | None:
    found = sorted(each for each in folder.iterdir() if each.name.lower() in _CLASS_LISTS)
    if len({each.read_bytes() for each in found}) > 1:
        raise InputError(f"{folder} has class lists that differ, {_names(found)}; keep one.")
    return found[0] if found else None


def _names(paths: Sequence[Path]) -> str:
    return quote([each.name for each in paths])


def _are_shards(paths: Sequence[Path]) -> bool:
    """Tell whether the names differ only in their numbers, as `train-00001-of-00004` do."""
    return len({re.sub(r"\d+(-[0-9a-f]{16})?", "0", each.name) for each in paths}) == 1


def in_order(paths: Sequence[Path]) -> list[Path]:
    """Sort paths the same way on every system, with `2` before `10`."""
    return sorted(
        paths, key=lambda e: (re.sub(r"\d+", lambda n: n[0].zfill(20), e.as_posix()), e.as_posix())
    )


def find(path: Path) -> Found:
    """Find the splits of a file, a folder or a glob."""
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        return Found({"train": [path]}, _class_list(path.parent) if split_of(path) else None)
    if path.exists():
        raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
    matches = in_order([Path(each) for each in glob.glob(str(path), recursive=True)])  # noqa: PTH207
    files = [each for each in matches if each.is_file() and _is_data(each)]
    if not files:
        is_glob = any(mark in str(path) for mark in "*?[")
        raise InputError(f"No data file matches {path}." if is_glob else f"{path} does not exist.")
    splits: dict[str, list[Path]] = {}
    for file in files:
        splits.setdefault(split_of(file) or "train", []).append(file)
    has_splits = any(map(split_of, files)) and len({file.parent for file in files}) == 1
    if len(splits) > 1 and (others := [file for file in files if not split_of(file)]):
        raise InputError(f"{path} also matches {_names(others)}, of no split. Narrow the pattern.")
    return Found(splits, _class_list(files[0].parent) if has_splits else None)


def _in_folder(folder: Path) -> Found:
    entries = _entries(folder)
    files = [each for each in entries if not each.is_dir()]
    folders = [each for each in entries if each.is_dir()]
    # A class may be called `test`, but only splits come with a `train`.
    named = [each for each in folders if split_of(each)] if _has_train(folders) else []
    named = [each for each in files if split_of(each)] + named
    nested = [each for each in folders if _is_source(each)]
    rivals = [each for each in files if not (folders and _describes_classes(each))]
    if named:
        splits: dict[str, list[Path]] = {}
        for each in named:
            splits.setdefault(str(split_of(each)), []).append(each)
        found = Found({name: _parts(name, paths) for name, paths in splits.items()})
    elif len(folders) > 1 and not nested:
        named, found = folders, Found({"train": [folder]})
    elif not rivals and len(named := folders if len(folders) == 1 else _with_train(nested)) == 1:
        found = _in_folder(named[0])
    elif files and _are_shards(files) and not nested:
        named, found = files, Found({"train": files})
    else:
        raise InputError(
            f"{folder} holds {_names(entries) if entries else 'no data'}. Give one file, folder or "
            "glob, put train, dev and test in the files' names, or make one folder for each class."
        )
    if others := [each for each in entries if each not in named and not _describes_classes(each)]:
        log.warning("Not read, since their names give no split: %s in %s.", _names(others), folder)
    return Found(found.splits, found.class_list or _class_list(folder))


def _describes_classes(path: Path) -> bool:
    """Recognise a file such as `categories.json`, which is too small to be missed as data."""
    is_small = path.is_file() and path.stat().st_size < 2**16
    return is_small and words_of(path.name)[0] in _CLASS_WORDS


def _has_train(entries: Sequence[Path]) -> bool:
    return any(split_of(each) == "train" for each in entries)


def _with_train(folders: Sequence[Path]) -> list[Path]:
    return [each for each in folders if _has_train(_entries(each))]


def _is_source(folder: Path) -> bool:
    """Tell a folder of splits, or of class folders, from the folder of one class."""
    if len(list(islice(folder.iterdir(), _MANY))) == _MANY:
        return False
    entries = _entries(folder)
    if len(entries) > 1 and all(each.is_dir() for each in entries):
        return True
    return len(entries) < 20 and _has_train(entries)  # Of many texts, one may be about trains.


def class_folders(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if each.is_dir()]


def _entries(folder: Path) -> list[Path]:
    """List what may be data."""
    return in_order(
        [
            each
            for each in folder.iterdir()
            if (
                not (is_hidden(each) or _is_output(each) or (each / MANIFEST).is_file())
                if each.is_dir()
                else _is_data(each)
            )
        ]
    )


def _parts(split: str, paths: list[Path]) -> list[Path]:
    if not _are_shards(paths):
        raise InputError(
            f"{paths[0].parent} has several candidates for the {split} split: {_names(paths)}. "
            "Choose with a glob, or move the others away."
        )
    return [part for path in paths for part in (parts_of(path) if path.is_dir() else [path])]


def parts_of(folder: Path) -> list[Path]:
    """Return the files of a folder that is one split, or the folder if it has class folders."""
    entries = _entries(folder)
    if not entries:
        raise InputError(f"{folder} holds no data.")
    files = [each for each in entries if not each.is_dir()]
    if len(files) == len(entries):
        return files
    if files:
        log.warning(
            "Not read, since they are in no class's folder: %s in %s.", _names(files), folder
        )
    return [folder]


def read_classes(path: Path, encoding: str) -> ClassList:
    """Read one class name a line."""
    try:
        text = b"".join(TextFile(path, encoding).stream()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise undecodable(path, error) from None
    names = [name.strip() for name in re.split(r"\r\n?|\n", text) if name.strip()]
    if not names:
        raise InputError(f"{path} names no classes. Write one a line, or remove the file.")
    if len(set(names)) < len(names):
        twice = next(name for at, name in enumerate(names) if name in names[:at])
        raise InputError(f"{path} names the class {quote(twice)} twice. Write each class once.")
    return ClassList(tuple(names), path)
