"""`lexpack serve` as a process."""

import re
import signal
import socket
import subprocess
import sys
import time

import pytest

from tests.serve.conftest import Client, answer_of

SERVE = [sys.executable, "-m", "lexpack", "serve"]


@pytest.fixture
def process(model):
    command = [*SERVE, model.path, "--port", "0", "--max-texts", "2", "--allow-host", "a.example"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            urls = (re.search(r"http://127\.0\.0\.1:(\d+)/", line) for line in process.stdout)
            yield process, Client(int(next(filter(None, urls))[1]))
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_it_is_warm_logs_no_text_and_finishes_open_requests(process):
    process, client = process
    assert client.send("GET", "/health?secret", host="a.example").status == 200
    assert client.send("GET", "/health", host="b.example").status == 400
    assert client.post("/explain", text="secret").status == 200
    assert client.post("/predict", texts=[["secret"]]).status == 400
    assert client.post("/predict", texts=["secret"] * 3).status == 413

    body = b'{"texts": ["secret", "The striker scored twice in the final"]}'
    with client.connect() as connection:
        connection.request("POST", "/predict", body[:9], {"content-length": len(body)})
        assert client.send("GET", "/health").status == 200  # So the first request has been seen.
        process.send_signal(signal.SIGTERM)
        while is_listening(client.port):
            time.sleep(0.01)
        connection.send(body[9:])
        assert answer_of(connection).content["predictions"][1]["label"] == "sports"
    assert process.stdout.read() == ""
    assert process.wait() == 0


def test_a_port_in_use_is_one_message(model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*SERVE, model.path, "--port", str(taken.getsockname()[1])]
        run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert re.search("^Error: .*in use.*another --host or --port", run.stderr, re.M)


def test_the_missing_extra_is_named(model):
    code = "import sys; sys.modules['uvicorn'] = None; import lexpack.__main__"
    command = [sys.executable, "-c", code, "serve", model.path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert 'pip install "lexpack[serve]"' in run.stderr
