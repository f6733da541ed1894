"""A corpus is one record: a new entry in `CORPORA` needs no other change."""

import json

import pytest

from seekqa import SeekqaError
from seekqa.data.corpora import CORPORA, Corpus, OfficialFile
from seekqa.data.fields import numbered, rows_of
from seekqa.data.official import fetchable_files
from support.records import DEV, SAMPLE_FOLDER, VAL, load

RIDDLES = [{"riddle": "What has keys but no locks?"}]
RIDDLE_FILE = OfficialFile("riddles.json", "0" * 64, "http://127.0.0.1:1/riddles.json")


def parse_riddles(values, name):
    rows = numbered(rows_of(values), f"{name}: riddle")
    return [{"riddle": row.text("riddle")} for row in rows]


@pytest.fixture(autouse=True)
def third_corpus(tmp_path, monkeypatch):
    corpus = Corpus(
        name="riddles",
        title="Sphinx",
        unit="riddle",
        parse=parse_riddles,
        files={"validation": RIDDLE_FILE},
        fetch_names={"riddles": "validation"},
        usual_folder=str(tmp_path),
    )
    monkeypatch.setitem(CORPORA, corpus.name, corpus)
    (tmp_path / RIDDLE_FILE.name).write_text(json.dumps(RIDDLES))


def test_it_is_found_in_a_given_folder_and_in_its_usual_one(tmp_path):
    for data in (str(tmp_path), None):
        records, file = load("riddles", "validation", data)
        assert records == RIDDLES
        assert file.origin == "unofficial"


def test_it_can_be_fetched_by_name():
    files = fetchable_files()
    assert list(files) == ["qasper", "qasper-test", "quac", "quac-train", "riddles"]
    assert files["riddles"] == RIDDLE_FILE


@pytest.mark.parametrize("corpus", ["qasper", "quac", "riddles"])
def test_bad_data_keeps_its_own_message(tmp_path, corpus):
    (tmp_path / "bad.json").write_text("[1, 2]")
    with pytest.raises(SeekqaError, match=f"{CORPORA[corpus].unit} 1: expected an object"):
        load(corpus, "validation", str(tmp_path / "bad.json"))


def test_a_file_of_any_other_corpus_is_named_as_such(tmp_path):
    with pytest.raises(SeekqaError, match="holds Sphinx riddles, but this task needs QASPER"):
        load("qasper", "validation", str(tmp_path / RIDDLE_FILE.name))
    for name, holds in ((DEV, "QASPER papers"), (VAL, "QuAC dialogues")):
        with pytest.raises(SeekqaError, match=f"holds {holds}, but this task needs Sphinx"):
            load("riddles", "validation", str(SAMPLE_FOLDER / name))
