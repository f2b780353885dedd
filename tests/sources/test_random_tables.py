"""Random tables in random layouts: each gives exactly its rows or stops, and never other rows."""

import csv
import gzip
import io
import json
import random
from dataclasses import dataclass

import pyarrow as pa
import pytest
from pyarrow import parquet

import lexpack

WORDS = (
    "the a we it this was is not very and but so film match rain market team price night plot "
    "great dull late early won lost fell rose again today never always 3 12 2019 10% it's don't "
    "Paris Friday good bad music cheap battery screen hotel room staff food slow quick love hate"
)
IDEOGRAPHS = "今天下雨记得带伞股市大涨球队夺冠味道不错送餐太慢电影好看房间干净服务态度很差价格便宜"
LABEL_SETS = [
    ["0", "1"],
    ["1", "2", "3", "4", "5"],
    ["-1", "0", "1"],
    ["pos", "neg"],
    ["sport", "weather", "finance"],
    ["体育", "财经", "娱乐"],
    ["card_lost", "top_up", "get_refund", "pin_blocked"],
    ["World News", "Local Sport", "Sci/Tech"],
    [f"class{number}" for number in range(30)],
]
HEADERS = [("text", "label"), ("review", "sentiment"), ("Sentence", "Category"), ("正文", "类别")]
SEPARATED = {"csv": ",", "semicolons": ";", "bars": "|", "tsv": "\t", "quoted": "\t"}
LAYOUTS = [*SEPARATED, "csv", "tsv", "jsonl", "json", "parquet", "fasttext", "label-first", "lines"]


@dataclass
class Written:
    name: str
    content: bytes
    rows: list


def random_text(rng, is_chinese, length):
    count = rng.randint(max(length // 3, 1), length)
    if is_chinese:
        words, space, marks = rng.choices(IDEOGRAPHS, k=2 * count), "", ["，", "。", "！", ",", " "]
    else:
        words, space, marks = rng.choices(WORDS.split(), k=count), " ", [",", ".", "!", ";", ":"]
    words = [word + rng.choice(marks) * (rng.random() < 0.08) for word in words]
    if rng.random() < 0.05:
        at = rng.randrange(len(words))
        words[at] = f'"{words[at]}"'
    return space.join(words).strip()


def random_table(rng):
    size = round(3 * 1000 ** rng.random())
    labels, is_chinese, length = rng.choice(LABEL_SETS), rng.random() < 0.3, rng.choice([6, 12, 40])
    rows = [(random_text(rng, is_chinese, length), rng.choice(labels)) for _ in range(size)]
    if rng.random() < 0.5:
        rows.sort(key=lambda row: labels.index(row[1]))
    layout = rng.choice(LAYOUTS)
    if layout in ("fasttext", "label-first"):
        prefix = "__label__" * (layout == "fasttext")
        rows = [(text, label.replace(" ", "_")) for text, label in rows]
        name, content = "a.txt", "".join(f"{prefix}{label} {text}\n" for text, label in rows)
    elif layout == "lines":
        rows = [(text, None) for text, _ in rows]
        name, content = "a.txt", "".join(f"{text}\n" for text, _ in rows)
    else:
        header, table = with_columns(rng, rows)
        records = [dict(zip(header, row, strict=True)) for row in table]
        if layout == "parquet":
            parquet.write_table(pa.Table.from_pylist(records), sink := io.BytesIO())
            return Written("a.parquet", sink.getvalue(), rows)
        name, content = f"a.{layout}", json.dumps(records, indent=rng.choice([None, 1]))
        if layout == "jsonl":
            content = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)
        elif layout != "json":
            name, content = separated(rng, layout, [header] * (rng.random() < 0.6) + table)
    content = rng.choice(["", "", "\ufeff"]) + content.replace("\n", rng.choice(["\n", "\r\n"]))
    if rng.random() < 0.1:
        return Written(f"{name}.gz", gzip.compress(content.encode()), rows)
    return Written(name, content.encode(), rows)


def with_columns(rng, rows):
    columns = list(zip(rng.choice(HEADERS), zip(*rows, strict=True), strict=True))
    rng.shuffle(columns)
    if rng.random() < 0.3:
        first = rng.choice([0, 1, 5000])
        columns.insert(0, ("id", range(first, first + len(rows))))
    header, cells = zip(*columns, strict=True)
    return header, list(zip(*cells, strict=True))


def separated(rng, layout, table):
    if layout == "tsv":
        name = rng.choice(["a.tsv", "a.txt"])
        return name, "".join("\t".join(map(str, row)) + "\n" for row in table)
    quoting = csv.QUOTE_ALL if layout == "quoted" or rng.random() < 0.2 else csv.QUOTE_MINIMAL
    out = io.StringIO()
    writer = csv.writer(out, delimiter=SEPARATED[layout], quoting=quoting, lineterminator="\n")
    writer.writerows(table)
    return "a.tsv" if layout == "quoted" else rng.choice(
        ["a.csv", "a.csv", "a.txt"]
    ), out.getvalue()


@pytest.mark.parametrize("seed", range(6))
def test_a_table_gives_exactly_its_rows_or_stops(built, write, seed):
    stops = 0
    for number in range(50):
        table = random_table(random.Random(f"{seed}/{number}"))
        path = write(table.name, table.content)
        try:
            rows = built(path)
        except lexpack.InputError:
            stops += 1
            continue
        assert rows == table.rows, number
        assert built(path, **lexpack.build(path).reading) == rows, number
    assert stops <= 8  # Stopping is safe, but it must stay the exception.
