"""Credentials in a URL work, and are never shown or stored."""

import json
import pickle
import traceback

import pytest

import lexpack
from lexpack import LexpackError
from lexpack.errors import StoreError
from lexpack.sample import SAMPLE


def is_clean(text):
    return "dummy" not in str(text) and "hush" not in str(text)


def test_no_file_pickle_repr_or_note_has_them(store, only_in_urls, tmp_path, caplog):
    caplog.set_level("DEBUG")
    store.upload(SAMPLE, "in")
    source, out, path = (store.url(name, only_in_urls) for name in ("in", "out/data", "out/model"))
    lexpack.build(source, out)
    data, model = lexpack.build(source, out), lexpack.Classifier.train(source, path)
    kept = [data, data["train"], data["train"].batches(4), model, model.evaluate(source).errors]
    assert len(lexpack.load(data.path)) == 3
    assert lexpack.Classifier.load(model.path).labels == model.labels
    assert is_clean([kept, vars(data.path), caplog.text, lexpack.info(out)])
    assert is_clean([pickle.dumps(each) for each in (data["train"], model, data.path)])
    assert is_clean([store.get(f"out/{name}") for name in store.names("out")])
    assert is_clean([(e, e.is_file() and e.read_bytes()) for e in tmp_path.glob("cache/**/*")])


def test_the_commands_take_urls_and_do_not_print_them(store, only_in_urls, cli, tmp_path):
    store.upload(SAMPLE, "in")
    source, data, model, dev, train = (
        store.url(name, only_in_urls)
        for name in ("in", "data", "model", "in/dev.txt", "in/train.txt")
    )
    store.put("texts.txt", b"a text\n")
    texts = store.url("texts.txt", only_in_urls)
    runs = [
        cli("build", source, data, "--json"),
        cli("build", train, dev, store.url("two", only_in_urls)),
        cli("show", data),
        cli("info", data, "--verify"),
        cli("vocab", data, tmp_path / "vocab.json"),
        cli("convert", data, tmp_path / "corpus.mm"),
        cli("train", data, model),
        cli("train", source, tmp_path / "student", "--teacher", model, "--unlabelled", texts),
        cli("info", model, "--json"),
        cli("evaluate", model, source),
        cli("predict", model, texts),
        cli("predict", model, dev, "--out", tmp_path / "answers.csv"),
        cli("build", dev, tmp_path / "dev", "--vocab", data),
        cli("audit", source, "--out", tmp_path / "suspects.csv"),
    ]
    assert [run.err for run in runs if run.code] == []
    assert json.loads(runs[0].out)["path"] == f"s3://{store.prefix}/data"
    assert is_clean([runs, (tmp_path / "suspects.csv").read_text(encoding="utf-8")])


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("s3://dummy:hush@{place}", "ACCESS_DENIED"),
        ("s3://dummy:hush hush@{place}", "Cannot parse URI"),
        ("s3://dummy:hush/hush@{place}", "write / as %2F"),
        ("s3://dummy:12/hush@{place}", "write / as %2F"),
        ("s3://dummy:12?hush=hush@{place}", "write / as %2F"),
        ("s3://dummy:hush@hush/hush@{place}", "write / as %2F"),
        ("s3://{place}&token=hush", "token"),
        ("s3://{place}&hush", "cannot be reached"),
        ("s3:/dummy:hush@{place}", "lost a slash"),
    ],
)
def test_no_error_has_them(store, cli, form, cause):
    url = form.format(place=store.url("out").removeprefix("s3://"))
    for job in (lexpack.build, lexpack.load, lambda url: lexpack.build(["a"], url)):
        with pytest.raises(LexpackError, match=cause) as failure:
            job(url)
        assert is_clean([traceback.format_exception(failure.value), failure.value.__context__])
    for run in (cli("show", url), cli("build", url, "out"), cli("build", url, url, "out")):
        assert run.code and cause in " ".join(run.err.split()) and is_clean(run)


def test_a_refusal_is_not_taken_for_an_empty_folder(store, only_in_urls):
    with pytest.raises(StoreError, match=f"s3://{store.prefix}/out.* cannot be reached"):
        lexpack.load(store.url("out"))


def test_other_files_must_be_local(store, only_in_urls, cli):
    for flag in ("--stop-words", "--config"):
        run = cli("build", SAMPLE, store.url("out"), flag, store.url("a", only_in_urls))
        assert "only sources, datasets and models" in run.err and is_clean(run)


LOCAL_URL = "s3://a-key:a%2Fsecret@bucket/rows.txt?endpoint_override=127.0.0.1:9&region=us-east-1"


@pytest.mark.parametrize(
    "attempt",
    [
        lambda path: lexpack.build([LOCAL_URL, str(path)]),
        lambda path: lexpack.build(iter([LOCAL_URL])),
        lambda path: lexpack.build({LOCAL_URL}),
        lambda path: lexpack.build(path, [LOCAL_URL]),
        lambda path: lexpack.read_config(f" {LOCAL_URL}"),
    ],
)
def test_a_url_in_a_wrong_place_is_refused_without_its_credentials(tmp_path, attempt):
    (tmp_path / "rows.txt").write_text("a\tx\n")
    with pytest.raises(lexpack.InputError) as caught:
        attempt(tmp_path / "rows.txt")
    assert "a-key" not in str(caught.value)


@pytest.mark.parametrize("words", [(), ("info", "one")])
def test_a_mistake_in_a_command_shows_no_credentials(cli, words):
    run = cli(*words, LOCAL_URL)
    assert (run.code, "s3://***@bucket" in run.err, "a-key" in run.err) == (2, True, False)
