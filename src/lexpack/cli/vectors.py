"""`lexpack vectors`."""

from pathlib import Path
from typing import Annotated

import typer

import lexpack
from lexpack.cli.terminal import JsonFlag, print_json, print_table, printable
from lexpack.errors import check_choice


def vectors(
    dataset: Annotated[Path, typer.Argument(help="A built dataset, or a vocabulary file.")],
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
