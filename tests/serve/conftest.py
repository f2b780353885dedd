import http.client
import json
import socket
import threading
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import pytest
import uvicorn

from lexpack import Classifier
from lexpack.sample import SAMPLE
from lexpack.serve import create_app


class Answer(NamedTuple):
    status: int
    content: Any
    headers: Any


class Client(NamedTuple):
    port: int

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def send(self, method, path, body=None, **headers):
        with self.connect() as connection:
            connection.request(method, path, body, headers)
            return answer_of(connection)

    def post(self, path, **fields):
        return self.send("POST", path, json.dumps(fields))

    def predict(self, texts, **fields):
        status, content, _ = self.post("/predict", texts=texts, **fields)
        assert status == 200, content
        return content["predictions"]


def answer_of(connection):
    response = connection.getresponse()
    body, is_json = response.read(), response.headers["content-type"] == "application/json"
    return Answer(response.status, json.loads(body) if is_json else body, response.headers)


@contextmanager
def running(app):
    # Older Uvicorn would make uvloop the whole process's loop, and Playwright cannot run on that.
    options = {"log_config": None, "access_log": False, "ws": "none", "loop": "none"}
    server = uvicorn.Server(uvicorn.Config(app, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Client(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serving():
    """Serve a model on a thread of this process, until the test ends."""
    with ExitStack() as servers:
        yield lambda model, **options: servers.enter_context(running(create_app(model, **options)))


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    return Classifier.train(SAMPLE, tmp_path_factory.mktemp("served") / "model")


@pytest.fixture(scope="package")
def client(model):
    with running(create_app(model)) as client:
        yield client
