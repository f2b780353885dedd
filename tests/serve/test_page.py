"""The page at /, in a real browser."""

import shutil
from pathlib import Path

import pytest

from lexpack import Classifier
from lexpack.serve import Limits

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def test_typing_shows_labels_and_deciding_words(page, client, model):
    urls, faults, origin = [], [], f"http://127.0.0.1:{client.port}/"
    page.on("request", lambda request: urls.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    assert "default-src 'none'" in page.goto(origin).headers["content-security-policy"]

    text = "😀 The striker scored twice，球队夺冠"
    page.get_by_label("Try the model").fill(text)
    (ranked,) = model.rank([text], 5)
    expect(page.locator("button span")).to_have_text([label for label, _ in ranked])
    expect(page.locator("button data").first).to_have_text(f"{ranked[0][1]:.1%}")
    for rank in (0, 1):
        page.get_by_role("button").nth(rank).click()
        found = model.explain(text, ranked[rank][0])
        pieces = [piece for _, piece in sorted(zip(found.spans, found, strict=True))]
        against = [piece for piece, amount in pieces if round(amount, 6) < 0]
        expect(page.locator("#words .against")).to_have_text(against)
        expect(page.locator("#words mark")).to_have_text([piece for piece, _ in pieces])
        expect(page.locator("#words")).to_have_text(text)

    page.get_by_label("Try the model").fill("")
    expect(page.locator("#answer")).to_be_hidden()
    assert all(url.startswith(origin) for url in urls)
    assert faults == []


def test_texts_and_labels_stay_text_and_refusals_are_shown(page, serving):
    model = Classifier.train([(MARKUP, MARKUP), ("plain words", "plain")] * 5, tokenizer="word")
    page.goto(f"http://127.0.0.1:{serving(model, limits=Limits(max_bytes=200)).port}/")
    page.get_by_label("Try the model").fill(MARKUP)
    expect(page.locator("#words mark").first).to_have_text("<img")
    expect(page.locator("button span").first).to_have_text(MARKUP)
    assert (page.locator("img").count(), page.title()) == (0, "lexpack")

    page.get_by_label("Try the model").fill("a" * 200)
    expect(page.get_by_role("alert")).to_contain_text("limit of 200 bytes")
    expect(page.locator("#answer")).to_be_hidden()


def test_a_model_of_pairs_gets_a_second_box(page, serving):
    model = Classifier.load(Path(__file__).parents[1] / "project" / "format-3" / "bert-pairs")
    client = serving(model)
    (answer,) = client.predict([["a key", "b"]])
    assert [answer["label"]] == model.predict([("a key", "b")])
    assert "give two strings" in client.post("/predict", texts=["a key"]).content["error"]
    page.goto(f"http://127.0.0.1:{client.port}/")
    page.get_by_label("Try the model").fill("a b")
    page.get_by_label("The second text").fill("key c")
    expect(page.locator("#words mark")).to_have_text(["a", "b", "key", "c"])
    expect(page.locator("button span").first).to_have_text("B")
