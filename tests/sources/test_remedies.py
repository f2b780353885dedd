"""Each remedy that a message gives is pasted into the command, and must then work."""

import json
import re
import shlex

import pytest

import lexpack

TEXTS = [f"{word} kept going until day {at}" for at in range(120) for word in ("play", "rain")]
LABELS = ["sport", "weather"] * 120
ROWS = list(zip(TEXTS, LABELS, strict=True))
WET = [*ROWS, ('so "wet", they said', "weather")]


def lines(pattern, rows=ROWS, **more):
    return "".join(pattern.format(*row, n=at, **more) + "\n" for at, row in enumerate(rows))


def jsonl(records):
    return "".join(json.dumps(each) + "\n" for each in records)


# Each file, and the rows that one of its message's lines must give.
FILES = {
    "at.txt": (lines("{0}@{1}"), ROWS),
    "last.txt": (lines("{0} pos"), [(text, "pos") for text in TEXTS]),
    "single.csv": ("'text','label'\n" + lines("'{0}','{1}'"), ROWS),
    "late-single.csv": (lines("{0},{1}") + "'so, wet',weather\n", [*ROWS, ("so, wet", "weather")]),
    "escaped.csv": (lines("{0},{1}") + '"so \\"wet\\", they said",weather\n', WET),
    "header.tsv": ("wording\tmood\n" + lines("{0}\t{1}"), ROWS),
    "short.tsv": ("Wow\tjoy\n" + lines("{0}\t{1}"), [("Wow", "joy"), *ROWS]),
    "texts.csv": ("the title,body,label\n" + lines("{0},and so {0},{1}"), ROWS),
    "labels.csv": ("text,topic,sentiment\n" + lines("{0},{1},good"), ROWS),
    "names.csv": ("text,label\n" + lines("{0},u{n}"), [(e, f"u{n}") for n, e in enumerate(TEXTS)]),
    "scores.csv": ("text,score\n" + lines("{0},0.{n}"), [(text, None) for text in TEXTS]),
    "folds.csv": ("text,label,split\n" + lines("{0},{1},{n}"), ROWS),
    "nested.jsonl": (jsonl({"a": {"text": a}, "b": [{"label": b}]} for a, b in ROWS), ROWS),
    "late.jsonl": (
        jsonl([*({"text": e} for e in TEXTS), {"text": "late", "label": "x"}]),
        [("late", "x")],
    ),
    "spaced.txt": (lines("__label__my {1}\t{0}"), [(a, f"my {b}") for a, b in ROWS]),
    "comma.txt": (lines("__label__{1},{0}"), ROWS),
}


def stored_rows(folder):
    data = lexpack.load(folder)
    tokens, labels = data.vocab["tokens"], data.vocab.get("labels")
    return [
        ("".join(tokens.decode(row["input_ids"])), labels and labels.tokens[row["labels"]])
        for row in data["train"]
    ]


@pytest.mark.parametrize("name", FILES)
def test_every_line_of_flags_builds_and_one_gives_the_rows(cli, write, tmp_path, name):
    content, expected = FILES[name]
    command = [
        "build",
        write(name, content),
        tmp_path / "out",
        "--tokenizer",
        "char",
        "--overwrite",
    ]
    stopped = cli(*command)
    assert stopped.code == 1
    results = []
    for flags in re.findall(r"^  (--.*)$", stopped.err, re.MULTILINE):
        run = cli(*command, *shlex.split(flags))
        assert run.code == 0, (flags, run.err)
        results.append(stored_rows(tmp_path / "out"))
    assert expected in results


@pytest.mark.parametrize(
    ("name", "content", "advice", "flags", "expected"),
    [
        ("a.tsv", lines("{0}\t{1}") + "no label\n", "--skip-bad-rows", ["--skip-bad-rows"], ROWS),
        ("a.csv", lines("{0},{1}") + "a,b,c\n", "--skip-bad-rows", ["--skip-bad-rows"], ROWS),
        (
            "a.csv",
            lines('"{0},{1}'),
            "give '' to --quote",
            ["--quote", ""],
            [(f'"{a}', b) for a, b in ROWS],
        ),
        ("a.txt", lines("{0}\t{1}").encode("utf-16"), "--encoding", ["--encoding", "utf-16"], ROWS),
        ("a.yml", lines("{0}\t{1}"), "--format", ["--format", "tsv"], ROWS),
        (
            "a.tsv",
            lines("{0}\t{1}") + lines("a\t{0}\t{1}"),
            "--separator",
            ["--separator", "\\t"],
            ROWS + [(f"a\t{a}", b) for a, b in ROWS],
        ),
    ],
    ids=range(6),
)
def test_advice_in_words(cli, write, tmp_path, name, content, advice, flags, expected):
    command = ["build", write(name, content), tmp_path / "out", "--tokenizer", "char"]
    assert advice in cli(*command).err
    assert cli(*command, *flags).code == 0
    assert stored_rows(tmp_path / "out") == expected


def test_the_files_that_a_message_names_can_be_given(cli, write, tmp_path):
    for name in ("my data/train.tsv", "my data/test.tsv", "my data/more.tsv"):
        folder = write(name, lines("{0}\t{1}")).parent
    named = cli("build", folder, tmp_path / "out").err.rpartition("folder: ")[2]
    assert cli("build", *shlex.split(named), tmp_path / "out").code == 0
    assert list(lexpack.load(tmp_path / "out")) == ["train", "test"]


def test_bad_rows_are_not_skipped_where_another_dialect_fits(cli, write, tmp_path):
    path = write("a.csv", FILES["late-single.csv"][0])
    run = cli("build", path, tmp_path / "out", "--skip-bad-rows")
    assert run.code == 1
    assert "--quote" in run.err
