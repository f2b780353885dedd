"""`lexpack build`, `show` and `info`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lexpack
from lexpack.cli.options import as_source, place_argument, with_options
from lexpack.cli.terminal import (
    HtmlOption,
    JsonFlag,
    OverwriteFlag,
    check_page_path,
    note,
    print_json,
    print_table,
    printable,
)
from lexpack.errors import InputError, check_choice, quote, require
from lexpack.options import BuildOptions
from lexpack.storage.paths import Location

if TYPE_CHECKING:
    from lexpack.dataset.corpus import Corpus

_KEYS = {"input_ids": "tokens", "labels": "label"}

_VERIFIED = "Verified: every file matches its checksum."


@with_options(BuildOptions)
def build(
    source: Annotated[list[str], typer.Argument(help="Files, folders, globs or URLs.")],
    out: Annotated[Any, place_argument("The dataset's folder or URL.")],
    config: Annotated[
        Path | None, typer.Option(help="Settings and fields in TOML. Flags win.", metavar="FILE")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Turn labelled text into a vocabulary and a sharded corpus."""
    settings = lexpack.read_config(config) if config else {}
    with _executor(scheduler) as executor:
        data = lexpack.build(
            as_source(source), out, executor=executor, overwrite=overwrite, **settings | options
        )
    splits = {
        name: {"rows": len(corpus), "tokens": corpus.shards.items("input_ids")}
        for name, corpus in data.items()
    }
    sizes = {namespace: len(lexicon) for namespace, lexicon in data.vocab.items()}
    if as_json:
        print_json({"path": str(out), "splits": splits, "vocabulary": sizes})
        return
    print_table(
        ("split", "rows", "tokens"), [(name, *each.values()) for name, each in splits.items()]
    )
    listed = ", ".join(f"{size:,} {namespace}" for namespace, size in sizes.items())
    print(printable(f"Vocabulary: {listed}. Stored in {out}."))


def _executor(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    distributed = require("distributed", "dask")
    try:
        distributed.comm.get_address_host_port(scheduler)
    except ValueError as error:
        raise InputError(f"--scheduler is {quote(scheduler)}; give tcp://HOST:PORT.") from error
    client: AbstractContextManager[Any] = distributed.Client(scheduler)
    return client


def show(
    dataset: Annotated[Any, place_argument("The dataset's folder or URL.")],
    split: Annotated[
        str | None, typer.Option(help="By default, the first.", metavar="NAME")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many rows; 0 for all.", metavar="N")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Print a dataset's first rows as tokens and label names."""
    data = lexpack.load(dataset)
    split = split or next(iter(data))
    check_choice("--split", split, data)
    corpus = data[split]
    for index in range(min(limit or len(corpus), len(corpus))):
        row = _decoded(corpus, index)
        if as_json:
            print_json(row)
        else:
            label = [_words(row.pop("label"), ",")] if "label" in row else []
            print("\t".join([*label, *(_words(value, " ") for value in row.values())]))


def _decoded(corpus: Corpus, index: int) -> dict[str, Any]:
    item, row = corpus[index], dict[str, Any]()
    for column in corpus.columns:
        key = _KEYS.get(column.name) or column.name.replace("input_ids", "tokens")
        lexicon = corpus.vocab[column.namespace]
        if column.kind == "label":
            row[key] = lexicon.decode([item[column.name]])[0]
        elif column.kind in ("tokens", "tags", "labels"):
            row[key] = lexicon.decode(item[column.name])
    return row


def _words(value: str | list[str], separator: str) -> str:
    return printable(value if isinstance(value, str) else separator.join(value))


def info(
    dataset: Annotated[Any, place_argument("A built dataset; or a matrix or model folder.")],
    max_length: Annotated[int | None, typer.Option(help="Say what this limit truncates.")] = None,
    html: HtmlOption = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's checksum.")] = False,
    json: JsonFlag = False,
) -> None:
    """Show a dataset's labels, lengths, coverage, duplicates and leaks."""
    from lexpack.report import page, tables
    from lexpack.storage.manifest import stored_kind

    check_page_path(html)
    kind = stored_kind(dataset)
    if kind is None and dataset.exists():
        raise InputError(f"{dataset} is not a built dataset. Make one first with lexpack build.")
    if kind not in (None, "dataset") and html is None and max_length is None:
        _describe_files(dataset, str(kind), verify=verify, json=json)
        return
    data = lexpack.load(dataset)
    if verify:
        data.verify()
    report = lexpack.info(data, max_length=max_length)
    if html is not None:
        page.write_page(report, html)
        note(f"Wrote {html}.")
    if json:
        print_json({**report, "verified": verify})
        return
    sizes = (f"{size:,} {namespace}" for namespace, size in report["vocabulary"].items())
    print(printable(f"Vocabulary: {', '.join(sizes)}"))
    for table in tables.tables(report):
        print()
        print_table(*table)
    if verify:
        print(f"\n{_VERIFIED}")


def _describe_files(folder: Location, kind: str, *, verify: bool, json: bool) -> None:
    from lexpack.storage.manifest import Stored

    stored = Stored.open(folder, kind, lazy=True)
    if verify:
        stored.verify()
    files, size = len(stored.files), sum(entry.size for entry in stored.files.values())
    if json:
        path = str(stored.root)
        print_json({"path": path, "kind": kind, "files": files, "bytes": size, "verified": verify})
        return
    print(printable(f"A lexpack {kind}: {size:,} bytes in {files:,} files."))
    if verify:
        print(_VERIFIED)
