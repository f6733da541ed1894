"""A user's hook has one `definition` in every process, and another when what it does changes."""

import json

import seekqa
from support.running import ROOT, evaluate, fields, run_command, write_variant

HELPERS = """
import dataclasses, functools, re, threading

def scored(doc, replies, limit):
    return {"f1": float(len(replies[0]) > limit.value)}

@dataclasses.dataclass
class Limit:
    value: float
    words: frozenset = frozenset("abcdefg")

class Scorer:
    __slots__ = ("limit", "pattern")
    def __init__(self, value):
        self.limit, self.pattern = Limit(value), re.compile("a+")
    def __call__(self, doc, replies):
        return scored(doc, replies, self.limit)

def closure(value):
    limit, marker = Limit(value), object()
    return lambda doc, replies: marker and scored(doc, replies, limit)

def default(value):
    return lambda doc, replies, limit=Limit(value): scored(doc, replies, limit)

def cached(value):
    limit = functools.lru_cache(lambda: Limit(value))
    return lambda doc, replies: scored(doc, replies, limit())

def partial(value):
    return functools.partial(scored, limit=Limit(value))

def method(value):
    return Scorer(value).__call__

def locked(value):
    lock = threading.Lock()
    return lambda doc, replies: lock and scored(doc, replies, Limit(value))
"""
KINDS = ["Scorer", "closure", "default", "cached", "partial", "method"]
SCRIPT = """
import json, sys
from support.running import load_task
tasks = [load_task(name, include_path=".") for name in sys.argv[1:]]
print(json.dumps({task.task_name: task.description.definition for task in tasks}))
"""


def write_tasks(folder, kinds):
    """The thresholds stand in another file than the code, which alone would hide them."""
    names = {f"{kind}_{value}": f"{kind}(0.{value})" for kind in kinds for value in (5, 9)}
    for name in names:
        change = f"process_results: !function own.{name}\nmetric_list: [{{metric: f1}}]"
        write_variant(folder, "quac", change, name)
    (folder / "hook_helpers.py").write_text(HELPERS)
    lines = (f"{name} = hook_helpers.{call}" for name, call in names.items())
    (folder / "own.py").write_text("\n".join(["import hook_helpers", *lines]))
    return list(names)


def test_definitions_are_stable_and_sensitive(tmp_path):
    names, path = write_tasks(tmp_path, KINDS), f"{ROOT / 'tests'}:{tmp_path}"
    first, second = (
        json.loads(
            run_command(
                "python", "-c", SCRIPT, *names, cwd=tmp_path, PYTHONPATH=path, PYTHONHASHSEED=seed
            ).stdout
        )
        for seed in "12"
    )
    assert first == second
    assert len(set(first.values())) == len(names)


def test_a_hook_that_cannot_be_hashed_says_so_and_never_pools(tmp_path, monkeypatch, logged):
    name = write_tasks(tmp_path, ["locked"])[0]
    monkeypatch.syspath_prepend(tmp_path)
    a, b = (evaluate(name, settings={"include_path": tmp_path}) for _ in range(2))
    assert fields(a, name)["unhashed"] == "process_results" and logged.having("cannot be hashed")
    assert not seekqa.diff(a, b).comparisons[0].same_protocol


def test_a_plain_function_keeps_its_released_hash(tmp_path):
    change = "process_results: !function own.score\nmetric_list: [{metric: f1}]"
    settings = write_variant(tmp_path, "quac", change)
    (tmp_path / "own.py").write_text("def score(doc, replies):\n    return {'f1': 1}\n")
    assert fields(evaluate("mine", settings=settings), "mine")["definition"] == "630c4c0b8214"
