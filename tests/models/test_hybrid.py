"""The hybrid model, on tiny random transformers and on static embeddings."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from model2vec import StaticModel
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import lexpack
from benchmarks import labelled
from lexpack import Classifier, InputError
from lexpack.models.hybrid.embedder import open_embedder
from tests.models.test_neural import LABELS, SOURCE, TEXTS, examples, tiny_transformer

# No two words share a piece, so only the embeddings show which belong together.
WORDS = [chr(0x4E00 + number) for number in range(200)]


def static_folder(folder, dtype=np.float32, is_mapped=False):
    """Even words lie near one point, and odd words near another."""
    tokens = ["[UNK]", "##s", "cat", *WORDS, *"股钱球赛学考"]
    ids = {token: at for at, token in enumerate(dict.fromkeys(tokens))}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    generator = np.random.default_rng(0)
    vectors = generator.normal(0, 10, (len(ids), 8))
    vectors[:, 0] += np.where(np.arange(len(ids)) % 2, 40, -40)
    extras = {}
    if is_mapped:
        extras = {
            "weights": generator.random(len(ids)),
            "token_mapping": generator.permutation(len(ids)),
        }
    StaticModel(vectors.astype(dtype), tokenizer, normalize=False, **extras).save_pretrained(folder)
    return folder


@pytest.fixture(params=["static", "bert"])
def options(request, tmp_path):
    make = static_folder if request.param == "static" else tiny_transformer
    return {"model": "hybrid", "pretrained": make(tmp_path / "encoder")}


@pytest.mark.parametrize(("dtype", "is_mapped"), [("f4", False), ("f2", True), ("i1", False)])
def test_static_vectors_are_those_of_model2vec(dtype, is_mapped, tmp_path):
    folder = static_folder(tmp_path, dtype, is_mapped)
    ours, peer = open_embedder(str(folder), {}, pa.array([""])), StaticModel.from_pretrained(folder)

    @given(st.lists(st.lists(st.sampled_from([*WORDS[:5], "Cats ", " dog", "!"])).map("".join)))
    def check(texts):
        texts = [*texts, WORDS[0] * 512 + WORDS[1] * 99]
        np.testing.assert_allclose(ours(pa.array(texts))[:, 0], peer.encode(texts), atol=0.05)

    check()


def test_the_embeddings_tell_of_words_that_no_training_row_has(tmp_path):
    rows = [(word, "ab"[at % 2]) for at, word in enumerate(WORDS)]
    data = {"train": rows[:100], "test": rows[100:]}
    model = Classifier.train(data, model="hybrid", pretrained=static_folder(tmp_path))
    assert (
        model.summary["accuracy"]["test"]
        > 0.95
        > Classifier.train(data).summary["accuracy"]["test"]
    )


def test_a_useless_encoder_does_no_harm(tmp_path):
    rows = [(f"{WORDS[n % 199]}{WORDS[n % 83]} topic{n % 5}", f"c{n % 5}") for n in range(300)]
    data = {"train": rows[:200], "test": rows[200:]}
    model = Classifier.train(data, model="hybrid", pretrained=static_folder(tmp_path))
    assert model.summary["accuracy"]["test"] == 1


def test_it_opens_without_its_encoder_and_no_answer_depends_on_its_batch(options, tmp_path):
    model = Classifier.train(SOURCE, tmp_path / "model", **options)
    shutil.rmtree(options["pretrained"])
    loaded = Classifier.load(tmp_path / "model")
    assert loaded.predict(TEXTS) == LABELS
    texts = [
        "",
        "unseen",
        "的" * 5000 + "学",
        *TEXTS * 5,
        *(a + b for a in TEXTS[:12] for b in TEXTS[:12]),
    ]
    together = loaded.predict_proba(texts)
    np.testing.assert_array_equal(together, model.predict_proba(texts))
    alone = np.concatenate([loaded.predict_proba([text]) for text in texts[:40]])
    np.testing.assert_allclose(together[:40], alone, atol=1e-5)
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict_proba(texts), together)
    assert loaded.predict([]) == []


def test_long_texts_with_several_labels(options):
    def long(rows):
        return [("了" * 600 + text, labels) for text, labels in rows]

    model = Classifier.train(
        long(examples(200, 0, True)), multi_label=True, balanced=True, **options
    )
    assert model.evaluate(long(examples(40, 5, True))).accuracy > 0.9


def test_two_rows_and_a_label_without_any(options):
    model = Classifier.train({"train": [("球", "a"), ("钱", "b")], "dev": [("学", "c")]}, **options)
    assert model.predict(["球", "钱"]) == ["a", "b"]
    assert model.predict_proba(["学", ""])[:, 2].max() < 1e-4


@pytest.mark.parametrize("kind", ["roberta", "distilbert", "mpnet", "t5"])
def test_other_architectures(kind, tmp_path):
    folder = tiny_transformer(tmp_path / "encoder")
    sizes = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    threads = torch.get_num_threads()
    model = Classifier.train(examples(200, 0), tmp_path / "m", model="hybrid", pretrained=folder)
    assert model.predict(TEXTS) == Classifier.load(tmp_path / "m").predict(TEXTS) == LABELS
    assert torch.get_num_threads() == threads


def test_static_embeddings_need_no_torch(tmp_path):
    code = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        "from lexpack import Classifier; from lexpack.sample import SAMPLE\n"
        "Classifier.train(SAMPLE, 'model', model='hybrid', pretrained='encoder')\n"
        "print(*Classifier.load('model').predict(['The striker scored twice in the final']))"
    )
    static_folder(tmp_path / "encoder")
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "sports\n", run.stderr


def test_refusals(options, tmp_path):
    with pytest.raises(InputError, match="Give the raw source"):
        Classifier.train(lexpack.build(SOURCE), **options)
    model = Classifier.train(SOURCE, **options)
    with pytest.raises(InputError, match="Give the raw source"):
        model.evaluate(lexpack.build(SOURCE, lowercase=True))
    (options["pretrained"] / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="Cannot open"):
        Classifier.train(SOURCE, **options)


@pytest.mark.slow
def test_a_real_encoder_beats_the_default_and_is_calibrated(real_data):
    train, test, encoder = labelled.load(real_data, "sst2")
    texts, labels = zip(*test[:400], strict=True)
    model = Classifier.train(train[:300], model="hybrid", pretrained=encoder)
    probabilities = model.predict_proba(texts)
    accuracy = np.mean(np.equal(np.array(model.labels, str)[probabilities.argmax(1)], labels))
    assert accuracy > Classifier.train(train[:300]).evaluate(test[:400]).accuracy + 0.05
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.06)
