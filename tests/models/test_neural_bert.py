"""Which transformers BERT takes, and how it tokenises for them."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

import lexpack
from lexpack import Classifier, InputError
from tests.models.test_neural import (
    LABELS,
    SOURCE,
    TEXTS,
    TOKENS,
    bert_options,
    interrupted,
    tiny_transformer,
)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "electra"])
def test_any_encoder_opens_without_its_original(kind, tmp_path):
    original = tiny_transformer(tmp_path / "original", kind)
    model = Classifier.train(SOURCE, tmp_path / "model", epochs=1, **bert_options(original))
    shutil.rmtree(original)
    texts = [*TEXTS, "球" * 100]
    loaded = Classifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(texts), model.predict_proba(texts))


@pytest.mark.parametrize(("extra", "token"), [([], "nba"), (["NBA"], "NBA")])
def test_lower_cases_where_the_vocabulary_has_no_capitals(extra, token, tmp_path):
    original = tiny_transformer(tmp_path / "original", tokens=TOKENS + extra)
    Classifier.train(SOURCE, tmp_path / "model", epochs=1, **bert_options(original))
    assert Classifier.load(tmp_path / "model").encoder.tokenize("NBA") == [
        "[CLS]",
        token,
        "[SEP]",
    ]


def test_a_dataset_needs_the_models_tokenizer(tmp_path, caplog):
    tiny = tiny_transformer(tmp_path / "tiny")
    other = tiny_transformer(tmp_path / "other", tokens=TOKENS[:5] + TOKENS[:4:-1])
    options = {**bert_options(tiny), "epochs": 1}
    for tokenizer in ("char", f"hf:{other}"):
        with pytest.raises(InputError, match="not encoded with the tokenizer"):
            Classifier.train(
                lexpack.build(SOURCE, tokenizer=tokenizer), tmp_path / "model", **options
            )
    Classifier.train(lexpack.build(SOURCE, tokenizer=f"hf:{tiny}"), tmp_path / "model", **options)
    assert "knows no capitals" in caplog.text


def test_a_dataset_whose_capitals_became_unknown_is_refused(tmp_path, capfd):
    tiny = tiny_transformer(tmp_path / "tiny")
    rows, options = [*SOURCE["train"], ("NBA", "sport")], {**bert_options(tiny), "epochs": 1}
    with pytest.raises(InputError, match=r"knows no capitals.*--lowercase"):
        Classifier.train(lexpack.build(rows, tokenizer=f"hf:{tiny}"), **options)
    capfd.readouterr()
    Classifier.train(lexpack.build(rows, tokenizer=f"hf:{tiny}", lowercase=True), **options)
    assert "Loading weights" not in capfd.readouterr().err


def test_max_length_must_fit_the_model(tmp_path):
    tiny = tiny_transformer(tmp_path / "tiny")
    with pytest.raises(InputError, match="reads at most 24"):
        Classifier.train(SOURCE, tmp_path / "model", max_length=25, **bert_options(tiny))


def test_a_model_that_needs_its_own_code_is_refused(tmp_path):
    original = tiny_transformer(tmp_path / "original")
    (original / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    names = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (original / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": names}))
    with pytest.raises(InputError, match="Cannot open the pretrained model"):
        Classifier.train(SOURCE, tmp_path / "model", **bert_options(original))
    assert not (tmp_path / "ran").exists()


def test_a_configuration_does_not_choose_the_attention_code(tmp_path):
    original = tiny_transformer(tmp_path / "original")
    config = json.loads((original / "config.json").read_text())
    config |= dict.fromkeys(["attn_implementation", "_attn_implementation_internal"], "absent")
    (original / "config.json").write_text(json.dumps(config))
    model = Classifier.train(SOURCE, tmp_path / "model", epochs=10, **bert_options(original))
    assert model.predict(TEXTS) == LABELS


def test_a_tokenizer_must_fit_its_model(tmp_path):
    original = tiny_transformer(tmp_path / "original")
    (original / "vocab.txt").write_text("\n".join([*TOKENS, "more"]), encoding="utf-8")
    with pytest.raises(InputError, match="more tokens than its model"):
        Classifier.train(SOURCE, **bert_options(original))


def test_weights_that_are_not_contiguous_resume(tmp_path, caplog):
    original = tiny_transformer(tmp_path / "original")
    weights = safetensors.torch.load_file(original / "model.safetensors")
    strided = {name: each.t().contiguous().t() for name, each in weights.items()}
    torch.save(strided, original / "pytorch_model.bin")
    (original / "model.safetensors").unlink()
    options = {**bert_options(original), "epochs": 3}
    whole = Classifier.train(SOURCE, **options)
    with interrupted(9):
        Classifier.train(SOURCE, tmp_path / "model", **options)
    with caplog.at_level("INFO", "lexpack"):
        resumed = Classifier.train(SOURCE, tmp_path / "model", **options)
    assert "Resuming after step" in caplog.text
    np.testing.assert_array_equal(resumed.predict_proba(TEXTS), whole.predict_proba(TEXTS))


def test_the_output_is_fitted_before_the_encoder_is_tuned(tmp_path):
    options = {**bert_options(tiny_transformer(tmp_path / "tiny")), "learning_rate": 1e-9}
    model = Classifier.train(SOURCE, epochs=1, **options)
    assert np.mean(np.equal(model.predict(TEXTS), LABELS)) > 0.8


@pytest.mark.parametrize("step", [7, 16])
def test_both_runs_on_a_small_set_resume(step, tmp_path, caplog):
    options = {**bert_options(tiny_transformer(tmp_path / "tiny")), "epochs": 3}
    whole = Classifier.train(SOURCE["train"], **options)
    with interrupted(step):  # The side run has 15 steps, so the 16th is in the main one.
        Classifier.train(SOURCE["train"], tmp_path / "model", **options)
    with caplog.at_level("INFO", "lexpack"):
        resumed = Classifier.train(SOURCE["train"], tmp_path / "model", **options)
    assert "Resuming after step" in caplog.text
    assert resumed.summary == whole.summary
    np.testing.assert_array_equal(resumed.predict_proba(TEXTS), whole.predict_proba(TEXTS))
    assert not list((tmp_path / "model").glob("checkpoint*"))
