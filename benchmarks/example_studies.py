"""Make the manual's two studies with scripted readers, and draw their tables and figures."""

import argparse
import json
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lm_eval import simple_evaluate
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.dummy import DummyLM
from lm_eval.tasks import TaskManager
from sklearn.feature_extraction.text import TfidfVectorizer

import seekqa

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each reader's skill, and how much of it a context of 20,000 characters costs.
READERS = {"reader-long": (0.6, 0.05), "reader-short": (0.55, 0.3)}
COMMANDS = {
    "retrieval": "--rows setup --by budget --metric answer_f1,evidence_recall --percent --latex",
    "history": "--rows setup --by turn --percent --latex",
}
PAGE = r"""\documentclass[twocolumn]{article}\usepackage{booktabs}\textwidth455pt\pagestyle{empty}
\begin{document}\input{table}\end{document}"""


class Reader(DummyLM):
    def __init__(self, name: str, chance: Callable[[Any, float, float], float]) -> None:
        super().__init__()
        self.name, self.chance = name, chance

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        return [self.reply(request.doc) for request in requests]

    def reply(self, doc: Any) -> str:
        luck = zlib.crc32((doc["id"] + self.name).encode()) % 1000 / 1000
        return str(doc["answers"][0]) if luck < self.chance(doc, *READERS[self.name]) else "a model"


def by_evidence(doc: Any, skill: float, cost: float) -> float:
    recall: float = seekqa.qasper_full.evidence_recall(doc, doc["context"]) or 0
    return 0.15 + (skill - cost * len(doc["context"]) / 20_000) * recall


def by_history(doc: Any, skill: float, cost: float) -> float:
    shown, turn = len(doc["history"]), int(doc["turn"])
    return skill + 0.1 - cost / 2 - 0.012 * turn - (shown < turn) * 0.25 / (1 + shown) ** 2


def save_run(folder: Path, task: str, reader: Reader, **settings: Any) -> None:
    settings |= {"model_name": reader.name, "tokenizer": TOKENIZER, "max_length": 100_000}
    manager = TaskManager(
        include_path=seekqa.tasks_path(), include_defaults=False, metadata=settings
    )
    tracker = EvaluationTracker(output_path=str(folder))
    results = simple_evaluate(
        reader, tasks=[task], task_manager=manager, evaluation_tracker=tracker
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    tracker.save_results_samples(task_name=task, samples=samples[task])


def write_tfidf(data: str, path: Path) -> None:
    with path.open("w") as file:
        for row in seekqa.export("qasper_full", data):
            vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5))
            passages = vectorizer.fit_transform(row["passages"])
            scores = (passages @ vectorizer.transform([row["question"]]).T).toarray().ravel()
            ranking = [row["passage_ids"][place] for place in (-scores).argsort(kind="stable")]
            print(json.dumps({"id": row["id"], "context": ranking}), file=file)


def draw(study: Path, output: Path) -> None:
    from PIL import Image, ImageOps

    table = [sys.executable, "-m", "seekqa", "table", str(study), *COMMANDS[study.name].split()]
    (study / "table.tex").write_bytes(
        subprocess.check_output([*table, "--plot", f"{output / study.name}.png"])
    )
    (study / "page.tex").write_text(PAGE)
    for command in ("pdflatex -halt-on-error page.tex", "pdftoppm -r 130 -gray -png page.pdf page"):
        subprocess.run(command.split(), cwd=study, check=True, capture_output=True)
    page = Image.open(max(study.glob("page-*.png"))).convert("L")
    cropped = page.crop(ImageOps.invert(page).getbbox())
    ImageOps.expand(cropped, 12, "white").save(output / f"{study.name}-table.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the tasks' data setting")
    parser.add_argument("output", type=Path, help="the folder for the images")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = Path(scratch), arguments.data
        write_tfidf(data, tfidf := folder / "tfidf.jsonl")
        setups: list[dict[str, Any]] = [
            {"context": name} for name in ("title", "paper", "evidence")
        ]
        setups += [
            {"context": name, "budget": size}
            for name in ("bm25", str(tfidf))
            for size in (256, 1024, 4096)
        ]
        for name in READERS:
            for setup in setups:
                save_run(
                    folder / "retrieval",
                    "qasper_full",
                    Reader(name, by_evidence),
                    data=data,
                    **setup,
                )
            for turns in (0, 1, 3, None):
                save_run(
                    folder / "history",
                    "quac_instructed",
                    Reader(name, by_history),
                    data=data,
                    history_turns=turns,
                )
        for study in COMMANDS:
            draw(folder / study, arguments.output)


if __name__ == "__main__":
    main()
