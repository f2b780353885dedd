"""`lexpack serve` on loopback: one text beside a constant answer, then 64 clients at once."""

import http.client
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench

REQUESTS = 2000
CLIENTS = 64
SECONDS_A_REPEAT = 4
MOST_GROWTH = 5e6  # In bytes, over the second half of the load.

# The same command, with the model's work replaced by a constant.
CONSTANT = """
import lexpack.serve.app
reply = {"label": "sports", "probability": 0.987654}
lexpack.serve.app.quick_replier = lambda model: lambda text, top_k: reply
import lexpack.__main__
"""


@contextmanager
def server(model: Path, *program: str) -> Iterator[tuple[int, psutil.Process]]:
    """Start a server, and give its port and its process."""
    command = [sys.executable, *program, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            urls = (re.search(r"http://127\.0\.0\.1:(\d+)/", line) for line in process.stderr)
            yield int(next(filter(None, urls))[1]), psutil.Process(process.pid)
        finally:
            process.terminate()
            print(process.stderr.read(), end="")


def ask(port: int, requests: Iterator[list[str]]) -> Iterator[list[str]]:
    """Send each list of texts over one connection, and yield its labels. A refusal raises."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        for texts in requests:
            connection.request("POST", "/predict", json.dumps({"texts": texts}).encode())
            response = connection.getresponse()
            content = json.load(response)
            assert response.status == 200, content
            yield [each["label"] for each in content["predictions"]]


def run(bench: Bench) -> None:
    news = workloads.news(bench)
    model = lexpack.Classifier.train(news, bench.fresh_path())
    texts = [text for text, _ in workloads.read_rows(news.with_name("test.txt"))]
    labels = dict(zip(texts, model.predict(texts), strict=True))
    some = texts[:: len(texts) // REQUESTS]

    def one_by_one(port: int) -> list[str]:
        return [label for (label,) in ask(port, ([text] for text in some))]

    def check(answers: Mapping[str, list[str]]) -> None:
        assert answers["lexpack"] == [labels[text] for text in some]

    with server(model.path, "-m", "lexpack") as (port, process):
        with server(model.path, "-c", CONSTANT) as (constant_port, _):
            tools = {
                "lexpack": partial(one_by_one, port),
                "a constant answer": partial(one_by_one, constant_port),
            }
            job = f"serve: {len(some):,} requests of one headline"
            bench.compare(job, tools, check=check, target=1 / 1.3)
        load(bench, port, process, labels)


def load(bench: Bench, port: int, process: psutil.Process, labels: Mapping[str, str]) -> None:
    """Every answer is checked. Most clients send one text, and the others 4 or 200."""
    texts, seconds = list(labels), SECONDS_A_REPEAT * bench.repeats
    deadline = time.monotonic() + seconds

    def client(number: int) -> int:
        size = {0: 200, 1: 4}.get(number % 16, 1)
        starts = itertools.cycle(range(number, len(texts) - size, size))
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, starts)
        sent, kept = itertools.tee(texts[start : start + size] for start in in_time)
        count = 0
        for found, asked in zip(ask(port, sent), kept, strict=True):
            assert found == [labels[text] for text in asked]
            count += 1
        return count

    with ThreadPoolExecutor(CLIENTS) as pool:
        counts = pool.map(client, range(CLIENTS))
        time.sleep(seconds / 2)
        halfway = process.memory_info().rss
        requests = sum(counts)
    end = process.memory_info().rss
    job = f"serve: {CLIENTS} clients for {seconds} s"
    bench.record(job, requests / seconds, "requests a second", f"({requests:,} without an error)")
    verdict = "met" if end - halfway <= MOST_GROWTH else "MISSED"
    note = f"(of {end / 1e6:,.0f} MB; target {MOST_GROWTH / 1e6:g} at most: {verdict})"
    bench.record(f"{job}, memory gained in the second half", (end - halfway) / 1e6, "MB", note)
