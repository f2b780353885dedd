"""The words that say what a column, a file or a cell is."""

import re
from functools import lru_cache


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


TEXT = word_set(
    "text texts sentence sentences sent content contents review reviews body title headline "
    "comment comments tweet message document doc article question query utterance phrase abstract "
    "description post posts input tokens words form sms msg 文本 内容 正文 标题 评论 句子 新闻 问题"
)
PLAIN_LABEL = word_set("label labels 标签")
LABEL = PLAIN_LABEL | word_set(
    "class classes category categories cat cats target sentiment polarity intent intents topic "
    "topics emotion y tag tags rating stars upos choices 类别 分类 情感 类型 意图"
)
TAGS = word_set("tag tags slot slots out ner pos")
METADATA = word_set(
    "id idx index uid guid qid no unnamed date time timestamp url keywords 序号 编号 关键词"
)
MISSING = word_set("na n/a #n/a <na> nan null none nil ? - \\n")
"""How programs write a missing number, folded."""

NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
COMMON_LABEL = re.compile(
    r"(?i:pos(itive)?|neg(ative)?|neu(tral)?|spam|ham|true|false)|正面|负面|中性|积极|消极|好评|差评"
)
SPAN_TAG = re.compile(r"O|[BIESMLU]([-_]\S+)?")
_SPLITS = {
    "train": re.compile(r"train(ing)?(set|data)?|.*训练.*"),
    "dev": re.compile(r"(dev|val|valid|validation)(set|data)?|.*验证.*"),
    "test": re.compile(r"test(ing)?(set|data)?|.*测试.*"),
    "unsup": re.compile(r"unsup(ervised)?|unlabell?ed"),
}


def folded(name: str) -> str:
    """Return a column's name as it is compared: without case or the spaces around it."""
    return name.strip().casefold()


def words_of(name: str) -> list[str]:
    """Split `reviewText`, `review_text` or `sentence1` into lower-case words."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [""]


def split_named(word: str) -> str | None:
    """Return the split that a whole word stands for, such as `dev` for `Validation`."""
    return next((name for name, form in _SPLITS.items() if form.fullmatch(folded(word))), None)


@lru_cache(maxsize=1024)
def split_in(name: str) -> str | None:
    """Return the one split that the words of a name stand for."""
    words = words_of(name)
    found = set(filter(None, map(split_named, words)))
    found = found or ({"dev"} if words[0] in ("eval", "evaluation") else found)
    return "unsup" if "unsup" in found else found.pop() if len(found) == 1 else None
