"""jieba with the user's own words."""

import pickle
import shutil

import pytest
import rjieba

import lexpack
from lexpack import ConflictError, DamagedError, InputError

TEXT = "云计算和蔡徐坤在长江大桥"
PLAIN = rjieba.cut(TEXT)
JOINED = ["云计算", "和", "蔡徐坤", "在", "长江", "大桥"]
LINES = "云计算\n蔡徐坤 5 nr\n长江大桥 0\n"


@pytest.fixture
def words(tmp_path):
    (path := tmp_path / "words.txt").write_text(LINES, encoding="utf-8")
    return path


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "train.txt").write_text(f"{TEXT}\t0\n今天下雨\t1\n" * 20, encoding="utf-8")
    return path


def first_row(data):
    return data.vocab["tokens"].decode(data["train"][0]["input_ids"])


def tokens(user_dict):
    return first_row(lexpack.build([TEXT], tokenizer="jieba", user_dict=user_dict))


def test_a_dictionary_changes_no_other_build(words):
    assert tokens(words) == JOINED
    assert tokens(None) == rjieba.cut(TEXT) == PLAIN != JOINED
    assert tokens(["云计算和"])[0] == "云计算和"
    assert tokens({"蔡徐坤", "云计算"}) == [*JOINED[:4], "长江大桥"]
    assert tokens(words) == JOINED


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode("utf-8-sig"),
        LINES.replace("\n", "\r\n").encode(),
        LINES.replace("\n", "\r").encode(),
        "\n 云计算 n \n\n蔡徐坤 \t 5\tPER\n长江大桥\u30000".encode(),
    ],
    ids=["mark", "crlf", "cr", "blanks"],
)
def test_a_file_is_read_however_it_was_saved(source, words, tmp_path, content):
    options = {"tokenizer": "jieba", "user_dict": words}
    before = lexpack.build(source, **options)
    words.write_bytes(content)
    after = lexpack.build(source, **options)
    assert (first_row(after), after.encoder.identity) == (JOINED, before.encoder.identity)


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_a_file_in_another_encoding_is_refused(source, words, encoding):
    words.write_bytes(LINES.encode(encoding))
    with pytest.raises(lexpack.InputError, match="UTF-8"):
        lexpack.build(source, tokenizer="jieba", user_dict=words)


def test_lines_that_jieba_cannot_use_are_named(caplog):
    unusable = ["哈利·波特", "Edu Trust认证 2000", "云计算,3,n", "New York"]
    assert tokens([*unusable, *LINES.splitlines()]) == JOINED
    assert str(unusable) in caplog.text


def test_a_dataset_keeps_its_dictionary(cli, source, words, tmp_path):
    flags = ["--tokenizer", "jieba", "--user-dict", words]
    assert cli("build", source, tmp_path / "out", *flags).code == 0
    words.unlink()
    data = lexpack.load(shutil.move(tmp_path / "out", tmp_path / "moved"))
    assert first_row(data) == data.encoder.tokenize(TEXT) == JOINED
    assert pickle.loads(pickle.dumps(data.encoder)).tokenize(TEXT) == JOINED
    assert first_row(lexpack.build(source, encoder=data.encoder)) == JOINED
    assert data.bow([TEXT])[0] == data["train"].bow()[0]

    (stored,) = data.path.rglob("jieba-*.txt")
    stored.write_bytes(stored.read_bytes().replace(b"5", b"6"))
    with pytest.raises(DamagedError):
        lexpack.load(data.path).encoder.tokenize(TEXT)


def test_a_model_keeps_its_dictionary(cli, source, words, tmp_path):
    flags = ["--tokenizer", "jieba", "--user-dict", words]
    assert cli("train", source, tmp_path / "model", *flags).code == 0
    words.unlink()
    model = lexpack.Classifier.load(tmp_path / "model")
    assert sorted(piece for piece, _ in model.explain(TEXT)) == sorted(JOINED)
    assert model.predict([TEXT, "今天下雨"]) == [0, 1]


def test_other_words_are_a_conflict_and_another_path_is_not(source, words, tmp_path):
    def build(user_dict):
        return lexpack.build(source, tmp_path / "out", tokenizer="jieba", user_dict=user_dict)

    assert build(words)["train"].identity == build(LINES.splitlines())["train"].identity
    for other in (["云计算"], None):
        with pytest.raises(ConflictError, match="user_dict"):
            build(other)


def test_without_a_dictionary_nothing_is_recorded(source, tmp_path):
    lexpack.build(source, tmp_path / "out", tokenizer="jieba")
    assert not any(b"user_dict" in each.read_bytes() for each in tmp_path.rglob("*.json"))


@pytest.mark.parametrize("table", ["", '[fields.text]\ntype = "text"\n'])
def test_a_path_in_a_config_is_relative_to_it(source, words, tmp_path, table):
    (config := tmp_path / "a.toml").write_text(f'{table}tokenizer="jieba"\nuser_dict="words.txt"')
    assert first_row(lexpack.build(source, **lexpack.read_config(config))) == JOINED


def test_workers_in_other_processes_need_no_file(source, words, shrink, cluster):
    shrink(process_block=200)
    fields = {"text": lexpack.Text(tokenizer="jieba", user_dict=words), "label": lexpack.Label()}
    words.unlink()
    with cluster(workers=1, threads=2) as client:
        data = lexpack.build(source, fields=fields, executor=client)
        assert data.vocab["tokens"].tokens[2:8] == JOINED
        assert data.vocab == lexpack.build(source, fields=fields).vocab
        assert first_row(lexpack.build(source, tokenizer="jieba", executor=client)) == PLAIN


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": "basic"}, "for jieba alone"),
        ({"tokenizer": None, "fields": {"text": lexpack.Text()}}, "already decides user_dict"),
        ({"user_dict": "absent.txt"}, r"absent\.txt"),
        ({"user_dict": 3}, "give a file's path"),
        ({"user_dict": {"云计算": 3}}, "a list of lines"),
        ({"user_dict": [3]}, "must be a string"),
        ({"user_dict": [" "]}, "no usable line"),
        ({"user_dict": ["云计算,3"]}, "no usable line"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        lexpack.build([TEXT], **{"tokenizer": "jieba", "user_dict": ["云计算"], **options})


def test_a_file_in_no_known_encoding_is_refused(words):
    words.write_bytes(b"ok\n\xff\n")
    with pytest.raises(InputError, match="line 2, is not UTF-8"):
        tokens(words)
