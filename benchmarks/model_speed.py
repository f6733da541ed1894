"""Time `hf` against `hf-fast` on the same prompts, and check that their answers agree."""

import argparse
import time
from copy import deepcopy
from typing import Any

from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tabulate import tabulate

from seekqa import tasks_path
from seekqa.catalog import TASKS
from seekqa.harness.fast import FastHFLM

DOCS = {"quac_all_turns": 41, "quac_helm": 12, "quac": 16, "qaspercut": 8}


def timed(backend: Any, requests: list[Any]) -> tuple[float, list[str]]:
    start = time.perf_counter()
    replies = backend.generate_until(requests, disable_tqdm=True)
    return time.perf_counter() - start, replies


def measure(name: str, manager: TaskManager, fast: Any, batch_sizes: list[int]) -> list[object]:
    task = manager.load([name])["tasks"][name]
    task.build_all_requests(limit=DOCS[name])
    reading_only = deepcopy(task.instances)
    for request in reading_only:
        request.args[1]["max_gen_toks"] = 1

    stock = {
        size: HFLM(fast.model, tokenizer=fast.tokenizer, batch_size=size) for size in batch_sizes
    }
    timed(stock[1], reading_only[:1])  # warms up
    runs = {size: timed(backend, task.instances) for size, backend in stock.items()}
    seconds, replies = timed(fast, task.instances)
    answer_of = TASKS[name].answer_of
    agreeing = sum(answer_of(x) == answer_of(y) for x, y in zip(runs[1][1], replies, strict=True))
    return [
        name,
        "; ".join(f"{size}: {run[0]:.1f}" for size, run in runs.items()),
        f"{seconds:.1f}",
        f"{min(run[0] for run in runs.values()) / seconds:.2f}",
        f"{timed(stock[1], reading_only)[0]:.1f}",
        f"{timed(fast, reading_only)[0]:.1f}",
        f"{agreeing} of {len(replies)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the tasks' data setting")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tasks", nargs="+", choices=DOCS, default=list(DOCS))
    parser.add_argument("--batches", nargs="*", type=int, default=[], help="sizes beside 1, for hf")
    arguments = parser.parse_args()

    metadata = {"data": arguments.data, "pretrained": arguments.model}
    manager = TaskManager(include_path=tasks_path(), include_defaults=False, metadata=metadata)
    fast = FastHFLM(arguments.model, dtype="float32", device="cpu")
    headers = ["task", "hf s, by batch size", "hf-fast s", "ratio", "reading s, hf"]
    headers += ["reading s, hf-fast", "same answers"]
    rows = [measure(name, manager, fast, [1, *arguments.batches]) for name in arguments.tasks]
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
