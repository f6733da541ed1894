"""Each fault gives one error that names the file, the record and the cause."""

import gzip
import json

import pytest

from seekqa import SeekqaError
from seekqa.data import files
from support.records import (
    DEV,
    SAMPLE_FOLDER,
    TRAIN,
    VAL,
    data_folder,
    hub_dialogues,
    hub_papers,
    load,
    sample,
    tgz,
)
from support.running import Scripted, evaluate, fields, manager

PAPERS, DIALOGUES = (SAMPLE_FOLDER / DEV).read_bytes(), (SAMPLE_FOLDER / VAL).read_bytes()
MISSING = object()


def edited(content, *path, to):
    place = content
    for step in path[:-1]:
        place = place[step]
    if to is MISSING:
        del place[path[-1]]
    else:
        place[path[-1]] = to
    return json.dumps(content).encode()


def paper(*path, to):
    return edited(sample(DEV), "sample-tides", *path, to=to)


def dialogue(*path, to):
    return edited(sample(VAL), "data", 1, "paragraphs", *path, to=to)


@pytest.mark.parametrize(
    ("corpus", "content", "expected"),
    [
        ("qasper", PAPERS[:900], r"truncated or invalid JSON .*line \d+"),
        ("qasper", b"", "empty"),
        ("qasper", b"\n<!DOCTYPE html><p>403</p>", "HTML"),
        ("qasper", b"version https://git-lfs.github.com/spec/v1\noid sha256:1", "git lfs pull"),
        ("qasper", b"PK\x03\x04....", "zip"),
        ("qasper", '{"caf\xe9": 1}'.encode("cp1252"), "byte 5 .* UTF-8"),
        ("qasper", gzip.compress(PAPERS)[:-20], "damaged gzip"),
        ("qasper", b"PAR1 and no more", "damaged Parquet"),
        ("qasper", tgz({"other.json": PAPERS}), f"0 files named {DEV}.*other.json"),
        ("qasper", b"[" * 200_000, "invalid JSON .*recursion"),
        ("qasper", b"1" * 5000, "invalid JSON|expected an object"),
        ("qasper", b"[1, 2]", "paper 1: expected an object"),
        ("qasper", DIALOGUES, "holds QuAC dialogues"),
        ("qasper", json.dumps(hub_dialogues()).encode(), "holds QuAC dialogues"),
        ("qasper", PAPERS.replace(b'"sample-seeds"', b'"sample-tides"'), "duplicate.*sample-tides"),
        ("qasper", json.dumps(hub_papers() * 2).encode(), "duplicate paper id"),
        ("qasper", paper("qas", 0, "question_id", to="sample-tides-q1"), "duplicate question id"),
        ("qasper", paper("full_text", to=MISSING), "'sample-tides'.*'full_text' is missing"),
        ("qasper", paper("full_text", 1, "section_name", to=MISSING), "section 2.*missing"),
        ("qasper", paper("full_text", 1, "paragraphs", to="text"), "section 2.*list of texts"),
        ("qasper", paper("qas", 1, "question", to=7), "sample-tides-q1.*must be text, but is 7"),
        ("qasper", paper("title", to="\ud83d"), "'title' holds half a surrogate"),
        ("qasper", paper("qas", 0, "answers", 1, "answer", "evidence", to=[None]), "annotation 2"),
        ("qasper", paper("qas", 0, "answers", 0, "answer", "yes_no", to="no"), "true or false"),
        ("qasper", edited(hub_papers(), 0, "qas", "question", to=["one"]), "differ in length"),
        ("quac", PAPERS, "holds QASPER papers"),
        ("quac", json.dumps(hub_papers()).encode(), "holds QASPER papers"),
        ("quac", b'{"message": "Not found"}', "'data' is missing"),
        ("quac", dialogue(0, "id", to="sample-moth"), "duplicate dialogue id 'sample-moth'"),
        ("quac", dialogue(0, "qas", 2, "orig_answer", to=MISSING), "band_q#2.*'orig_answer'"),
        ("quac", dialogue(0, "qas", 2, "answers", to=[]), "band_q#2.*'answers' is empty"),
        ("quac", dialogue(0, "context", to=None), "sample-band.*'context' must be text"),
        ("quac", dialogue(to=[{}, {}]), "dialogue 2, part 1: the field 'id' is missing"),
        ("qasper", b'[{"id": "1", "title": "T", "paragraphs": ["a"]}]', "'full_text' is missing"),
        ("qasper", b'{"data": [{"paragraphs": [{"context": "", "qas": []}]}]}', "paper 'data'"),
        ("quac", edited(hub_dialogues(), 1, "questions", to=[]), "sample-band.*differ in length"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_faulty_file(tmp_path, corpus, content, expected):
    path = tmp_path / "input.json"
    path.write_bytes(content)
    with pytest.raises(SeekqaError, match=expected) as error:
        load(corpus, "validation", str(path))
    assert str(path) in str(error.value)


def test_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big").open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    with pytest.raises(SeekqaError, match="1 GiB"):
        load("quac", "validation", str(tmp_path / "big"))


def test_the_limit_applies_once_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", len(DIALOGUES) - 1)
    (tmp_path / "small.gz").write_bytes(gzip.compress(DIALOGUES))
    with pytest.raises(SeekqaError, match="once unpacked"):
        load("quac", "validation", str(tmp_path / "small.gz"))


@pytest.mark.parametrize(
    ("task", "content"),
    [
        ("qaspercut", {}),
        ("qaspercut", sample("qasper-train-v0.3.json")),
        ("qasper_builtin", {"sample-notices": sample(DEV)["sample-notices"]}),
        ("quac", {"data": []}),
        ("quac", {"data": sample(VAL)["data"][-1:]}),
    ],
)
def test_no_usable_question(tmp_path, task, content):
    (tmp_path / "few.json").write_text(json.dumps(content))
    with pytest.raises(SeekqaError, match=r"few\.json has no usable question"):
        manager(data=tmp_path / "few.json").load([task])


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("data", "nowhere", "nowhere does not exist"),
        ("data", "~nobody_here/x", "no such home folder"),
        ("data", "", "data='' is not valid"),
        ("data", True, "data=True is not valid"),
        ("data", "https://me:secret@example.invalid/x", "^The data setting is a URL; [^@]*$"),
        ("stop_seed", "one", "stop_seed=one .* whole number"),
        ("stop_seed", 1.5, "whole number"),
        ("stop_seed", True, "whole number"),
        ("window", 0, "window=0 .* 1 or more"),
        ("window", "8k", "window=8k"),
        ("trim", "both", "end, start, middle, none"),
    ],
)
def test_bad_setting(setting, value, expected):
    with pytest.raises(SeekqaError, match=expected):
        manager(**{setting: value}).load(["quac"])


@pytest.mark.parametrize(
    "slip", ["contxt", "Context", "stopseed", "stop-seed", "budgte", "windows"]
)
def test_a_key_that_is_one_slip_from_a_setting_stops_the_run(slip):
    with pytest.raises(SeekqaError, match=f"{slip} is not a setting. Did you mean"):
        manager(**{slip: 3}).load(["quac"])


def test_model_args_are_not_taken_for_slips():
    keys = "dtype seed stop context_length model model_base max_model_len tokenizer_mode device"
    assert manager(**dict.fromkeys(keys.split(), 1)).load(["quac"])["tasks"]


def test_a_lone_test_file_is_signed_as_the_test_split(tmp_path):
    settings = {"data": data_folder(tmp_path / "data") / "qasper-test-v0.3.json"}
    assert fields(evaluate("qasper_full", settings=settings), "qasper_full")["split"] == "test"
    with pytest.raises(SeekqaError, match="is the test file"):
        evaluate("qasper_full", settings=settings | {"split": "validation"})


def test_the_setting_beats_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SEEKQA_DATA", str(data_folder(tmp_path / "mine")))
    assert manager(data=None).load(["quac"])["tasks"]["quac"].dataset.origin == "unofficial"
    assert manager(data="sample").load(["quac"])["tasks"]["quac"].dataset.origin == "sample"


@pytest.mark.parametrize("inside", ["", VAL])
def test_train_is_needed_only_for_shots(tmp_path, inside):
    settings = {"data": data_folder(tmp_path / "d", {TRAIN: None}) / inside}
    assert len(evaluate("quac", settings=settings)["samples"]["quac"]) == 4
    model = Scripted()
    with pytest.raises(SeekqaError, match=TRAIN):
        evaluate("quac", model, settings, num_fewshot=1)
    assert not model.requests
