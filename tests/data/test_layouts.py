"""The same records come out of every form in which users have them."""

import gzip
import io
import json
import lzma
import zipfile

import pytest
from datasets import Dataset, DatasetDict

from seekqa import SeekqaError
from support.records import (
    DEV,
    SAMPLE_FOLDER,
    TRAIN,
    VAL,
    hub_dialogues,
    hub_papers,
    load,
    sample,
    tgz,
)
from support.running import write_lines

CORPORA = pytest.mark.parametrize(
    ("corpus", "name", "hub_rows"), [("qasper", DEV, hub_papers), ("quac", VAL, hub_dialogues)]
)
ENCODINGS = {
    "plain": lambda text, _: text.encode(),
    "bom": lambda text, _: text.encode("utf-8-sig"),
    "crlf": lambda text, _: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text, _: text.encode("utf-16"),
    "utf-16-be": lambda text, _: text.encode("utf-16-be"),
    "gz": lambda text, _: gzip.compress(text.encode()),
    "xz": lambda text, _: lzma.compress(text.encode()),
    "zip": lambda text, name: zipped({"README.md": "hello", f"in/{name}": text}),
    "zip of one": lambda text, _: zipped({"a.json": text, "__MACOSX/._a.json": "?"}),
    "tgz": lambda text, name: tgz({"README.md": b"hello", f"./in/{name}": text.encode()}),
}


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return packed.getvalue()


def assert_is_the_sample(corpus, path, split="validation"):
    records, file = load(corpus, split, str(path))
    expected, sample_file = load(corpus, split, "sample")
    assert records == expected
    assert file.records_sha256 == sample_file.records_sha256
    assert (file.origin, sample_file.origin) == ("unofficial", "sample")


@CORPORA
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_official_layout_under_any_name(tmp_path, corpus, name, hub_rows, encoding):
    path = tmp_path / "my file.dat"
    path.write_bytes(ENCODINGS[encoding]((SAMPLE_FOLDER / name).read_text(), name))
    assert_is_the_sample(corpus, path)


@CORPORA
@pytest.mark.parametrize("form", ["lines", "array", "parquet", "saved", "saved_dict"])
def test_hub_rows(tmp_path, corpus, name, hub_rows, form):
    path, rows = tmp_path / "rows", hub_rows()
    {
        "lines": lambda: write_lines(path, rows),
        "array": lambda: path.write_text(json.dumps(rows)),
        "parquet": lambda: Dataset.from_list(rows).to_parquet(path),
        "saved": lambda: Dataset.from_list(rows).save_to_disk(path),
        "saved_dict": lambda: DatasetDict(validation=Dataset.from_list(rows)).save_to_disk(path),
    }[form]()
    assert_is_the_sample(corpus, path)


@CORPORA
def test_a_single_hub_row(tmp_path, corpus, name, hub_rows):
    path = write_lines(tmp_path / "one.jsonl", hub_rows()[:1])
    assert load(corpus, "validation", str(path))[0] == load(corpus, "validation", "sample")[0][:1]


@CORPORA
@pytest.mark.parametrize("shard", ["data/{}-0000{}-of-00002", "plain_text/{}/000{}"])
def test_a_hub_snapshot_with_sharded_parquet(tmp_path, corpus, name, hub_rows, shard):
    rows = hub_rows()
    for split, number, part in (
        ("validation", 0, rows[:1]),
        ("validation", 1, rows[1:]),
        ("train", 0, rows),
    ):
        path = tmp_path / f"{shard.format(split, number)}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        Dataset.from_list(part).to_parquet(path)
    assert_is_the_sample(corpus, tmp_path)
    if "-of-" in shard:
        with pytest.raises(SeekqaError, match="1 of the 2 shards"):
            load(corpus, "train", str(tmp_path))


def test_dialogues_without_titles_and_several_to_an_entry(tmp_path):
    bodies = [body for entry in sample(VAL)["data"] for body in entry["paragraphs"]]
    path = write_lines(tmp_path / "doqa", [{"data": [{"title": None, "paragraphs": bodies}]}])
    blank = dict.fromkeys(["title", "background", "section_title"], "")
    expected = [dialogue | blank for dialogue in load("quac", "validation", "sample")[0]]
    assert load("quac", "validation", str(path))[0] == expected


def test_folder_of_downloads_under_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    members = {path.name: path.read_bytes() for path in SAMPLE_FOLDER.glob("qasper-*")}
    (tmp_path / "qasper-train-dev-v0.3.tgz").write_bytes(tgz(members))
    (tmp_path / f"{TRAIN}.gz").write_bytes(gzip.compress((SAMPLE_FOLDER / TRAIN).read_bytes()))
    assert_is_the_sample("qasper", "~")
    assert_is_the_sample("qasper", "~/qasper-train-dev-v0.3.tgz", "train")
    assert_is_the_sample("quac", "~", "train")


def test_archive_members_are_never_written(tmp_path, monkeypatch):
    inner = tmp_path / "inner"
    inner.mkdir()
    monkeypatch.chdir(inner)
    (inner / "a.tgz").write_bytes(tgz({f"../{DEV}": (SAMPLE_FOLDER / DEV).read_bytes()}))
    assert_is_the_sample("qasper", "a.tgz")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tgz", "inner"]


def test_line_separators_inside_text_stay(tmp_path):
    row = hub_dialogues()[0] | {"background": "a\u2028b\x85c\r\nd"}
    (tmp_path / "rows").write_text(json.dumps(row, ensure_ascii=False) + "\r\n\r\n", "utf-8")
    [dialogue], _ = load("quac", "validation", str(tmp_path / "rows"))
    assert dialogue["background"] == row["background"]


def test_opencompass_folder_is_used_when_data_is_unset(tmp_path, monkeypatch, logged):
    folder = tmp_path / "data" / "QASPER"
    folder.mkdir(parents=True)
    (folder / DEV).write_text(json.dumps(sample(DEV)))
    monkeypatch.chdir(tmp_path)
    papers, file = load("qasper", "validation", None)
    assert (len(papers), file.path) == (4, str(folder / DEV))
    assert logged.having("unofficial")
