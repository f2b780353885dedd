"""`lexpack vocab`, `vectors` and `convert`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import lexpack
from lexpack.cli.options import place_argument
from lexpack.cli.terminal import (
    JsonFlag,
    OverwriteFlag,
    print_json,
    print_table,
    printable,
    results_beside,
)
from lexpack.errors import ConflictError, InputError, check_choice
from lexpack.storage.files import check_replaceable
from lexpack.storage.paths import is_stream

_FORMATS = "lexpack, allennlp, lines, pickle or gensim"

_TARGETS = ("uci", "low", "mm", "matrix", "dataset")


def vocab(
    source: Annotated[
        Any, place_argument("A vocabulary file or folder, a dataset or a model.", "IN")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file or folder to write.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help=f"{_FORMATS}. By default pickle for .pkl, lines for .txt, and otherwise lexpack.",
        ),
    ] = None,
    from_: Annotated[
        str | None,
        typer.Option("--from", metavar="FORMAT", help="The format of IN, if it is not recognised."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Write only this namespace, or give this name to IN's one.")
    ] = None,
    pad_token: Annotated[str | None, typer.Option(help="How IN spells padding.")] = None,
    unk_token: Annotated[str | None, typer.Option(help="How IN spells unknown.")] = None,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
) -> None:
    """Convert a vocabulary to another format. Ids stay, but gensim gets those of `convert`."""
    from lexpack.vocab.formats import files as formats

    is_taken = any(out.iterdir()) if out.is_dir() else out.exists() and not is_stream(out)
    if is_taken and not overwrite:
        raise ConflictError(f"{out} already exists. To replace it, use --overwrite.")
    for flag, value in (("--to", to), ("--from", from_)):
        if value is not None:
            check_choice(flag, value, formats.FORMATS)
    loaded = formats.read(source, from_, namespace or "tokens", pad_token, unk_token)
    written = {
        name: {"size": len(lexicon), "pad_id": lexicon.pad_id, "unk_id": lexicon.unk_id}
        for name, lexicon in formats.write(loaded, out, to, namespace).items()
    }
    with results_beside(out):
        if json:
            print_json(written)
            return
        print_table(
            ("namespace", "size", "pad id", "unknown id"),
            [
                (name, *("-" if each is None else each for each in facts.values()))
                for name, facts in written.items()
            ],
        )


def vectors(
    dataset: Annotated[Any, place_argument("A built dataset, or a vocabulary file.")],
    vectors: Annotated[Path, typer.Argument(help="word2vec, GloVe or fastText .vec vectors.")],
    out: Annotated[Path, typer.Argument(help="The .npz, .npy or .safetensors file to write.")],
    namespace: Annotated[str, typer.Option(help="Whose ids the rows follow.")] = "tokens",
    member: Annotated[str | None, typer.Option(help="The file to read from an archive.")] = None,
    seed: Annotated[int, typer.Option(help="Fixes the rows of tokens without a vector.")] = 0,
    json: JsonFlag = False,
) -> None:
    """Make a dataset's embedding matrix from pretrained word vectors."""
    from lexpack.vectors.saved import matrix_format

    matrix_format(out)  # Refuse a wrong name before the long read, not after.
    vocab = lexpack.Vocabulary.load(dataset)
    check_choice("--namespace", namespace, list(vocab))
    loaded = lexpack.load_vectors(vectors, vocab[namespace], seed=seed, member=member)
    loaded.save(out)
    (rows, width), found, missing = loaded.matrix.shape, int(loaded.found.sum()), loaded.missing()
    if json:
        print_json(
            {
                "path": str(out),
                "rows": rows,
                "width": width,
                "found": found,
                "coverage": loaded.coverage,
                "token_coverage": loaded.token_coverage,
                "duplicates": loaded.duplicates,
                "missing": [{"token": token, "count": count} for token, count in missing],
            }
        )
        return
    print(printable(f"Wrote {out}: {rows:,} × {width:,}, with {found:,} rows from the file."))
    by_token = "" if loaded.token_coverage is None else f", {loaded.token_coverage:.2%} by token"
    print(f"Coverage: {loaded.coverage:.2%} by type{by_token}.")
    if missing:
        print()
        print_table(("most frequent misses", "count"), [(repr(t), n) for t, n in missing])


def _flag(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


def convert(
    source: Annotated[Any, place_argument("A dataset, a matrix, or a uci, low or mm file.", "IN")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file or folder to write.")],
    to: Annotated[
        str | None, _flag("uci, low, mm, matrix or dataset. By default OUT's name tells.")
    ] = None,
    format: Annotated[str | None, _flag("uci, low or mm, where IN's name does not tell.")] = None,
    vocab: Annotated[Path | None, _flag("The words of IN, such as a wordmap.txt.")] = None,
    labels: Annotated[
        Path | None, _flag("A line for each document, in place of IN.labels.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of IN, its words and its labels.")] = "utf-8",
    split: Annotated[str | None, _flag("The split of a dataset to take; train by default.")] = None,
    multi_label: Annotated[
        bool, typer.Option("--multi-label", help="For a dataset: tabs separate several labels.")
    ] = False,
    round_weights: Annotated[
        bool, typer.Option("--round-weights", help="Round weights to the nearest whole number.")
    ] = False,
    replace_spaces: Annotated[
        str | None, _flag("What to write for white space that a word cannot keep.")
    ] = None,
    write_vocab: Annotated[
        Path | None, _flag("Write the words here too; wordmap.txt gives GibbsLDA++'s layout.")
    ] = None,
    empty_documents: Annotated[
        str | None, _flag("skip or keep. By default they are kept, but stop a low file.")
    ] = None,
    shard_size: Annotated[int | None, _flag("Rows in each shard of a matrix; 4096.")] = None,
    dense: Annotated[bool, typer.Option("--dense", help="Store a matrix dense.")] = False,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
) -> None:
    """Convert between datasets, sharded matrices, and UCI, GibbsLDA++ and Matrix Market files.

    Documents keep their order. Words go to OUT.vocab and labels to OUT.labels.
    """
    from lexpack.bow.companions import FORMATS, labels_beside, read_labels, writing_labels
    from lexpack.bow.datasets import from_dataset, to_dataset
    from lexpack.bow.writer import files_replaced
    from lexpack.storage.manifest import stored_kind

    to = _target(out, to)
    if to not in FORMATS:
        _refuse_unused(f"writing a {to}", replace_spaces=replace_spaces, write_vocab=write_vocab)
        _refuse_unused(f"writing a {to}", empty_documents=empty_documents)
    if to == "matrix":
        _refuse_unused("writing a matrix", round_weights=round_weights)
    else:
        _refuse_unused(f"writing {to}", shard_size=shard_size, dense=dense)
    if to != "dataset":
        _refuse_unused(f"writing {to}", multi_label=multi_label)
        replaced = files_replaced(out, write_vocab) if to in FORMATS else [out]
        if labels is None or labels.resolve() != labels_beside(out).resolve():
            replaced.append(labels_beside(out))
        for place in () if overwrite else replaced:
            check_replaceable(place, overwrite=False)

    lines: Iterable[str] | None = None
    if stored_kind(source) == "dataset":
        _refuse_unused("reading a dataset", format=format, vocab=vocab)
        if to == "dataset":
            raise InputError(f"{source} is a dataset already. To copy it, copy the folder.")
        corpus, lines = from_dataset(source, split)
    else:
        _refuse_unused("reading anything but a dataset", split=split)
        corpus = lexpack.read_bow(source, format=format, vocab=vocab, encoding=encoding)
        if labels is None and labels_beside(source).is_file():
            labels = labels_beside(source)
    if labels is not None:
        lines = read_labels(labels, len(corpus), encoding)
    skipped: set[int] = set()
    if empty_documents == "skip":
        skipped.update(corpus.empty_rows(round_weights=round_weights).tolist())
        lines = lines and (line for row, line in enumerate(lines) if row not in skipped)

    if to == "dataset":
        to_dataset(
            corpus,
            lines,
            out,
            multi_label=multi_label,
            round_weights=round_weights,
            overwrite=overwrite,
        )
    elif to == "matrix":
        layout: dict[str, Any] = {} if shard_size is None else {"shard_size": shard_size}
        with writing_labels(out, lines):
            lexpack.BowCorpus.create(out, corpus, dense=dense, overwrite=overwrite, **layout)
    else:
        with writing_labels(out, lines):
            corpus.write(
                out,
                to,
                round_weights=round_weights,
                replace_spaces=replace_spaces,
                vocab=write_vocab,
                empty_documents=empty_documents,
            )

    documents = len(corpus) - len(skipped)
    summary = {"path": str(out), "format": to, "documents": documents, "words": corpus.dim}
    with results_beside(out, write_vocab):
        if json:
            print_json(summary)
        else:
            print(printable(f"{out}: {to}, {documents:,} documents, {corpus.dim:,} words"))


def _target(out: Path, to: str | None) -> str:
    from lexpack.bow.companions import named_format

    if to is None:
        is_folder = out.is_dir() or not out.suffix
        to = "matrix" if is_folder else named_format(out)
    if to is None:
        raise InputError(
            f"The name {out.name} does not tell its format. Give --to: {', '.join(_TARGETS)}."
        )
    check_choice("--to", to, _TARGETS)
    return to


def _refuse_unused(job: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} has no use in {job}; leave it out.")
