import pytest

DEERWESTER = [
    "human interface computer",
    "survey user computer system response time",
    "eps user interface system",
    "system human system eps",
    "user response time",
    "trees",
    "graph trees",
    "graph minors trees",
    "graph minors survey",
]


@pytest.fixture
def texts():
    return [line.split() for line in DEERWESTER]


@pytest.fixture
def dictionary(gensim, texts):
    return gensim.corpora.Dictionary(texts)


@pytest.fixture
def documents(texts, dictionary):
    return [dictionary.doc2bow(text) for text in texts]


@pytest.fixture
def file(tmp_path):
    """Write text or bytes under a name, and return the path."""

    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def tiny_blocks(monkeypatch, shrink):
    """Make small inputs cross every boundary: of chunks, of tasks, and of memory."""
    from lexpack.bow import bags, documents

    shrink(file_part=13, matrix_in_memory=100)
    monkeypatch.setattr(documents, "TASK_ENTRIES", 5)
    monkeypatch.setattr(bags.row_runs, "__defaults__", (5,))
