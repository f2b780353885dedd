"""Writes the reference pages from the docstrings and the command line's own help.

Run `make reference`. With `--check`, it only fails if a page is out of date.
"""

import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from typer.main import get_command

import lexpack
from lexpack.cli.app import parser_for

NOTE = "<!-- `make reference` writes this page from the source. Do not edit it. -->"
# The names in each section of the Python page.
SECTIONS = {
    "Datasets": "build build_vocab load read_config Dataset Corpus Batches Encoder",
    "Fields": "Text Label MultiLabel Tags",
    "Vocabularies": "Vocabulary Lexicon",
    "Classifiers": "Classifier audit info write_page",
    "Results": "models.metrics.Evaluation models.explanation.Explanation report.audit.Audit",
    "Word vectors": "load_vectors vector_words Vectors",
    "Bags of words": "read_bow BowCorpus",
    "scikit-learn": "sklearn.TextClassifier sklearn.TextVectorizer",
    "Serving": "serve.serve serve.create_app serve.Limits",
    "Errors": "LexpackError InputError ConflictError DamagedError StoreError MissingExtraError",
}
# Only lexpack itself calls these constructors, and these members.
NOT_CONSTRUCTED = "Dataset Corpus Batches Encoder Classifier Evaluation Explanation Audit BowCorpus"
INTERNAL = (
    "Dataset.open Encoder.read Encoder.save Encoder.checked Encoder.tokenizer Text.loaded "
    "Text.template Text.ends_in Text.changed Lexicon.interner Lexicon.attributes Lexicon.words "
    "Encoder.check Lexicon.is_ordinary Lexicon.with_document_counts BowCorpus.from_ids "
    "Audit.explainer"
)
HEADINGS = {"Args": "argument", "Options": "option", "Attributes": "attribute", "Raises": "raises"}


def table(header: str, rows: list[tuple[str, str]]) -> str:
    cells = ((name.replace("|", r"\|"), text.replace("|", r"\|")) for name, text in rows)
    return "\n".join(
        [f"| {header} | meaning |", "|---|---|", *(f"| {a} | {b} |" for a, b in cells)]
    )


def documentation(thing: Any) -> Iterator[str]:
    """Yield a docstring's paragraphs. A section such as `Args:` becomes a table."""
    for paragraph in re.split(r"\n\s*\n(?=\S)", inspect.getdoc(thing) or ""):
        title, _, body = paragraph.partition(":\n")
        if title in HEADINGS:
            entries = re.findall(r"^    ([*\w]+): (.*(?:\n        .*)*)", body, re.MULTILINE)
            yield table(HEADINGS[title], [(f"`{a}`", " ".join(b.split())) for a, b in entries])
        else:
            yield paragraph


def signature(function: Any) -> str:
    """Return the parameters without their types, which the text explains better."""
    own = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    kept = [e.replace(annotation=e.empty) for e in own if e.name not in ("self", "cls")]
    return re.sub(r"<class '([\w.]+)'>", r"\1", str(inspect.Signature(kept)))


def members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        is_hidden = name[0] == "_" and name != "__call__"
        if is_hidden or f"{kind.__name__}.{name}" in INTERNAL.split():
            continue
        is_value = isinstance(member, property | cached_property)
        function = getattr(member, "__func__", member)
        if is_value or (inspect.isfunction(function) and function.__module__.startswith("lexpack")):
            yield f"#### `{kind.__name__}.{name}{'' if is_value else signature(function)}`"
            yield from documentation(member if is_value else function)


def python_page() -> Iterator[str]:
    listed = {name for names in SECTIONS.values() for name in names.split()}
    assert listed >= set(lexpack.__all__), set(lexpack.__all__) - listed
    yield "# Python reference"
    yield "The names are in `lexpack`. See also [`lexpack.thucnews`](../moving/thucnews.md)."
    for section, names in SECTIONS.items():
        yield f"## {section}"
        for dotted in names.split():
            module, _, name = f"lexpack.{dotted}".rpartition(".")
            thing = getattr(import_module(module), name)
            is_called = section != "Errors" and name not in NOT_CONSTRUCTED.split()
            title = name if section == "Results" else dotted
            yield f"### `{title}{signature(thing) if is_called else ''}`"
            yield from documentation(thing)
            if section == "Fields" and name != "Text":
                yield from list(documentation(thing.__base__))[1:]  # Their common attributes.
            yield from members(thing) if isinstance(thing, type) else ()


def commands_page() -> Iterator[str]:
    yield "# Command reference"
    yield "`lexpack COMMAND --help` prints the same. A flag is the Python keyword of that name."
    for name, command in get_command(parser_for()).commands.items():
        words, rows = [], []
        for each in command.params:
            if each.param_type_name == "argument":
                word = (each.metavar or each.name).upper() + "..." * (each.nargs < 0)
                words.append(word if each.required else f"[{word}]")
            else:
                word = " ".join(
                    filter(None, [", ".join(each.opts + each.secondary_opts), each.metavar])
                )
            has_default = each.show_default and each.default not in (None, False, ())
            rows.append((f"`{word}`", f"{each.help}{f' Default: `{each.default}`.' * has_default}"))
        yield f"## `lexpack {' '.join([name, *words])}`"
        yield inspect.cleandoc(command.help)
        yield from [table("argument or flag", rows)] * bool(rows)


def main() -> None:
    for name, page in (("python", python_page), ("commands", commands_page)):
        path, text = Path(__file__).with_name(f"{name}.md"), "\n\n".join([NOTE, *page()]) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date. Run: make reference")


if __name__ == "__main__":
    main()
