"""A bucket on the S3 server that `.ci/with-s3` starts. No test names any other host."""

import os
import secrets
from pathlib import Path
from urllib.parse import quote

import pytest

WRITER = "dummy-writer", "dummy/writer+secret"
BUCKET = "lexpack-tests"


class Store:
    """One test's own prefix. It reads and writes objects without lexpack."""

    def __init__(self, endpoint, system):
        self.query = f"endpoint_override={endpoint}&scheme=http&region=us-east-1"
        self.prefix, self.system = f"{BUCKET}/{secrets.token_hex(6)}", system

    def url(self, name, keys=()):
        user = ":".join(quote(each, safe="") for each in keys) + "@" if keys else ""
        return f"s3://{user}{self.prefix}/{name}?{self.query}"

    def put(self, name, content):
        with self.system.open_output_stream(f"{self.prefix}/{name}", compression=None) as file:
            file.write(content)

    def get(self, name):
        with self.system.open_input_file(f"{self.prefix}/{name}") as file:
            return file.read()

    def delete(self, name):
        self.system.delete_file(f"{self.prefix}/{name}")

    def upload(self, folder, name):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{name}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return self.url(name)

    def names(self, folder):
        from pyarrow.fs import FileSelector

        start = f"{self.prefix}/{folder}"
        found = self.system.get_file_info(FileSelector(start, allow_not_found=True, recursive=True))
        return sorted(each.path.removeprefix(f"{start}/") for each in found if each.is_file)

    def folders(self, folder):
        return {name.partition("/")[0] for name in self.names(folder) if "/" in name}


@pytest.fixture(scope="session")
def endpoint():
    if not (address := os.environ.get("LEXPACK_TEST_S3")):
        pytest.skip("no S3 server; run make test-all")
    return address


@pytest.fixture
def store(endpoint, tmp_path, monkeypatch):
    from pyarrow.fs import S3FileSystem

    for name in [each for each in os.environ if each.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://{endpoint}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": WRITER[0],
        "AWS_SECRET_ACCESS_KEY": WRITER[1],
        "LEXPACK_CACHE_DIR": str(tmp_path / "cache"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    system = S3FileSystem(
        access_key=WRITER[0],
        secret_key=WRITER[1],
        endpoint_override=endpoint,
        scheme="http",
        region="us-east-1",
        allow_bucket_creation=True,
    )
    system.create_dir(BUCKET)
    return Store(endpoint, system)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Go on as another machine would, which has its own cache and its own locks."""
    return lambda name: monkeypatch.setenv("LEXPACK_CACHE_DIR", str(tmp_path / name))


@pytest.fixture
def only_in_urls(store, monkeypatch):
    """Give the writer's keys, and put keys that the server refuses in the environment."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "nobody")
    return WRITER


@pytest.fixture
def content():
    def content(data):
        rows = {name: [part.to_pylist() for part in each.shards] for name, each in data.items()}
        vocab = {name: (each.tokens, each.counts.tolist()) for name, each in data.vocab.items()}
        return {name: [row for part in each for row in part] for name, each in rows.items()}, vocab

    return content
