"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run(page, tmp_path):
    if "from gensim" in (code := "\n".join(examples(page))):
        pytest.importorskip("gensim")
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_both_readmes_have_the_same_example_and_figures():
    english, chinese = ROOT / "README.md", ROOT / "README.zh.md"
    code = [[re.sub(r" *#.*", "", each) for each in examples(page)] for page in (english, chinese)]
    assert code[0] == code[1] != []
    figures = [re.findall(r"[\d,.]+[×%]", page.read_text("utf-8")) for page in (english, chinese)]
    assert figures[0] == figures[1]
