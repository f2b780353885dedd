import pickle

import numpy as np
import pyarrow as pa
import pytest

from lexpack import InputError, Lexicon, Vocabulary


@pytest.fixture
def lexicon():
    return Lexicon(["<PAD>", "<UNK>", "猫", " ", ""], counts=[0, 0, 5, 2, 1], pad_id=0, unk_id=1)


def test_is_a_mapping_in_id_order(lexicon):
    assert lexicon == {"<PAD>": 0, "<UNK>": 1, "猫": 2, " ": 3, "": 4}
    assert list(lexicon) == lexicon.tokens == lexicon.strings.to_pylist()
    assert "狗" not in lexicon
    with pytest.raises(KeyError):
        lexicon["狗"]
    with pytest.raises(ValueError, match="read-only"):
        lexicon.counts[0] = 1


def test_text_that_is_absent_or_spells_a_special_is_unknown(lexicon):
    assert lexicon.encode(iter(["猫", "狗", "<PAD>", "<UNK>", ""])) == [2, 1, 1, 1, 4]


def test_without_an_unknown_token_an_absent_one_is_named():
    with pytest.raises(InputError, match="'maybe' is not one of"):
        Lexicon(["no", "yes"]).encode(["yes", "maybe"])


def test_decodes_lists_and_arrays(lexicon):
    assert lexicon.decode([2, 0]) == lexicon.decode(np.array([2, 0], np.uint8)) == ["猫", "<PAD>"]


@pytest.mark.parametrize("wrong", [-1, 5, 1.0, "猫", [7]])
def test_refuses_what_is_not_an_id(lexicon, wrong):
    with pytest.raises(InputError, match="from 0 to 4"):
        lexicon.decode([wrong])


def test_refuses_one_bare_string(lexicon):
    for call in (Lexicon, lexicon.encode):
        with pytest.raises(InputError, match="not the one string"):
            call("猫")


@pytest.mark.parametrize(
    ("tokens", "options", "message"),
    [
        (["a", "b", "a"], {}, "'a' occurs 2 times"),
        (["a", 7], {}, "7 is not"),
        (["\ud800"], {}, "not valid Unicode"),
        (["a"], {"pad_id": 1}, "only 1 tokens"),
        (["a"], {"unk_id": -1}, "unk_id is -1"),
        (["a"], {"counts": [1, 2]}, "each of the 1"),
        (["a"], {"counts": [0.5]}, "whole number"),
        (["a"], {"counts": [-1]}, "0 or more"),
    ],
)
def test_names_what_is_wrong(tokens, options, message):
    with pytest.raises(InputError, match=message):
        Lexicon(tokens, **options)


def test_finds_arrow_strings(lexicon):
    asked = pa.array(["x", "", "狗", "猫"] * 5)[1:]
    assert lexicon.find(asked).tolist() == [lexicon.get(each, -1) for each in asked.to_pylist()]
    assert Lexicon([]).find(asked).tolist() == [-1] * 19


def test_pickles_for_worker_processes(lexicon):
    copy = pickle.loads(pickle.dumps(Vocabulary({"tokens": lexicon})))["tokens"]
    assert (copy, copy.counts.tolist(), copy.pad_id, copy.unk_id) == (
        lexicon,
        [0, 0, 5, 2, 1],
        0,
        1,
    )


def test_a_batch_decodes_to_rows_without_the_ignored_places():
    lexicon = Lexicon(["O", "place"])
    for batch in (np.array([[-100, 1, 0], [0, -100, -100]]), [np.array([1, 0]), np.array([0])]):
        assert lexicon.decode(batch) == [["place", "O"], ["O"]]
