"""Which file is read for a split, and when what was read is reused."""

import dataclasses
import hashlib
import json

import pytest
from datasets import Dataset

from seekqa import SeekqaError
from seekqa.data.corpora import QUAC
from seekqa.data.sources import read_split, split_of_lone_file
from support.records import SAMPLE_FOLDER, TRAIN, hub_dialogues, load


def test_shards_in_several_folders_are_refused(tmp_path):
    for folder, row in zip(["first", "second"], hub_dialogues(), strict=False):
        (tmp_path / folder).mkdir()
        Dataset.from_list([row]).to_parquet(tmp_path / folder / "validation.parquet")
    with pytest.raises(SeekqaError, match="validation split in several folders"):
        load("quac", "validation", str(tmp_path))


def test_a_file_is_read_again_once_it_has_changed(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(hub_dialogues()[:1]))
    first = read_split(QUAC, "validation", str(path))
    assert read_split(QUAC, "validation", str(path)) is first

    path.write_text(json.dumps(hub_dialogues()[:2]))
    assert len(read_split(QUAC, "validation", str(path)).records) == 2


def test_a_renamed_official_file_is_known_by_its_hash(tmp_path, monkeypatch):
    content = (SAMPLE_FOLDER / TRAIN).read_bytes()
    path = tmp_path / "mine.json"
    path.write_bytes(content)
    assert split_of_lone_file(QUAC, str(path)) is None

    official = dataclasses.replace(QUAC.file("train"), sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(QUAC.files, "train", official)
    assert split_of_lone_file(QUAC, str(path)) == "train"
    with pytest.raises(SeekqaError, match="is the train file"):
        load("quac", "validation", str(path))
