"""The vectors that TextCNN starts from."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import lexpack
from lexpack import Classifier, InputError

SOURCE = [("足球比赛", "sport"), ("大学考试", "school")]


def start_of(data, out, **options):
    """The embedding after training too gently to move it, and the tokens of its rows."""
    model = Classifier.train(data, out, model="textcnn", epochs=1, learning_rate=1e-12, **options)
    (weights,) = out.rglob("*.safetensors")
    return dict(zip(model.encoder.vocab["tokens"], load_file(weights)["embedding"], strict=True))


def matrix_with(tokens, folder):
    lexicon = lexpack.Lexicon(
        [*tokens, "<UNK>", "<PAD>"], unk_id=len(tokens), pad_id=len(tokens) + 1
    )
    lexpack.Vocabulary({"tokens": lexicon}).save(folder / "vocab")
    matrix = np.arange(1.0, 1 + 2 * len(lexicon)).reshape(-1, 2)
    np.savez(folder / "matrix.npz", embeddings=matrix)
    return {"vectors": folder / "matrix.npz", "vectors_vocab": folder / "vocab"}


def test_from_a_vector_file(tmp_path):
    (tmp_path / "words.vec").write_text("2 3\n球 1 2 3\n学 4 5 6\n", encoding="utf-8")
    rows = start_of(SOURCE, tmp_path / "model", vectors=tmp_path / "words.vec")
    assert [rows["球"].tolist(), rows["学"].tolist()] == [[1, 2, 3], [4, 5, 6]]


def test_a_matrix_is_aligned_by_token_and_chooses_the_tokenizer(tmp_path):
    source = [(text + "NBA", label) for text, label in SOURCE]
    rows = start_of(source, tmp_path / "model", **matrix_with("学无B", tmp_path))
    assert [rows["学"].tolist(), rows["B"].tolist()] == [[1, 2], [5, 6]]
    assert rows["球"].any()


def test_a_matrix_alone_is_refused_even_at_the_right_size(tmp_path):
    data = lexpack.build(SOURCE, specials="last")
    vectors = matrix_with(data.vocab["tokens"].tokens[-3::-1], tmp_path)["vectors"]
    for source in (data, SOURCE):
        with pytest.raises(InputError, match=r"which token each row is for.*--vectors-vocab"):
            start_of(source, tmp_path / "model", vectors=vectors)


def test_a_vocabulary_must_fit_its_matrix_and_the_data(tmp_path):
    options = matrix_with("无关", tmp_path)
    with pytest.raises(InputError, match="none of the data's tokens"):
        start_of(SOURCE, tmp_path / "model", **options)
    np.savez(options["vectors"], embeddings=np.ones((9, 2)))
    with pytest.raises(InputError, match=r"has 9 rows, but .* has 4 tokens"):
        start_of(SOURCE, tmp_path / "model", **options)
    with pytest.raises(InputError, match="names the rows of a matrix"):
        start_of(SOURCE, tmp_path / "model", vectors_vocab=options["vectors_vocab"])


def test_a_dataset_names_the_rows_of_its_matrix(tmp_path):
    source = [("Cup final", "sport"), ("cup Exam exam", "school")]
    data = lexpack.build(source, tmp_path / "data")
    (tmp_path / "words.vec").write_text("Exam 1 2 3\ncup 4 5 6\n")
    lexpack.load_vectors(tmp_path / "words.vec", data.vocab["tokens"]).save(tmp_path / "own.npy")
    options = {"vectors": tmp_path / "own.npy", "vectors_vocab": data.path}
    for name, given in ("built", data), ("raw", source):
        rows = start_of(given, tmp_path / name, **options)
        assert [rows["Exam"][0], rows["cup"][0]] == [1, 4]
