import functools

import pytest


@pytest.fixture(scope="session")
def auto_tokenizer():
    """Load a tokenizer from the hub as transformers does, or skip the test."""
    transformers = pytest.importorskip("transformers", exc_type=ImportError)

    @functools.cache
    def load(name, **options):
        try:
            return transformers.AutoTokenizer.from_pretrained(name, **options)
        except OSError:
            pytest.skip(f"{name} cannot be downloaded")

    return load
