"""A student learns from labelled rows and from a teacher's answers."""

import random

import numpy as np
import pytest

import lexpack
from lexpack import Classifier, InputError

TOPICS = {"fruit": 0x4E00, "sport": 0x5E00, "money": 0x6E00}


def rows(count, seed):
    """Each topic has 300 characters of its own, so a few rows show few of them."""
    generator = random.Random(seed)
    return [
        ("".join(chr(TOPICS[label] + generator.randrange(300)) for _ in range(3)), label)
        for label in generator.choices(list(TOPICS), k=count)
    ]


FEW, TEST = rows(30, 0), rows(300, 1)
MORE = [text for text, _ in rows(2000, 2)]
TEST_TEXTS = [text for text, _ in TEST]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return Classifier.train(rows(3000, 3), tmp_path_factory.mktemp("teacher"))


def test_the_student_learns_what_the_teacher_knows(teacher, cli, tmp_path):
    (tmp_path / "few.csv").write_text("text,label\n" + "".join(f"{a},{b}\n" for a, b in FEW))
    (tmp_path / "more.txt").write_text("".join(f"{text}, ok\n\n" for text in MORE))
    options = "--teacher", teacher.path, "--unlabelled", tmp_path / "more.txt"
    run = cli("train", tmp_path / "few.csv", tmp_path / "student", *options)
    assert "texts that the teacher answered" in run.out
    student = Classifier.load(tmp_path / "student")
    assert (
        student.evaluate(TEST).accuracy > 0.95 > 0.7 > Classifier.train(FEW).evaluate(TEST).accuracy
    )


@pytest.mark.parametrize("is_built", [False, True])
def test_texts_of_dev_and_test_never_reach_it(teacher, is_built):
    data = {"train": FEW, "dev": TEST[:100], "test": TEST[100:]}
    if is_built:
        data = lexpack.build(data)
    clean = Classifier.train(data, teacher=teacher, unlabelled=MORE)
    leaky = [*TEST_TEXTS, *MORE, *(f" {text[0]} {text[1:]}" for text in TEST_TEXTS)]
    student = Classifier.train(data, teacher=teacher, unlabelled=leaky)
    assert student.summary == clean.summary
    assert np.array_equal(student.predict_proba(TEST_TEXTS), clean.predict_proba(TEST_TEXTS))


def test_held_out_splits_of_the_unlabelled_source_are_left_out(teacher):
    source = {"train": [*MORE[:50], TEST_TEXTS[0]], "test": TEST_TEXTS}
    assert Classifier.train(FEW, teacher=teacher, unlabelled=source).summary["taught"] == 50


@pytest.mark.parametrize("column", ["split", "part"])
def test_held_out_rows_of_an_unlabelled_table_are_left_out(teacher, tmp_path, column):
    few, more = tmp_path / "few.csv", tmp_path / "more.csv"
    few.write_text(f"text,label,{column}\n" + "".join(f"{a},{b},train\n" for a, b in FEW))
    parts = {"train": [*MORE[:50], TEST_TEXTS[0]], "test": TEST_TEXTS[:9], "val": TEST_TEXTS[9:]}
    lines = (f"{text},{name}\n" for name, texts in parts.items() for text in texts)
    more.write_text(f"text,{column}\n" + "".join(lines))
    options = {} if column == "split" else {"split_column": column}
    assert (
        Classifier.train(few, teacher=teacher, unlabelled=more, **options).summary["taught"] == 50
    )


def test_a_table_gives_its_texts_and_not_its_labels(teacher, tmp_path):
    (tmp_path / "more.csv").write_text("id,text,label\n" + "".join(f"7,{e},money\n" for e in MORE))
    students = [
        Classifier.train(FEW, teacher=teacher.path, unlabelled=each).predict_proba(TEST_TEXTS)
        for each in (tmp_path / "more.csv", iter(MORE))
    ]
    assert np.array_equal(*students)


def test_labels_are_matched_by_name(teacher):
    vocab = lexpack.Vocabulary({"labels": lexpack.Lexicon(["sport", "money", "fruit"])})
    student = Classifier.train(FEW, vocab=vocab, extend=True, teacher=teacher, unlabelled=MORE)
    assert student.labels != teacher.labels
    assert student.evaluate(TEST).accuracy > 0.95


def test_several_labels_a_row():
    def joined(count, seed):
        pairs = zip(rows(count, seed), rows(count, seed + 1), strict=True)
        return [(a + b, sorted({x, y})) for (a, x), (b, y) in pairs]

    teacher, more = Classifier.train(joined(3000, 0)), [text for text, _ in joined(3000, 2)]
    student = Classifier.train(joined(30, 4), teacher=teacher, unlabelled=more)
    assert student.evaluate(joined(200, 6)).accuracy > 0.85


def test_the_estimate_allows_for_a_teacher_that_knows_the_labelled_rows():
    generator = random.Random(0)
    few = [(text * 2, generator.choice("ab")) for text in MORE[:200]]
    teacher = Classifier.train(few)
    student = Classifier.train(few, teacher=teacher, unlabelled=[text + "x" for text, _ in few])
    assert student.summary["estimate"] == {**teacher.summary["estimate"], "split": "teacher"}


def test_a_teacher_that_learnt_the_test_rows_is_reported(caplog):
    data = {"train": FEW, "test": TEST}
    Classifier.train(data, teacher=Classifier.train(FEW + TEST), unlabelled=MORE)
    assert "teacher was trained on rows of the student's test split" in caplog.text


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([(a, b.replace("money", "cash")) for a, b in FEW], {}, "has ..money.*data has ..cash"),
        ([row for row in FEW if row[1] != "sport"], {}, "only the teacher has"),
        (FEW, {"multi_label": True}, "several labels a row"),
        (FEW, {"model": "textcnn"}, "Only the default model"),
        (FEW, {"unlabelled": None}, "needs --unlabelled"),
        (FEW, {"teacher": None}, "needs --teacher"),
        (FEW, {"unlabelled": [FEW[0][0], ""]}, "no text to learn from"),
    ],
)
def test_refusals(teacher, data, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Classifier.train(
            data, tmp_path / "m", **{"teacher": teacher, "unlabelled": MORE, **options}
        )
    assert not (tmp_path / "m").exists()
