"""`lexpack info`."""

from pathlib import Path
from typing import Annotated

import typer

import lexpack
from lexpack.cli.terminal import JsonFlag, note, print_json, print_table, printable
from lexpack.errors import InputError

_VERIFIED = "Verified: every file matches its checksum."


def info(
    dataset: Annotated[Path, typer.Argument(help="A built dataset; or a matrix or model folder.")],
    max_length: Annotated[int | None, typer.Option(help="Say what this limit cuts.")] = None,
    html: Annotated[Path | None, typer.Option(help="Also write a page with plots here.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's checksum.")] = False,
    json: JsonFlag = False,
) -> None:
    """Show a dataset's labels, lengths, coverage, duplicates and leaks."""
    from lexpack.report import page, tables
    from lexpack.store.manifest import stored_kind

    if html is not None and html.suffix.lower() not in (".html", ".htm") and html.exists():
        raise InputError(f"{html} exists and is not a page. Give --html a name that ends in .html.")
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


def _describe_files(folder: Path, kind: str, *, verify: bool, json: bool) -> None:
    from lexpack.store.reading import Stored

    stored = Stored.open(folder, kind)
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
