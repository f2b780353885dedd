"""`lexpack build`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.options import SOURCE_FLAGS, flag, with_flags
from lexpack.cli.terminal import JsonFlag, OverwriteFlag, print_json, print_table, printable
from lexpack.errors import InputError, quote
from lexpack.runtime.extras import require

_FLAGS = (
    flag("tokenizer", str, "basic (the default), char, word, jieba or hf:NAME_OR_PATH.", "NAME"),
    flag("lowercase", bool, "Lower-case the tokens. By default, as the tokenizer does."),
    flag("max_size", int, "Keep this many of the most frequent tokens.", "N"),
    flag("min_count", int, "Keep tokens that occur at least this often.", "N"),
    flag("specials", str, "Where padding and unknown go. By default, first.", "first|last"),
    flag(
        "count_splits", list[str], "Count tokens here and not on train. Repeat for more.", "SPLIT"
    ),
    flag("vocab", Path, "Use this vocabulary as it is.", "PATH"),
    flag("extend", bool, "Add new tokens and labels to --vocab, moving no id."),
    *SOURCE_FLAGS,
    flag("seed", int, "Decides which rows --dev and --test take.", "N"),
    flag("add_tokens", Path, "Append these words, one a line.", "FILE"),
    flag("stop_words", Path, "Leave out these words, one a line.", "FILE"),
    flag("keep_tokens", Path, "Keep these words, one a line, whatever the limits.", "FILE"),
    flag("min_docs", int, "Keep tokens that are in at least this many rows.", "N"),
    flag("max_doc_fraction", float, "Keep tokens that are in at most this share of rows.", "SHARE"),
    flag("rank_by", str, "Order tokens by occurrences or by rows.", "count|documents"),
    flag("pretrained", Path, "A vector file whose words guide the vocabulary.", "FILE"),
    flag("pretrained_mode", str, "Keep its words however rare, or no others.", "rescue|restrict"),
    flag("add_pretrained", int, "Append its first N words, or all for -1.", "N"),
    flag("unpadded", list[str], "Namespaces without padding or unknown. Repeatable.", "PATTERN"),
    flag("pad_token", str, "How padding is spelled.", "TOKEN"),
    flag("unk_token", str, "How unknown is spelled.", "TOKEN"),
)


@with_flags(_FLAGS)
def build(
    source: Annotated[str, typer.Argument(help="A file, a folder or a glob.")],
    out: Annotated[Path, typer.Argument(help="The dataset's folder.")],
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
            source, out, executor=executor, overwrite=overwrite, **settings | options
        )
    splits = {
        name: {"rows": len(corpus), "tokens": int(corpus.lengths().sum())}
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
