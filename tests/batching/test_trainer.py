"""Hugging Face's models and its `Trainer`, fed as the manual says."""

from functools import partial
from operator import itemgetter

import pytest
import torch
import transformers

import lexpack

pytestmark = pytest.mark.slow

ENCODER, LANGUAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
TEXTS = [
    "The river rose by two metres overnight.",
    "Prices fell.",
    "She scored twice, and the visitors never recovered from it.",
    "A new bridge opens in May.",
]


def pretrained(kind, name, **options):
    try:
        return getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name, **options)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")


def documents():
    field = lexpack.Text(tokenizer=f"hf:{LANGUAGE_MODEL}", end="<|endoftext|>")
    return lexpack.build(TEXTS, fields={"text": field})["train"]


def assert_a_step_learns(model, dataset, collate, batch, folder, **settings):
    """One step must report the loss of `batch`, and lower it."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    before = model.eval()(**batch).loss.item()
    settings = {"max_steps": 1, "save_strategy": "no", "use_cpu": True, **settings}
    arguments = transformers.TrainingArguments(folder, learning_rate=1e-5, **settings)
    trainer = transformers.Trainer(model, arguments, train_dataset=dataset, data_collator=collate)
    assert trainer.train().training_loss == pytest.approx(before, rel=1e-3)
    assert model.eval()(**batch).loss.item() < before


@pytest.mark.parametrize("columns", [{"text": 0}, {"text": 0, "pair": 1}], ids=["classes", "pairs"])
def test_a_step_on_labelled_rows(tmp_path, columns):
    model = pretrained("SequenceClassification", ENCODER, num_labels=2)
    rows = list(zip(TEXTS, reversed(TEXTS), "abab", strict=True))
    train = lexpack.build(rows, tokenizer=f"hf:{ENCODER}", label=2, **columns)["train"]
    (batch,) = train.batches(4, max_length=12, device="cpu")
    assert ("token_type_ids" in batch) == ("pair" in columns)
    assert_a_step_learns(model, train, partial(train.collate, max_length=12), batch, tmp_path)


def test_a_step_on_tags(tmp_path):
    rows = [(text.split(), [str(len(word) > 4) for word in text.split()]) for text in TEXTS]
    data = lexpack.build(rows, tokenizer=f"hf:{ENCODER}")
    train = data["train"].tags_as_labels()
    model = pretrained("TokenClassification", ENCODER, num_labels=len(data.vocab["tags"]))
    (batch,) = train.batches(4, device="cpu")
    assert_a_step_learns(model, train, train.collate, batch, tmp_path)


def test_a_step_on_packed_rows(tmp_path):
    model = pretrained("CausalLM", LANGUAGE_MODEL, use_cache=False)
    packed = documents().batches(None, max_tokens=64, pack=True, include=["labels"], device="cpu")
    (batch,) = packed
    options = {"per_device_train_batch_size": 1}
    assert_a_step_learns(model, packed, itemgetter(0), batch, tmp_path, **options)


@torch.no_grad()
def test_a_packed_batch_has_the_token_losses_of_its_rows():
    model, train = pretrained("CausalLM", LANGUAGE_MODEL).eval(), documents()

    def losses(labels, **inputs):
        logits = model(**inputs, use_cache=False).logits[0, :-1]
        each = torch.nn.functional.cross_entropy(logits, labels[0, 1:], reduction="none")
        return each[labels[0, 1:] != -100]

    (batch,) = train.batches(None, max_tokens=64, pack=True, include=["labels"], device="cpu")
    rows = (each["input_ids"] for each in train.batches(1, device="cpu"))
    alone = torch.cat([losses(ids, input_ids=ids) for ids in rows])
    torch.testing.assert_close(losses(**batch), alone, atol=1e-4, rtol=1e-4)
    del batch["position_ids"]
    assert not torch.allclose(losses(**batch), alone, atol=0.1)
