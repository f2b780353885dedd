"""What the server answers, and what it refuses."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lexpack import Classifier
from lexpack.runtime.threads import cores
from lexpack.serve import Limits
from tests.models.test_hybrid import static_folder
from tests.models.test_neural import SOURCE, TEXTS, bert_options, examples, tiny_transformer
from tests.serve.conftest import answer_of

HEADLINES = ["央行宣布下调利率", "The striker scored twice in the final", ""]


def expected(model, texts, top_k=None):
    replies = []
    for row in model.rank(texts, top_k):
        labels, shares = [label for label, _ in row], [round(share, 6) for _, share in row]
        one = {} if model.multi_label else {"label": labels[0], "probability": shares[0]}
        several = {"labels": labels, "probabilities": shares} if top_k or not one else {}
        replies.append(one | several)
    return replies


def test_answers_are_those_of_the_command(client, model, cli, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(HEADLINES) + "\n", encoding="utf-8")
    printed = cli("predict", model.path, tmp_path / "texts.txt", "--json").out
    assert client.predict(HEADLINES) == list(map(json.loads, printed.splitlines()))
    assert client.predict([]) == []
    assert len(client.predict(["a"], top_k=10**30)[0]["labels"]) == len(model.labels)


WORDS = st.sampled_from(["Bank ", "利率", "final ", "球", " ", "ﷺ", "ＧＯＡＬ", "\0", "é", "a "])


@given(st.text() | st.lists(WORDS, max_size=80).map("".join), st.none() | st.integers(1, 5))
@example("㎯" * 682, None)
@example("".join(chr(0xAC00 + 29 * at) for at in range(380)), None)
@example("x" * 2048, 2)
@example("a " * 1024, 2)
@example("bank " * 500, 1)
def test_one_text_gets_the_answer_that_it_gets_among_many(client, model, text, top_k):
    assert expected(model, [text, "other"], top_k)[:1] == client.predict([text], top_k=top_k)


KINDS = {
    "integers": lambda folder: ([(a, len(b)) for a, b in SOURCE["train"]], {}),
    "booleans": lambda folder: ([(a, b == "sport") for a, b in SOURCE["train"]], {}),
    "balanced": lambda folder: (SOURCE, {"balanced": True, "tokenizer": "char"}),
    "multi-label": lambda folder: (examples(96, 0, True), {"multi_label": True, "balanced": True}),
    "wordpiece": lambda folder: (SOURCE, {"tokenizer": f"hf:{tiny_transformer(folder)}"}),
    "hybrid": lambda folder: (SOURCE, {"model": "hybrid", "pretrained": static_folder(folder)}),
    "textcnn": lambda folder: (SOURCE, {"model": "textcnn", "epochs": 1}),
    "bert": lambda folder: (SOURCE, {**bert_options(tiny_transformer(folder)), "epochs": 1}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model(kind, serving, tmp_path):
    source, options = KINDS[kind](tmp_path)
    model = Classifier.train(source, **options)
    client = serving(model)
    for texts in (TEXTS[:1], [""], TEXTS):
        for top_k in (None, 2):
            found, wanted = client.predict(texts, top_k=top_k), expected(model, texts, top_k)
            assert json.dumps(found) == json.dumps(wanted)  # To Python, True equals 1.
    label, text = model.labels[1], TEXTS[0]
    explained = client.post("/explain", text=text, label=label).content
    assert explained["label"] == label
    pieces = [text[each["start"] : each["end"]] for each in explained["pieces"]]
    assert pieces == [piece for piece, _ in model.explain(text, label)]
    assert client.send("GET", "/health").content == {
        "status": "ok",
        "model": options.get("model", "fasttext"),
        "multi_label": kind == "multi-label",
        "labels": len(model.labels),
        "pairs": False,
    }


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/predict", b"", "not JSON"),
        ("/predict", b'{"texts": ["a"', "not JSON"),
        ("/predict", b'{"texts": ["\xff"]}', "UTF-8"),
        ("/predict", b'{"texts": ["\xed\xa0\x80"]}', "UTF-8"),
        pytest.param("/predict", b"[" * 200_000, "nested too deeply", id="deep"),
        pytest.param("/predict", b"1" * 200_000, "digits", id="long number"),
        ("/predict", b'["a"]', "not a JSON object"),
        ("/predict", b"{}", "has no texts"),
        ("/predict", b'{"text": "a"}', "no key 'text'; try texts"),
        ("/predict", b'{"\\ud800": 1}', "no key"),
        ("/predict", b'{"texts": "a"}', "give a list of strings"),
        ("/predict", b'{"texts": ["a", null]}', "texts[1] is None"),
        ("/predict", b'{"texts": [["a"]]}', "texts[0] is ['a']"),
        ("/predict", b'{"texts": ["a\\ud83d"]}', "lone surrogate '\\ud83d'"),
        ("/predict", b'{"texts": ["a"], "top_k": 0}', "top_k is 0"),
        ("/predict", b'{"texts": ["a"], "top_k": true}', "top_k is True"),
        ("/predict", b'{"texts": ["a"], "top_k": NaN}', "top_k is nan"),
        ("/explain", b'{"text": ["a"]}', "give a string"),
        ("/explain", b'{"text": "a", "label": "none"}', "no label 'none'"),
        ("/explain", b'{"text": "a", "label": "\\udc00"}', "lone surrogate"),
    ],
)
def test_a_bad_request_is_told_the_cause(client, path, body, cause):
    status, content, _ = client.send("POST", path, body)
    assert status == 400
    assert cause in content["error"]


def test_other_paths_and_methods_get_json(client):
    assert client.send("GET", "/page.py")[:2] == (404, {"error": "Not Found"})
    assert client.send("GET", "/predict")[:2] == (405, {"error": "Method Not Allowed"})


def test_limits_are_exact_and_named(model, serving):
    client = serving(model, limits=Limits(max_bytes=100, max_texts=2))
    assert client.send("POST", "/predict", b'{"texts": ["a", "b"]}'.ljust(100)).status == 200
    for body, cause in ((b" " * 101, "100 bytes"), (b'{"texts": ["", "", ""]}', "limit is 2")):
        status, content, _ = client.send("POST", "/predict", body)
        assert status == 413
        assert cause in content["error"]


def test_the_size_of_an_answer_and_the_cost_of_an_explanation_are_limited(serving):
    client = serving(Classifier.train([(f"w{at}", f"c{at}") for at in range(30)] * 3))
    assert client.post("/predict", texts=[""] * 10_000, top_k=21).status == 413
    assert client.post("/explain", text="a" * 10_001).status == 413


@pytest.mark.parametrize(
    ("header", "start"),
    [
        (("content-length", 10**12), b""),
        (("transfer-encoding", "chunked"), (b"40\r\n" + b" " * 64 + b"\r\n") * 2),
    ],
    ids=["announced", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(model, serving, header, start):
    with serving(model, limits=Limits(max_bytes=100)).connect() as connection:
        connection.putrequest("POST", "/predict")
        connection.putheader(*header)
        connection.endheaders(start)
        assert answer_of(connection).status == 413


def test_a_client_that_sends_a_large_body_whole_still_reads_the_refusal(client):
    assert client.send("POST", "/predict", b" " * 30_000_000).status == 413


def test_a_body_that_stalls_is_given_up(model, serving):
    client = serving(model, limits=Limits(body_seconds=0.05))
    assert client.send("POST", "/predict", b"{", **{"content-length": "9"}).status == 408


def test_only_known_hosts_are_answered(client, model, serving):
    def statuses(client, *hosts):
        return [client.send("GET", "/health", host=host).status for host in hosts]

    assert statuses(client, "LOCALHOST:1", "127.0.0.1", "[::1]:80") == [200] * 3
    assert statuses(client, "a.example", "localhost.example", "127.0.0.1.example", "[") == [400] * 4
    named = serving(model, allowed_hosts=["A.example"])
    assert statuses(named, "a.example:443", "b.example") == [200, 400]
    assert statuses(serving(model, allowed_hosts=["*"]), "b.example") == [200]


@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
def test_there_are_no_cors_headers(client, method):
    answer = client.send(method, "/predict", b'{"texts": []}', origin="http://a.example")
    assert not [name for name in answer.headers if name.lower().startswith("access-control")]


def test_slow_requests_do_not_hold_up_others(model, serving, monkeypatch):
    client, rank = serving(model), model.rank
    entered, release = threading.Semaphore(0), threading.Event()

    def stalling(texts, top_k):
        if len(texts) == 100:
            entered.release()
            release.wait()
        return rank(texts, top_k)

    monkeypatch.setattr(model, "rank", stalling)
    with ThreadPoolExecutor(cores() + 1) as pool:
        slow = [pool.submit(client.predict, ["a"] * 100) for _ in range(cores() + 1)]
        try:
            assert all(entered.acquire(timeout=60) for _ in range(cores()))
            assert client.send("GET", "/health").status == 200
            assert [len(client.predict(HEADLINES[:count])) for count in (1, 2)] == [1, 2]
        finally:
            release.set()
    assert all(len(each.result()) == 100 for each in slow)


def test_many_clients_each_get_their_own_answer(client, model):
    requests = [[f"{HEADLINES[at % 2]} {at}"] * (1 + at % 12) for at in range(256)]
    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(client.predict, requests)) == [expected(model, e) for e in requests]


def test_a_failure_is_logged_without_the_text(model, serving, monkeypatch, caplog):
    def failing(texts, top_k):
        raise RuntimeError(texts)

    client = serving(model)
    monkeypatch.setattr(model, "rank", failing)
    assert client.post("/predict", texts=["secret", "secret"]).status == 500
    assert "RuntimeError" in caplog.text
    assert "secret" not in caplog.text
