"""The saved runs that tests of tables and diffs start from. Their readers are scripts.

To make them again: PYTHONPATH=tests python -m support.saved_runs
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from lm_eval.loggers import EvaluationTracker

import seekqa

from .records import VAL, data_folder, sample
from .running import (
    DISTILGPT2,
    EVERYTHING,
    ROOT,
    Scripted,
    gold,
    load_task,
    mixed,
    save,
    save_run,
    write_lines,
)
from .stock import evaluate_stock

ARCHIVE = ROOT / "tests" / "saved_runs.tar.xz"
COUNTED = {"tokenizer": DISTILGPT2}
MODELS = {
    "alpha": gold,
    "be_ta&co": lambda doc: "x" if doc["id"].startswith("0-sample-light") else gold(doc),
    "+gamma": mixed,
    "[$x$]_<b>|#%~^\\{": lambda doc: "zebra",
}


def reader(doc, otherwise="Unanswerable"):
    """It answers rightly if it is shown the answer."""
    return gold(doc) if doc["answers"][0] in doc["context"] else otherwise


def right(folder, inputs):
    save_run(folder, EVERYTHING)


def patchy(folder, inputs):
    save_run(folder, EVERYTHING, Scripted(mixed, "no"))


def stock(folder, inputs):
    tracker = EvaluationTracker(output_path=str(folder))
    save(tracker, evaluate_stock(Scripted(mixed, "no"), evaluation_tracker=tracker))


def models(folder, inputs):
    """Four models on 24 dialogues, in folders of several depths."""
    entries = json.dumps(sample(VAL)["data"][:4])
    copies = [json.loads(entries.replace('"sample-', f'"{n}-sample-')) for n in range(6)]
    articles = [article for copy in copies for article in copy]
    settings = COUNTED | {"data": data_folder(inputs / "copies", {VAL: {"data": articles}})}
    for number, (name, reply) in enumerate(MODELS.items()):
        own, tasks = folder / ("deep/" * number), "qaspercut,quac_all_turns"
        save_run(own, tasks, Scripted(reply), settings, model_args={"engine": name})


def study(folder, inputs):
    """One reader with two contexts at three budgets, three controls, and an outside run."""
    setups = [{"context": name} for name in ("title", "evidence", "paper")]
    setups += [{"context": name, "budget": n} for name in ("bm25", "paper") for n in (200, 25, 50)]
    for setup in setups:
        save_run(folder, "qasper_full", Scripted(reader), setup | COUNTED | {"model_name": "m"})
    rows = [{"id": doc["id"], "reply": mixed(doc)} for doc in load_task("qasper_full").eval_docs]
    seekqa.score(rows, "qasper_full", "sample", model_name="pipeline", output_path=folder)


def retrieval(folder, inputs):
    """Two readers, two retrievers, three budgets and three controls, on a part of the sample."""
    rows = seekqa.export("qasper_full", "sample")
    contexts = [{"id": row["id"], "context": row["passages"]} for row in rows]
    file = write_lines(inputs / "tfidf.jsonl", contexts)
    setups = [{"context": name} for name in ("evidence", "paper", "title")]
    setups += [{"context": name, "budget": n} for name in ("bm25", file) for n in (100, 20, 50)]
    readers = {"acme/reader-long": lambda doc: reader(doc, "no"), "acme/reader-short": mixed}
    for name, reply in readers.items():
        for setup in setups:
            settings = setup | COUNTED | {"model_name": name}
            save_run(folder, "qasper_full", Scripted(reply), settings, limit=12)


def history(folder, inputs):
    """Many dialogues of four turns, and two of twelve."""
    entries = []
    for number in range(16):
        entry = sample(VAL)["data"][0]
        [body] = entry["paragraphs"]
        body["id"], turns = f"d{number}", 12 if number < 2 else 4
        body["qas"] = [body["qas"][0] | {"id": f"d{number}_q{turn}"} for turn in range(turns)]
        entries.append(entry)
    data = data_folder(inputs / "dialogues", {VAL: {"data": entries}})

    def reply(doc):
        is_right = doc["dialogue_id"] == "d0" if doc["turn"] > 3 else len(doc["dialogue_id"]) > 2
        return gold(doc) if is_right else gold(doc) + " x" * (4 + len(doc["history"]))

    for name in ("Llama-3.1-8B-Instruct", "Llama-3.1-70B-Instruct"):
        for count in (0, 1, 3, None):
            settings = COUNTED | {"data": data, "model_name": name, "history_turns": count}
            save_run(folder, "quac_all_turns", Scripted(reply), settings)


def main():
    with TemporaryDirectory() as runs, TemporaryDirectory() as inputs:
        for make in (right, patchy, stock, models, study, retrieval, history):
            make(Path(runs, make.__name__), Path(inputs))
        for path in Path(runs).rglob("results_*.json"):  # keep this machine out of them
            results = json.loads(path.read_bytes()) | {"pretty_env_info": "", "git_hash": None}
            text = json.dumps(results, indent=2)
            for folder in (sys.prefix, ROOT, inputs):
                text = text.replace(f"{folder}/", "")
            path.write_text(text)
        shutil.make_archive(str(ARCHIVE).removesuffix(".tar.xz"), "xztar", runs)


if __name__ == "__main__":
    main()
