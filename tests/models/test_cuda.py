"""The torch models on a CUDA GPU, and moving them between it and the CPU."""

import numpy as np
import pytest
import torch

import lexpack
from lexpack import Classifier, InputError
from tests.models.test_neural import (
    LABELS,
    SOURCE,
    TEXTS,
    bert_options,
    interrupted,
    tiny_transformer,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")
ASKED = [*TEXTS, "", "的" * 500 + "学"]


def options_for(kind, folder):
    if kind == "textcnn":
        return {"model": kind, "epochs": 10}
    if kind == "hybrid":
        return {"model": kind, "pretrained": tiny_transformer(folder)}
    return {**bert_options(tiny_transformer(folder)), "epochs": 10}


@pytest.mark.parametrize("kind", ["textcnn", "bert", "hybrid"])
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_answers_alike_on_the_other_device(kind, first, second, tmp_path):
    options = options_for(kind, tmp_path / "tiny")
    model = Classifier.train(SOURCE, tmp_path / "model", device=first, **options)
    moved = Classifier.load(model.path, device=second)
    assert model.predict(TEXTS) == moved.predict(TEXTS) == LABELS
    np.testing.assert_allclose(moved.predict_proba(ASKED), model.predict_proba(ASKED), atol=5e-3)


@pytest.mark.parametrize("kind", ["textcnn", "bert"])
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_the_other_device(kind, first, second, tmp_path, caplog):
    caplog.set_level("INFO", "lexpack")
    options = options_for(kind, tmp_path / "tiny")
    with interrupted(8):
        Classifier.train(SOURCE, tmp_path / "model", device=first, **options)
    model = Classifier.train(SOURCE, tmp_path / "model", device=second, **options)
    assert "Resuming after step 6" in caplog.text
    assert model.predict(TEXTS) == LABELS


def test_training_leaves_the_gpus_random_numbers_alone():
    for device in ("cuda", "cpu"):
        torch.cuda.manual_seed(7)
        state = torch.cuda.get_rng_state()
        Classifier.train(SOURCE, model="textcnn", epochs=1, device=device)
        assert torch.equal(torch.cuda.get_rng_state(), state)


def test_too_little_memory_names_the_remedy():
    rows = [(text * 300, label) for text, label in SOURCE["train"]]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**28 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(InputError, match=r"too little memory.*batch-size"):
            Classifier.train(rows, model="textcnn", batch_size=96, max_length=2000)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 4}, {"batch_size": None, "max_tokens": 16, "pack": True, "include": "labels"}],
)
def test_batches_that_are_kept_stay_right_while_the_gpu_is_busy(options):
    corpus = lexpack.build(SOURCE["train"] * 50)["train"]
    torch.cuda._sleep(10**9)  # Every copy then waits, so a buffer that is reused too soon shows.
    moved = list(corpus.batches(device="cuda", **options))
    for batch, expected in zip(moved, corpus.batches(**options), strict=True):
        assert batch.keys() == expected.keys()
        assert all(np.array_equal(batch[key].cpu(), expected[key]) for key in expected)
