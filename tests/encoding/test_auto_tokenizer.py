"""`hf:` names and folders against transformers' `AutoTokenizer`."""

import json
import subprocess
import sys

import huggingface_hub
import pytest
import transformers

import lexpack

TOKENS = ["[UNK]", "<p>", "[CLS]", "[SEP]", "[MASK]", "[PAD]", *"abAe中文[]<>", "##b", "中文"]
TEXTS = ["a A b ab É", "中文 a[MASK]b", "Covid covid xcovidx <e1>a <E1> <p>", "", "trailing  "]
FLAGS = {"lstrip": False, "rstrip": False, "single_word": False}
DECODER = {
    "19": {"content": "<e1>", "normalized": False, "special": True, **FLAGS},
    "18": {"content": "covid", "normalized": True, "special": False, **FLAGS},
}


def assert_as_auto_tokenizer(name, texts):
    peer = transformers.AutoTokenizer.from_pretrained(name)
    data = lexpack.build(texts, tokenizer=f"hf:{name}")
    expected = peer(texts)["input_ids"]
    assert [row["input_ids"].tolist() for row in data["train"]] == expected
    assert [data.encoder.ids(text).tolist() for text in texts] == expected
    if peer.pad_token:
        assert data.encoder(texts)["input_ids"].tolist() == peer(texts, padding=True)["input_ids"]


def model_folder(folder, files, has_definition=False):
    (folder / "vocab.txt").write_text("\n".join(TOKENS) + "\n", encoding="utf-8")
    if has_definition:
        definition = lexpack.Text(tokenizer=f"hf:{folder}/vocab.txt").loaded.definition
        (folder / "tokenizer.json").write_text(definition)
    for name, content in {"config": {"model_type": "bert"}, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("has_definition", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        {},
        {"tokenizer_config": {"do_lower_case": True}},
        {"tokenizer_config": {"do_lower_case": False, "strip_accents": True}},
        {"tokenizer_config": {"tokenize_chinese_chars": False, "tokenizer_class": "BertTokenizer"}},
        {"tokenizer_config": {"pad_token": "<p>", "cls_token": "[MASK]"}},
        {"tokenizer_config": {"added_tokens_decoder": DECODER}},
        {"tokenizer_config": {"additional_special_tokens": ["<e1>"]}},
        {"special_tokens_map": {"pad_token": {"content": "<p>", "normalized": False, **FLAGS}}},
        {"added_tokens": {"<e1>": 19, "covid": 18}},
        {"added_tokens": {"<e1>": 18}, "special_tokens_map": {"eos_token": "<e1>"}},
    ],
)
def test_every_file_of_a_folder_counts(tmp_path, files, has_definition):
    assert_as_auto_tokenizer(model_folder(tmp_path, files, has_definition), TEXTS)


def test_the_padding_token_is_stored(tmp_path):
    model_folder(tmp_path, {"tokenizer_config": {"pad_token": "<p>"}})
    lexpack.build(TEXTS, tmp_path / "out", tokenizer=f"hf:{tmp_path}")
    again = lexpack.build(TEXTS, encoder=lexpack.load(tmp_path / "out").encoder)
    assert again.vocab["tokens"].pad_id == TOKENS.index("<p>")


@pytest.mark.parametrize(
    ("files", "has_definition"),
    [
        ({"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}}, False),
        ({"config": {"model_type": "bert", "tokenizer_class": "BertJapaneseTokenizer"}}, True),
        ({"config": {"model_type": "roformer"}}, True),
        ({"tokenizer_config": {"tokenizer_class": "CustomTokenizer"}}, False),
    ],
)
def test_a_tokenizer_that_needs_its_own_code_is_refused(tmp_path, files, has_definition):
    with pytest.raises(lexpack.InputError, match="cannot give its ids"):
        lexpack.build(TEXTS, tokenizer=f"hf:{model_folder(tmp_path, files, has_definition)}")


def needs(name):
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-mpnet-base-v2",
        "dslim/bert-base-NER",
        "google-bert/bert-base-cased",
        "FacebookAI/roberta-base",
        "google/flan-t5-small",
        "openai-community/gpt2",
        "answerdotai/ModernBERT-base",
    ],
)
@pytest.mark.slow
def test_models_from_the_hub(name):
    needs(name)
    assert_as_auto_tokenizer(name, [*TEXTS, "Hello <mask> [PAD] <pad> 12  3\n\nworld\u3000！"])


@pytest.mark.slow
def test_a_model_with_only_a_vocab_txt_opens_offline(monkeypatch):
    name = "dslim/bert-base-NER"
    needs(name)
    expected = lexpack.build(["a"], tokenizer=f"hf:{name}").encoder.tokenize("Paris")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    build = f"import lexpack; data = lexpack.build(['a'], tokenizer='hf:{name}')"
    program = f"{build}; print(data.encoder.tokenize('Paris'))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{expected}\n"


def test_a_dropped_download_is_a_message(monkeypatch):
    def drop(*arguments, **options):
        raise RuntimeError("peer closed connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", drop)
    with pytest.raises(lexpack.InputError, match="did not give its tokenizer: peer closed"):
        lexpack.build(["a"], tokenizer="hf:some/model")


def test_settings_that_failed_to_download_are_not_taken_as_absent(tmp_path, monkeypatch):
    model_folder(tmp_path, {}, has_definition=True)

    def flaky(name, file, local_files_only):
        if local_files_only or file == "tokenizer_config.json":
            raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", flaky)
    with pytest.raises(lexpack.InputError, match="no connection"):
        lexpack.build(["a"], tokenizer="hf:some/model")


def test_settings_apply_to_a_vocab_txt_of_any_model_type(tmp_path):
    files = {"config": {"model_type": "visual_bert"}, "tokenizer_config": {"do_lower_case": True}}
    assert_as_auto_tokenizer(model_folder(tmp_path, files), TEXTS)
