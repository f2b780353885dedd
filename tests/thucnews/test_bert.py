import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import BertTokenizer
from transformers.models.bert.tokenization_bert_legacy import BasicTokenizer, WordpieceTokenizer

from benchmarks import scripts
from lexpack import Vocabulary
from lexpack.thucnews import bert

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
IDS = {token: id_ for id_, token in enumerate([*SPECIALS, *"我哦abe!σς", "##a", "##b", "ab"])}
PARTS = [*SPECIALS, *"我哦猫aBé!Σ\u0301\u3000\x85\0\u200b\u3400\uf900 ", "a" * 60]
texts = st.lists(st.sampled_from(PARTS), max_size=9).map("".join).filter(str.strip)


class Original:
    """A tokenizer with the parts and the module name of the one that the scripts ship."""

    __module__ = "pytorch_pretrained.tokenization"

    def __init__(self, vocab):
        self.vocab = vocab
        self.basic_tokenizer = BasicTokenizer(never_split=SPECIALS)
        self.wordpiece_tokenizer = WordpieceTokenizer(vocab, "[UNK]")

    def tokenize(self, text):
        words = self.basic_tokenizer.tokenize(text)
        return [piece for word in words for piece in self.wordpiece_tokenizer.tokenize(word)]

    def convert_tokens_to_ids(self, tokens):
        return [self.vocab[token] for token in tokens]


class Edited(Original):
    __module__ = Original.__module__

    def tokenize(self, text):
        return super().tokenize(text)[::-1]


class Subclassed(BertTokenizer):
    def tokenize(self, text):
        return super().tokenize(text)[:2]


def with_added_token():
    tokenizer = BertTokenizer(vocab=IDS)
    tokenizer.add_tokens(["我哦"])
    return tokenizer


TOKENIZERS = {
    "original": Original(IDS),
    "edited": Edited(IDS),
    "transformers": BertTokenizer(vocab=IDS),
    "cased": BertTokenizer(vocab=IDS, do_lower_case=False),
    "splitting specials": BertTokenizer(vocab=IDS, split_special_tokens=True),
    "added token": with_added_token(),
    "subclassed": Subclassed(vocab=IDS),
}


@pytest.mark.parametrize("name", TOKENIZERS)
@given(st.lists(texts, min_size=1, max_size=5), st.sampled_from([1, 4, 12]))
def test_values_are_those_of_the_users_tokenizer(configure, name, lines, pad_size):
    tokenizer = TOKENIZERS[name]
    content = "".join(f"{line}\t{label}\n" for label, line in enumerate(lines))
    config = configure(content, tokenizer=tokenizer, pad_size=pad_size)
    expected = scripts.load_bert_rows(config.train_path, tokenizer, pad_size)
    assert bert.build_dataset(config) == (expected, expected, [])


def test_rows_open_with_cls_and_the_mask_follows_the_length(configure):
    config = configure("我[PAD]\t1\n\t0", tokenizer=TOKENIZERS["transformers"], pad_size=None)
    train = bert.build_dataset(config)[0]
    (((x, length, mask), y),) = bert.build_iterator(train, config)
    assert (x.tolist(), length.tolist(), y.tolist()) == ([[2, 5, 0], [2, 0, 0]], [3, 1], [1, 0])
    assert mask.tolist() == [[1, 1, 1], [1, 0, 0]]
    assert train == [([2, 5, 0], 1, 3, [1, 1, 1]), ([2], 0, 1, [1])]


@pytest.mark.parametrize("make", [Original, BertTokenizer])
def test_real_headlines_match_without_tokenizing_each(news, real_data, monkeypatch, make):
    ids = dict(Vocabulary.load(real_data / "bert_base_chinese" / "vocab.txt")["tokens"])
    news.tokenizer, news.train_path = make(vocab=ids), news.dev_path
    expected = scripts.load_bert_rows(news.test_path, news.tokenizer)
    asked, tokenize = [], make.tokenize
    monkeypatch.setattr(make, "tokenize", lambda self, t: asked.append(t) or tokenize(self, t))
    assert bert.build_dataset(news)[2] == expected
    assert len(asked) < len(expected)
