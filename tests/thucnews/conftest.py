from types import SimpleNamespace

import pytest


@pytest.fixture
def configure(tmp_path_factory):
    """Write three splits into a new folder, and return a config as the scripts' models make one."""

    def make(train, dev=None, test="", **attributes):
        folder = tmp_path_factory.mktemp("data")
        paths = {"vocab_path": str(folder / "vocab.pkl")}
        splits = {"train": train, "dev": train if dev is None else dev, "test": test}
        for name, text in splits.items():
            (folder / f"{name}.txt").write_bytes(text.encode() if isinstance(text, str) else text)
            paths[f"{name}_path"] = str(folder / f"{name}.txt")
        defaults = {"pad_size": 6, "batch_size": 4, "device": "cpu", "n_gram_vocab": 250_499}
        return SimpleNamespace(**{**paths, **defaults, **attributes})

    return make


@pytest.fixture
def news(configure, real_data):
    """A config for the real THUCNews files, with no vocabulary yet."""
    paths = {f"{n}_path": real_data / "thucnews" / f"{n}.txt" for n in ("train", "dev", "test")}
    return configure("", pad_size=32, batch_size=128, **paths)
