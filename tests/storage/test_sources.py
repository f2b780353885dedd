"""A source in a store is read as the same files on a disk are."""

import gzip
import json
import zipfile

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import lexpack
from lexpack import InputError
from lexpack.sample import SAMPLE

ROWS = [
    {"text": f"film {n} is {'good' if n % 3 else 'bad'}", "label": "ab"[n % 2]} for n in range(300)
]
TSV = "".join(f"{row['text']}\t{row['label']}\n" for row in ROWS).encode()
CSV = "text,label\n" + "".join(f'"{row["text"]},\nso",{row["label"]}\n' for row in ROWS)


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("rows.tsv", TSV)


def write_files(files):
    def write(folder):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    return write


LAYOUTS = {
    "rows.tsv": lambda path: path.write_bytes(TSV),
    "a b%.csv": lambda path: path.write_text(CSV),
    "rows.tsv.gz": lambda path: path.write_bytes(gzip.compress(TSV)),
    "rows.json": lambda path: path.write_text(json.dumps(ROWS)),
    "rows.zip": write_zip,
    "rows.parquet": lambda path: parquet.write_table(pa.Table.from_pylist(ROWS), path, 70),
    "rows.arrow": lambda path: feather.write_feather(pa.Table.from_pylist(ROWS), path),
    "classes": write_files({f"{'ab'[n % 2]}/{n}.txt": ROWS[n]["text"] for n in range(20)}),
    "columns": write_files({"seq.in": "a b\nc d\ne f\n", "label": "x\ny\nx\n"}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_dataset(store, tmp_path, name, content, shrink):
    shrink(thread_block=1000)
    (folder := tmp_path / "source").mkdir()
    LAYOUTS[name](folder / name)
    store.upload(folder, "in")
    local = lexpack.build(folder / name, tmp_path / "local")
    remote = lexpack.build(store.url(f"in/{name.replace('%', '%25')}"), tmp_path / "remote")
    assert content(remote) == content(local)
    assert (remote.sources, remote.reading) == (local.sources, local.reading)


def test_a_folder_gives_its_splits_and_class_list_and_not_a_dataset_inside_it(store, content):
    source = store.upload(SAMPLE, "in")
    for _ in range(2):
        assert content(lexpack.build(source, store.url("in/out"))) == content(lexpack.build(SAMPLE))


def test_globs_lists_and_dicts_take_urls(store, tmp_path):
    for name in ("a/1.tsv", "a/deep/2.tsv", "a/.hidden.tsv", "b/3.tsv"):
        store.put(f"in/{name}", TSV)
    (tmp_path / "other.tsv").write_bytes(TSV)

    def rows(source):
        return [len(each) // len(ROWS) for each in lexpack.build(source).values()]

    assert rows(store.url("in/a/*.tsv")) == [1]
    assert rows(store.url("in/*/%3F.tsv")) == [2]
    assert rows(store.url("in/**/*.tsv")) == [3]
    assert rows([store.url("in/a/1.tsv"), store.url("in/b/3.tsv")]) == [2]
    assert rows({"train": store.url("in/b"), "test": tmp_path / "other.tsv"}) == [1, 1]
    with pytest.raises(InputError, match="not all on one disk or in one bucket"):
        rows([store.url("in/a/1.tsv"), tmp_path / "other.tsv"])


def test_bad_input_is_named_by_its_url(store):
    store.put("rows.tsv", TSV + b"no label\n")
    store.put("cut.tsv.gz", gzip.compress(TSV)[:-30])
    for name, message in {
        "rows.tsv": f"s3://{store.prefix}/rows.tsv, line 301",
        "cut.tsv.gz": "cannot be unpacked",
        "none.tsv": "none.tsv does not exist",
        "*.csv": "No data file matches",
    }.items():
        with pytest.raises(InputError, match=message):
            lexpack.build(store.url(name))


def test_an_object_that_changes_during_the_build_stops_it(store):
    store.put("rows.tsv", TSV)
    pending = [TSV + TSV]

    def changing(text):
        if pending:
            store.put("rows.tsv", pending.pop())
        return text.split()

    with pytest.raises(InputError, match=r"rows\.tsv changed while it was being read"):
        lexpack.build(store.url("rows.tsv"), store.url("out"), tokenizer=changing)
    assert store.names("out") == []


def test_a_file_url_is_a_local_path(tmp_path):
    data = lexpack.build(SAMPLE.as_uri(), (tmp_path / "a b").as_uri())
    assert data.path == tmp_path / "a b"


def test_a_file_system_other_than_s3_works_too(tmp_path, machine, content):
    pytest.importorskip("fsspec")
    machine("first")
    lexpack.build(f"fsspec+file://{SAMPLE}", f"fsspec+file://{tmp_path}/out")
    machine("second")
    for place in (f"fsspec+file://{tmp_path}/out", tmp_path / "out"):
        assert content(lexpack.load(place)) == content(lexpack.build(SAMPLE))
