"""`lexpack info`, in the terminal and as a page."""

import json
from html.parser import HTMLParser

import pytest

import lexpack
from lexpack.report.page import write_page
from lexpack.sample import SAMPLE

MARKUP = '<script>alert("体育")</script><img/src=x>&amp;{title}\x1b[2J'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def folder(tmp_path):
    return lexpack.build(SAMPLE, tmp_path / "headlines").path


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_the_terminal_shows_each_split_and_class(cli, folder):
    run = cli("info", folder, "--max-length", 10)
    lines = [line.split() for line in run.out.splitlines()]
    assert run.code == 0
    assert ["rows", "240", "40", "40"] in lines
    assert ["sports", "60", "(25.00%)", "10", "(25.00%)", "10", "(25.00%)"] in lines
    assert "rows cut at 10" in run.out and "Verified" not in run.out


def test_json_is_what_python_gets(cli, folder, tmp_path):
    run = cli("info", folder, "--json", "--verify", "--html", tmp_path / "page.html")
    assert json.loads(run.out) == {**lexpack.info(folder), "verified": True}


def test_verify_names_a_changed_shard(cli, folder):
    assert "Verified" in cli("info", folder, "--verify").out
    damage(shard := next(folder.rglob("*.arrow")))
    run = cli("info", folder, "--verify")
    assert (run.code, run.out) == (1, "") and shard.name in run.err


def test_verify_takes_a_matrix_too(cli, tmp_path):
    lexpack.BowCorpus.create(tmp_path / "matrix", [[(0, 1)], [(2, 3)]])
    report = json.loads(cli("info", tmp_path / "matrix", "--verify", "--json").out)
    assert (report["kind"], report["verified"]) == ("matrix", True)
    assert "not a dataset" in cli("info", tmp_path / "matrix", "--html", tmp_path / "p.html").err
    damage(next(tmp_path.rglob("*.arrow")))
    assert cli("info", tmp_path / "matrix", "--verify").code == 1


def test_a_raw_source_is_told_to_build_first(cli):
    run = cli("info", SAMPLE)
    assert run.code == 1 and "lexpack build" in run.err


def test_the_page_never_replaces_another_kind_of_file(cli, folder, tmp_path):
    (tmp_path / "train.txt").write_text("precious")
    assert cli("info", folder, "--html", tmp_path / "train.txt").code == 1
    assert (tmp_path / "train.txt").read_text() == "precious"


def test_users_text_stays_text_and_the_page_loads_nothing(cli, tmp_path):
    rows = [(MARKUP, MARKUP), (MARKUP, "财经")]
    lexpack.build({"train": rows, "test": rows}, tmp_path / "a&lt;b", tokenizer="word")
    run = cli("info", tmp_path / "a&lt;b", "--html", tmp_path / "page.html")
    assert run.code == 0 and "\x1b" not in run.out
    page = Page(tmp_path / "page.html")
    assert page.texts.count(MARKUP) == 7  # One label, and two examples of each finding.
    assert {"财经", "a&lt;b"} <= set(page.texts)
    assert page.tags.count("polyline") == 4
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert not any("url(" in text or str(tmp_path) in text for text in page.texts)


@pytest.mark.parametrize(
    "source",
    [
        ["a"],
        [("", "x")],
        {"train": [("a", "x")], "test": []},
        {"train": [("a", "x")], "test": ["b " * 100_000]},
    ],
)
def test_the_smallest_datasets_have_a_page(cli, tmp_path, source):
    data = lexpack.build(source, tmp_path / "data")
    assert cli("info", data.path).code == 0
    write_page(lexpack.info(data), tmp_path / "page.html")
    assert Page(tmp_path / "page.html").tags.count("svg") == 2
