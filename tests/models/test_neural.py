"""TextCNN and BERT as users meet them. The transformers are tiny, random and made here."""

import logging
import random
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import transformers

from lexpack import Classifier, InputError
from lexpack.runtime import progress

CUES = {"money": "股钱", "sport": "球赛", "school": "学考"}
FILLER = "的了是在和有"
TOKENS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "<S>",
    "nba",
    *FILLER,
    *"".join(CUES.values()),
]


def texts_with(labels, generator):
    characters = generator.choices(FILLER, k=generator.randrange(6))
    characters += [generator.choice(CUES[label]) for label in labels]
    return "".join(generator.sample(characters, len(characters)))


def examples(count, seed, multi_label=False):
    generator = random.Random(seed)
    sets = [generator.sample(list(CUES), 1 + multi_label * (row % 2)) for row in range(count)]
    return [
        (texts_with(labels, generator), labels if multi_label else labels[0]) for labels in sets
    ]


SOURCE = {"train": examples(96, 0), "dev": examples(24, 1)}
TEXTS, LABELS = map(list, zip(*examples(30, 2), strict=True))


def tiny_transformer(folder, kind="bert", tokens=TOKENS, seed=0):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokens), max_position_embeddings=24, pad_token_id=0, **sizes
    )
    config.intermediate_size = config.hidden_dim = 16
    torch.manual_seed(seed)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return folder


def bert_options(folder):
    return {"model": "bert", "pretrained": folder, "learning_rate": 0.01, "batch_size": 16}


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Threads only get in each other's way on tensors this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_transformer(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(params=["textcnn", "bert"])
def options(request, tiny):
    return {
        "epochs": 10,
        **(bert_options(tiny) if request.param == "bert" else {"model": "textcnn"}),
    }


@contextmanager
def interrupted(after):
    """Press Ctrl-C once training has taken so many steps."""

    @contextmanager
    def display(description, total):
        done = 0

        def advance(steps):
            nonlocal done
            done += steps
            if description == "Training" and done >= after:
                raise KeyboardInterrupt

        yield advance

    token = progress.display.set(display)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        progress.display.reset(token)


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "lexpack")
    return caplog


def test_learns_and_predicts_the_same_once_saved(options, tmp_path):
    model = Classifier.train(SOURCE, tmp_path / "model", **options)
    assert model.predict(TEXTS) == LABELS
    loaded = Classifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_learns_several_labels_a_row(options, tmp_path):
    source = {"train": examples(192, 0, True), "dev": examples(24, 1, True)}
    Classifier.train(source, tmp_path / "model", multi_label=True, **options)
    texts, labels = zip(*examples(20, 2, True), strict=True)
    predicted = Classifier.load(tmp_path / "model").predict(texts)
    assert list(map(set, predicted)) == list(map(set, labels))


def test_a_prediction_does_not_depend_on_its_batch(options, tmp_path):
    model = Classifier.train(SOURCE, tmp_path / "model", **{**options, "epochs": 1})
    texts = ["", "球", "的" * 500 + "学", "unseen", *TEXTS[:5]]
    together = model.predict_proba(texts)
    alone = np.concatenate([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(together, alone, atol=1e-5)
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-5)
    assert model.predict([]) == []


def test_the_seed_alone_decides_the_model(options, tmp_path):
    def trained(name, seed):
        torch.rand(1)
        state = torch.get_rng_state()
        model = Classifier.train(SOURCE, tmp_path / name, seed=seed, **{**options, "epochs": 1})
        assert torch.equal(torch.get_rng_state(), state)
        return model.predict_proba(TEXTS)

    first = trained("first", 0)
    assert np.array_equal(first, trained("again", 0))
    assert not np.array_equal(first, trained("other", 1))


@pytest.mark.parametrize("seconds", [300, -1], ids=["at a check", "within an epoch"])
def test_a_resumed_run_ends_as_an_uninterrupted_one(options, seconds, tmp_path, notes, monkeypatch):
    source = SOURCE if options["model"] == "bert" else SOURCE["train"]
    options = {**options, "epochs": 3}
    whole = Classifier.train(source, tmp_path / "whole", **options)
    checks = {note for note in notes.messages if note.startswith("Epoch")}
    notes.clear()
    monkeypatch.setattr("lexpack.models.neural.trainer._MOST_SECONDS_BETWEEN_CHECKPOINTS", seconds)
    for step in (4, 9):
        with interrupted(step):
            Classifier.train(source, tmp_path / "resumed", **options)
    resumed = Classifier.train(source, tmp_path / "resumed", **options)
    assert f"Resuming after step {6 if seconds > 0 else 8} of 18." in notes.messages
    assert {note for note in notes.messages if note.startswith("Epoch")} == checks
    np.testing.assert_array_equal(resumed.predict_proba(TEXTS), whole.predict_proba(TEXTS))
    assert not checkpoints(tmp_path / "resumed")


@pytest.mark.parametrize("name", ["textcnn", "bert"])
def test_without_dev_there_is_an_estimate_and_it_does_not_flatter(name, tiny):
    generator = random.Random(0)
    rows = [("".join(generator.choices(FILLER, k=12)), generator.choice("ab")) for _ in range(400)]
    options = bert_options(tiny) if name == "bert" else {"model": name}
    estimate = Classifier.train(rows, epochs=8, **options).summary["estimate"]
    assert (estimate["split"], estimate["rows"]) == ("train", 80 if name == "bert" else 40)
    assert estimate["accuracy"] < 0.68


def test_balanced_networks_favour_the_rare_label(options, tmp_path):
    rows = [row for at, row in enumerate(examples(400, 0)) if row[1] != "sport" or at < 40]
    options = {**options, "epochs": 1}
    plain = Classifier.train(rows, **options).predict_proba(TEXTS)
    Classifier.train(rows, tmp_path / "model", balanced=True, **options)
    assert (Classifier.load(tmp_path / "model").predict_proba(TEXTS)[:, 2] > plain[:, 2]).any()


def checkpoints(folder):
    return [
        path
        for path in folder.rglob("*")
        if path.is_file() and "checkpoint" in str(path.relative_to(folder))
    ]


@pytest.mark.parametrize("change", ["data", "rate", "seed", "weights", "flipped", "cut"])
def test_a_checkpoint_serves_only_its_own_run(change, tmp_path, notes):
    source, options = SOURCE, {**bert_options(tiny_transformer(tmp_path / "tiny")), "epochs": 2}
    with interrupted(8):
        Classifier.train(source, tmp_path / "model", **options)
    (checkpoint,) = checkpoints(tmp_path / "model")
    content = checkpoint.read_bytes()
    match change:
        case "data":
            source = {**SOURCE, "train": SOURCE["train"][::-1]}
        case "rate":
            options["learning_rate"] = 0.02
        case "seed":
            options["seed"] = 1
        case "weights":
            tiny_transformer(tmp_path / "tiny", seed=1)
        case "flipped":
            at = len(content) * 3 // 4
            checkpoint.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        case "cut":
            checkpoint.write_bytes(content[:-9])
    model = Classifier.train(source, tmp_path / "model", **options)
    assert "Resuming" not in notes.text
    assert ("is damaged" in notes.text) == (change in ("flipped", "cut"))
    fresh = Classifier.train(source, tmp_path / "fresh", **options)
    np.testing.assert_array_equal(model.predict_proba(TEXTS), fresh.predict_proba(TEXTS))


def test_stops_early_and_keeps_the_best_weights(tiny, tmp_path, notes):
    # Dev disagrees with train, so learning only makes it worse.
    swapped = {"money": "sport", "sport": "school", "school": "money"}
    dev = [(text, swapped[label]) for text, label in SOURCE["dev"]]
    options = {**bert_options(tiny), "learning_rate": 0.002, "epochs": 100}
    model = Classifier.train({**SOURCE, "dev": dev}, tmp_path / "model", **options)
    scores = [float(note.split()[6][:-2]) for note in notes.messages if note.startswith("Epoch")]
    assert len(scores) < 100
    assert scores[-1] < max(scores)
    predicted = model.predict([text for text, _ in dev])
    right = np.mean([ours == label for ours, (_, label) in zip(predicted, dev, strict=True)])
    assert 100 * right == pytest.approx(max(scores), abs=0.01)


def test_long_texts_are_read_whole_unless_a_limit_is_given(tmp_path, notes):
    source = [("的" * 200 + text, label) for text, label in SOURCE["train"]]
    texts = ["的" * 200 + cues[0] for cues in CUES.values()]
    whole = Classifier.train(source, tmp_path / "whole", model="textcnn", epochs=6)
    assert whole.predict(texts) == list(CUES)
    assert "longer than" not in notes.text
    cut = Classifier.train(source, tmp_path / "cut", model="textcnn", epochs=1, max_length=32)
    assert "96 of 96 training rows are longer than 32 tokens" in notes.text
    assert len(set(cut.predict(texts))) == 1


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"device": "gpu"}, "device 'gpu'"),
        ({"device": "cuda:99"}, "device 'cuda:99'"),
        ({"learning_rate": 1e30}, "diverged"),
    ],
)
def test_bad_options_are_named(options, wrong, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Classifier.train(SOURCE, tmp_path / "model", **{**options, **wrong})
