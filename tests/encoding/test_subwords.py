"""Byte-level BPE and Unigram against the tokenizers library, in both of its major versions."""

import csv
import functools
import json
import random
from itertools import product

import huggingface_hub
import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import lexpack

HUB = [
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
FRAGMENTS = [
    *"asSſ19٣²Ⅳ.,!_|<>[]'’ \t\r\n\x00\x04\x1c\x85\xa0\u2028\u3000\u200b\u200d\ufeff",
    *"中文，。ａ▁é\u0301\u0338\u212b한\u1100\u1161क\u094dก\u0e33ｶ\uff9eﬁ㍿😀🏽\U0002ebf0\ue000",
    *(" ", " ", "  ", " " * 25, "\r\n", "\n\n", " \n ", "12345", "000", "...", "the", " the"),
    *("'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "'Re", "'l", "'r", "a" * 63),
    *("<s>", "</s>", "<mask>", "<unk>", "<mas", "[MASK]", "[SEP]", "[unused1]", "<|endoftext|>"),
    *("<|im_start|>", "|||IP_ADDRESS|||", "＜mask＞"),
]
awkward = st.lists(
    st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=16).map("".join)
    | st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join),
    min_size=1,
    max_size=20,
)
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_level(**changes):
    usual = {"add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {"type": "ByteLevel", **usual, **changes}


def in_turn(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


def split_by(pattern):
    split = {"pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return in_turn({"type": "Split", **split}, byte_level(use_regex=False))


PRE_TOKENIZERS = {
    "gpt2": byte_level(),
    "prefix space": byte_level(add_prefix_space=True),
    "single digits": in_turn({"type": "Digits", "individual_digits": True}, byte_level()),
    "llama3": split_by(LLAMA3),
    "qwen": split_by(LLAMA3.replace("{1,3}", "")),
}


def added(content, id, **flags):
    usual = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": id, "content": content, "special": True, **usual, **flags}


@functools.cache
def greedy_model():
    """A model that merges any two bytes, so that a wrong split gives other ids."""
    shown = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in shown]
    letters = {
        byte: chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)
    }
    used = [letters[byte] for byte in sorted(set("".join(FRAGMENTS).encode()))]
    merges = list(product(used, used))
    generator = random.Random(0)
    generator.shuffle(merges)
    merges += [(a + b, c) for a, b in merges[:3000] for c in generator.sample(used, 3)]
    tokens = [*letters.values(), *(a + b for a, b in merges), "Ġthe"]
    vocab = {token: index for index, token in enumerate(tokens)}
    return {"type": "BPE", "vocab": vocab, "merges": [list(pair) for pair in merges]}


def greedy_definition(pre_tokenizer, *, ignore_merges=False, **changes):
    size = len(greedy_model()["vocab"])
    tokens = [
        added("<mask>", size, lstrip=True),
        added("<|endoftext|>", size + 1),
        added("  ", size + 2, normalized=True, special=False),
        added("<s>", size + 3, normalized=True),
    ]
    model = {**greedy_model(), "ignore_merges": ignore_merges}
    parts = {"normalizer": None, "pre_tokenizer": pre_tokenizer, "model": model}
    return {"version": "1.0", "added_tokens": tokens, **parts, **changes}


class Pair:
    """An encoder of ours, and the library with the same definition."""

    def __init__(self, name):
        self.encoder = lexpack.build(["a"], tokenizer=f"hf:{name}").encoder
        self.is_compiled = self.encoder.tokenizer.compiled is not None
        loaded = tokenizers.Tokenizer.from_str(
            json.dumps({**json.loads(self.encoder.tokenizer.definition), "padding": None})
        )
        self.library = loaded.compile() if hasattr(loaded, "compile") else loaded

    def assert_equal(self, texts):
        ids, offsets = self.encoder.encode(texts)
        encode = getattr(self.library, "encode_batch_fast", self.library.encode_batch)
        for text, ours, row in zip(texts, np.split(ids, offsets[1:-1]), encode(texts), strict=True):
            assert ours.tolist() == row.ids, text


@functools.cache
def from_hub(name):
    try:
        huggingface_hub.hf_hub_download(name, "tokenizer.json")
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    return Pair(name)


def saved(folder, definition):
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return Pair(folder / "tokenizer.json")


@pytest.fixture(scope="module", params=PRE_TOKENIZERS)
def greedy(request, tmp_path_factory):
    definition = greedy_definition(
        PRE_TOKENIZERS[request.param],
        ignore_merges=request.param == "llama3",
        normalizer={"type": "NFC"} if request.param == "qwen" else None,
    )
    if request.param in ("llama3", "single digits"):
        del definition["added_tokens"][2:]  # Runs of spaces then reach the pattern.
    return saved(tmp_path_factory.mktemp("bpe"), definition)


@pytest.mark.parametrize("name", HUB)
@given(texts=awkward)
@pytest.mark.slow
def test_awkward_text_with_models_from_the_hub(name, texts):
    assert from_hub(name).is_compiled
    from_hub(name).assert_equal(texts)


@settings(max_examples=100)
@given(texts=awkward)
def test_awkward_text_with_each_split_pattern(greedy, texts):
    assert greedy.is_compiled
    greedy.assert_equal(texts)


def test_every_short_sequence_at_the_edge_of_a_window(greedy):
    parts = ["a", "1", "!", " ", "\n", "\u3000", "'s", "é", "<mask>"]
    texts = list(map("".join, product(parts, repeat=4)))
    greedy.assert_equal(texts + ["b" * 62 + text for text in texts])


def every_character(template):
    codes = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
    texts = [template.format(chr(code)) for code in codes]
    return [" ".join(texts[start : start + 64]) for start in range(0, len(texts), 64)]


@pytest.mark.parametrize("greedy", ["single digits", "qwen"], indirect=True)
@pytest.mark.slow
def test_every_character_has_the_librarys_class(greedy):
    greedy.assert_equal(every_character("a{0}1{0}!{0}"))


@pytest.mark.slow
def test_every_character_is_normalised_as_the_library_does():
    from_hub("FacebookAI/xlm-roberta-base").assert_equal(every_character("ª{0}a"))


@pytest.fixture(scope="module", params=["bare", "no normalizer", "normalised added token"])
def metaspace(request, tmp_path_factory):
    definition = json.loads(from_hub("google-t5/t5-small").encoder.tokenizer.definition)
    if request.param == "normalised added token":
        size = len(definition["model"]["vocab"])
        definition["added_tokens"].append(added("<mask>", size, lstrip=True, normalized=True))
    else:
        definition["pre_tokenizer"] = definition["pre_tokenizer"]["pretokenizers"][1]
    if request.param == "no normalizer":
        definition["normalizer"] = None
    return saved(tmp_path_factory.mktemp("unigram"), definition)


@given(texts=awkward)
@pytest.mark.slow
def test_awkward_text_with_each_form_of_metaspace(metaspace, texts):
    assert metaspace.is_compiled
    metaspace.assert_equal(texts)


@pytest.mark.parametrize(
    "changes",
    [
        {"normalizer": {"type": "Lowercase"}},
        {"pre_tokenizer": split_by(r"\p{L}+|\s+|[^\s\p{L}]+")},
        {"pre_tokenizer": byte_level(use_regex=False)},
        {"added_tokens": [added("the the", len(greedy_model()["vocab"]))]},
        {"added_tokens": [added("<mask>", len(greedy_model()["vocab"]), rstrip=True)]},
    ],
)
def test_other_pipelines_run_through_the_library(tmp_path, changes):
    pair = saved(tmp_path, {**greedy_definition(byte_level()), **changes})
    assert not pair.is_compiled
    pair.assert_equal(["".join(FRAGMENTS), " ".join(FRAGMENTS), "the the <mask>  a", ""])


@pytest.mark.parametrize("name", ["openai-community/gpt2", "FacebookAI/xlm-roberta-base"])
@pytest.mark.slow
def test_a_megabyte_without_a_space(name):
    letters = "".join(random.Random(0).choices("etaoinsr", k=2**20))
    from_hub(name).assert_equal([letters, "a" * 2**17, "中文" * 2**15, "㍿ﷺ" * 2**10])


@pytest.mark.parametrize("name", HUB)
@pytest.mark.slow
def test_real_english_and_chinese(real_data, name):
    with (real_data / "banking77" / "train.csv").open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    texts += (real_data / "thucnews" / "dev.txt").read_text(encoding="utf-8").split("\n")
    from_hub(name).assert_equal(texts)


@pytest.mark.parametrize("name", HUB)
@pytest.mark.slow
def test_pairs_have_the_librarys_template(name):
    library, texts = from_hub(name).library, ("One, two", "three")
    (item,) = lexpack.build([texts], tokenizer=f"hf:{name}", text=0, pair=1)["train"]
    (row,) = library.encode_batch([texts])
    assert (item["input_ids"].tolist(), item["token_type_ids"].tolist()) == (row.ids, row.type_ids)


@pytest.mark.skipif(tokenizers.__version__ < "1", reason="version 0.x gives offsets")
def test_spans_ask_for_a_library_with_offsets():
    text = lexpack.Text(0, tokenizer=from_hub(HUB[0]).encoder.tokenizer)
    with pytest.raises(lexpack.InputError, match="tokenizers<1"):
        lexpack.build([("a", [])], fields={"text": text, "tags": lexpack.Tags(1, spans=True)})
