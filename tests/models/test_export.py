"""`lexpack export`, against the libraries that open its folder."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from sentence_transformers import SentenceTransformer
from tokenizers import ByteLevelBPETokenizer, processors

from lexpack import Classifier
from tests.models.test_neural import SOURCE, TEXTS, bert_options, examples, tiny_transformer

# The model lower-cases, though its original's settings say otherwise. It reads 24 tokens.
ASKED = [*TEXTS, "", "NBA 球", " [SEP] é ", "股" + "球" * 100]
RARE = [row for at, row in enumerate(SOURCE["train"]) if row[1] != "sport" or at % 4 == 0]
pytestmark = pytest.mark.filterwarnings("ignore:Implicit dimension choice for softmax")


def exported(cli, folder, original, source=SOURCE, **options):
    model = Classifier.train(
        source, folder / "model", epochs=1, **bert_options(original), **options
    )
    assert cli("export", model.path, folder / "out").code == 0
    assert json.loads((folder / "out/labels.json").read_text("utf-8")) == model.labels
    return model


def assert_same_probabilities(model, folder):
    found = SentenceTransformer(str(folder), device="cpu", local_files_only=True).encode(ASKED)
    np.testing.assert_allclose(found, model.predict_proba(ASKED), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "source", "options"),
    [
        ("bert", RARE, {"balanced": True}),
        ("roberta", SOURCE, {}),
        ("distilbert", examples(96, 0, True), {"multi_label": True, "balanced": True}),
        ("electra", [(text, len(label)) for text, label in SOURCE["train"]], {"max_length": 6}),
    ],
    ids=["balanced bert", "roberta", "multi-label distilbert", "electra with integer labels"],
)
@pytest.mark.slow
def test_sentence_transformers_gives_the_same_probabilities(kind, source, options, cli, tmp_path):
    original = tiny_transformer(tmp_path / "original", kind)
    assert_same_probabilities(
        exported(cli, tmp_path, original, source, **options), tmp_path / "out"
    )


def test_a_byte_level_tokenizer(cli, tmp_path):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXTS, 300, special_tokens=["<pad>", "<s>", "</s>"])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    original = tiny_transformer(tmp_path / "original", "roberta", list(tokenizer.get_vocab()))
    tokenizer.save(str(original / "tokenizer.json"))
    (original / "tokenizer_config.json").unlink()
    assert_same_probabilities(exported(cli, tmp_path, original), tmp_path / "out")


def test_transformers_alone_gives_the_same_probabilities(cli, tmp_path):
    (folder := tmp_path / "out").mkdir()
    model = exported(cli, tmp_path, tiny_transformer(tmp_path / "original"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    body = transformers.AutoModel.from_pretrained(folder)
    head = safetensors.torch.load_file(folder / "2_Dense/model.safetensors")
    batch = tokenizer(ASKED, padding=True, truncation=True, return_tensors="pt")
    mask = batch["attention_mask"].unsqueeze(2)
    with torch.no_grad():
        means = (body(**batch)[0] * mask).sum(1) / mask.sum(1)
    found = (means @ head["linear.weight"].T + head["linear.bias"]).softmax(1)
    np.testing.assert_allclose(found, model.predict_proba(ASKED), atol=1e-5)
    assert list(body.config.id2label.values()) == model.labels

    assert len({path.stat().st_mode for path in folder.rglob("*.*")}) == 1

    before = sorted(tmp_path.rglob("*"))
    assert "already exists" in cli("export", model.path, folder).err
    assert sorted(tmp_path.rglob("*")) == before


def test_other_models_are_refused(cli, tmp_path):
    code, _, err = cli("export", Classifier.train(SOURCE, tmp_path / "m").path, tmp_path / "out")
    assert code == 1
    assert "this is a fasttext model" in err
    assert not (tmp_path / "out").exists()
