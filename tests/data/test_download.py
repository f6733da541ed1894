"""The download path, through `datasets`, against a server on loopback."""

import dataclasses
import hashlib
import subprocess
import sys
import time
from pathlib import Path

import datasets
import pytest

from seekqa import SeekqaError
from seekqa.cli import main
from seekqa.data import official
from seekqa.data.corpora import CORPORA, QUAC
from seekqa.data.official import download
from support.records import SAMPLE_FOLDER, VAL, load, tgz
from support.running import evaluate, signature
from support.servers import QuietHandler, serving

ARCHIVE = "qasper-train-dev-v0.3.tgz"
TEST_ARCHIVE = "qasper-test-and-evaluator-v0.3.tgz"


class FileHost(QuietHandler):
    def do_GET(self):
        name, fault = self.path.rpartition("/")[2], self.server.fault
        body = self.server.files[name]
        if self.command == "GET":
            self.server.downloads.append(name)
            time.sleep(self.server.delay)
        if fault == "slow" and self.command == "GET":
            self.reply(200, length=len(body))
            for start in range(0, len(body), 1000):
                time.sleep(0.2)
                self.wfile.write(body[start : start + 1000])
        elif isinstance(fault, int):
            self.reply(fault)
        elif fault == "dropped":
            self.reply(200, body[:100], length=len(body))
        else:
            self.reply(200, body + b" " if fault == "altered" else body)

    do_HEAD = do_GET


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Makes the sample the official data."""
    files = {path.name: path.read_bytes() for path in SAMPLE_FOLDER.glob("*.json")}
    files[ARCHIVE] = tgz({name: files[name] for name in files if name.startswith("qasper")})
    files[TEST_ARCHIVE] = tgz({name: files[name] for name in files if "test" in name})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    with serving(FileHost, files=files, downloads=[], fault=None, delay=0) as server:
        for corpus in CORPORA.values():
            for split, file in corpus.files.items():
                served = dataclasses.replace(
                    file,
                    url=f"{server.url}/{file.download_name}",
                    sha256=sha256(files[file.name]),
                    archive_sha256=file.archive_sha256 and sha256(files[file.download_name]),
                )
                monkeypatch.setitem(corpus.files, split, served)
        yield server


def load_quac():
    return load("quac", "validation", None)


def test_zero_shot_runs_download_once_and_never_train(host, logged):
    for _ in range(2):
        results = evaluate("qaspercut,quac,qasper_builtin", settings={"data": None})
    assert host.downloads == [ARCHIVE, VAL]
    assert "|origin:official|" in signature(results, "quac")
    assert results["configs"]["qaspercut"]["metadata"]["official"] is True
    assert results["results"]["quac"]["alias"] == "quac"
    assert not logged.having("unofficial")


def test_fetch_prepares_an_offline_machine(host, capsys, monkeypatch):
    assert main(["fetch"]) == 0
    places = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert {name: Path(place).read_bytes() for name, place in places.items()} == {
        name: host.files[name] for name in (ARCHIVE, TEST_ARCHIVE, VAL, "train_v0.2.json")
    }
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    assert load_quac()[1].origin == "official"
    assert len(host.downloads) == 4
    assert load("qasper", "test", None)[1].origin == "official"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(404, "404"), (500, "500"), ("dropped", "Error"), ("altered", "has sha256")],
)
def test_a_failed_download_is_named_and_leaves_nothing_behind(host, fault, expected):
    host.fault = fault
    with pytest.raises(SeekqaError, match=f"{VAL}.*{expected}.*data=PATH"):
        load_quac()
    host.fault = None
    assert load_quac()[1].origin == "official"


def test_the_time_limit_is_on_silence_and_not_on_length(host, monkeypatch):
    monkeypatch.setattr(official, "SILENCE_SECONDS", 0.1)
    host.delay = 0.5
    with pytest.raises(SeekqaError, match="Timeout"):
        load_quac()
    monkeypatch.setattr(official, "SILENCE_SECONDS", 1)
    host.delay, host.fault = 0, "slow"
    assert len(host.files[VAL]) > 6000 and load_quac()[1].origin == "official"


def test_offline_without_a_cache(host, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    with pytest.raises(SeekqaError, match=r"OfflineMode.*seekqa fetch"):
        load_quac()
    assert not host.downloads


def test_a_damaged_cache_is_replaced_and_never_used(host, monkeypatch):
    cached = download(QUAC.file("validation"))
    cached.write_bytes(host.files[VAL].replace(b"1871", b"1872"))
    with monkeypatch.context() as offline:
        offline.setattr(datasets.config, "HF_HUB_OFFLINE", True)
        with pytest.raises(SeekqaError, match="OfflineMode"):
            load_quac()
    assert load_quac()[1].origin == "official"
    assert cached.read_bytes() == host.files[VAL]


def test_a_given_folder_is_not_topped_up(host, tmp_path):
    with pytest.raises(SeekqaError, match=f"has no {VAL}"):
        load("quac", "validation", str(tmp_path))
    assert not host.downloads


def test_two_processes_share_one_download(host, tmp_path, monkeypatch):
    host.delay = 2
    monkeypatch.setenv("HF_DATASETS_DOWNLOADED_DATASETS_PATH", str(tmp_path / "shared"))
    script = (
        "import datasets; from seekqa.data.official import *; datasets.config.HF_HUB_OFFLINE = 0; "
        f"print(flush=True); input(); print(download({QUAC.file('validation')!r}))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    [place] = {process.communicate(timeout=60)[0].strip() for process in processes}
    assert Path(place).read_bytes() == host.files[VAL]
    assert host.downloads == [VAL]
