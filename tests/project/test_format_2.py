"""Models of format version 2 must open whole in every later lexpack. Never remake these files."""

import json
from pathlib import Path

import numpy as np
import pytest

import lexpack

STORED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((STORED / "probabilities.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["fasttext", "balanced", "hybrid-static", "hybrid-transformer"])
def test_model(name):
    model, expected = lexpack.Classifier.load(STORED / name), EXPECTED["models"][name]
    assert model.labels == expected["labels"]
    # Hardware without 8-bit arithmetic runs a transformer in float32.
    tolerance = 2e-2 if "transformer" in name else 1e-4
    found = model.predict_proba(EXPECTED["texts"])
    np.testing.assert_allclose(found, expected["probabilities"], atol=tolerance)
