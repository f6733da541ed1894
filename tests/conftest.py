import copy
import dataclasses
import functools
import gc
import logging
import os
from pathlib import Path

import huggingface_hub.constants
import pytest
from hypothesis import settings

from seekqa.backends.servers import patience
from seekqa.data.corpora import CORPORA
from support.running import DISTILGPT2, FLAN_T5, SMOLLM2
from support.servers import free_port

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

os.environ.pop("SEEKQA_DATA", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side


def pytest_collection_finish():
    """As the `seekqa` command does, spare the garbage collector its scans of torch's modules."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def describe_the_machine_once():
    """lm-eval has torch list the installed packages after every run, which takes a second."""
    from torch.utils import collect_env

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            collect_env, "get_pretty_env_info", functools.cache(collect_env.get_pretty_env_info)
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def load_from_the_hub_once():
    """Each look at the Hub takes most of a second. To add tokens, make a deep copy."""
    from transformers import AutoConfig, AutoTokenizer

    def once(load):
        cached = functools.cache(load)

        def from_pretrained(name, **options):
            is_plain = all(isinstance(value, str | int | None) for value in options.values())
            if is_plain and name in (SMOLLM2, DISTILGPT2, FLAN_T5):
                return copy.copy(cached(name, **options))
            return load(name, **options)

        return from_pretrained

    with pytest.MonkeyPatch.context() as patch:
        for auto_class in (AutoConfig, AutoTokenizer):
            patch.setattr(auto_class, "from_pretrained", once(auto_class.from_pretrained))
        yield


@pytest.fixture(autouse=True)
def own_folder_for_unfinished_runs(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)  # which would move with it
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(patience, "_LONGEST_PAUSE", 0.01)


@pytest.fixture(autouse=True)
def no_official_hosts(monkeypatch):
    closed = f"http://127.0.0.1:{free_port()}"
    for corpus in CORPORA.values():
        for split, file in corpus.files.items():
            moved = dataclasses.replace(file, url=f"{closed}/{file.download_name}")
            monkeypatch.setitem(corpus.files, split, moved)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SEEKQA_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set SEEKQA_TEST_DATA (see docs/development.md)")
    return Path(folder).resolve()


@pytest.fixture
def logged():
    """The pack's log messages. lm-eval's command line stops them from reaching caplog."""

    class Messages(logging.Handler):
        def __init__(self):
            super().__init__()
            self.lines = []

        def emit(self, record):
            self.lines.append(record.getMessage())

        def having(self, text):
            return [line for line in self.lines if text in line]

    logger, handler = logging.getLogger("lm_eval.seekqa"), Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    yield handler
    logger.removeHandler(handler)
