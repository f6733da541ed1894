"""Serve SmolLM2 through real servers, and compare each one's answers with the local run's.

Every run is `seekqa run ADDRESS`. Run this with PYTHONPATH=tests, and with each server's program
on PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from itertools import starmap
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tabulate import tabulate
from transformers import AutoModelForCausalLM, AutoTokenizer

import seekqa
from support.real_servers import PROXY_KEY, SERVERS
from support.running import SMOLLM2, read_lines, samples_file
from support.servers import free_port

# For each context size, the tasks and the questions of each. All of these prompts fit the first
# size, and nearly none fits the second.
RUNS = {8192: (["quac_instructed"], 24), 512: (["quac_instructed", "qasper_full"], 12)}


class Asked(NamedTuple):
    """One question of one run."""

    text: str  # the user's message
    tokens: int  # of the whole prompt, by the backend's own count
    is_trimmed: bool
    reply_length: int  # the most tokens that its reply could have
    answer: str


def run(name: str, context: int, data: str, output: Path, *flags: str) -> list[Asked]:
    tasks, limit = RUNS[context]
    command = [sys.executable, "-m", "seekqa", "run", name, "--tasks", ",".join(tasks), *flags]
    command += ["--limit", str(limit), "--metadata", f"data={data}", "--output_path", str(output)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OPENAI_API_KEY": PROXY_KEY}
    )
    if done.returncode:
        sys.exit(done.stderr)

    questions = seekqa.questions(output).set_index(["task", "id"])
    asked = []
    for task in tasks:
        for sample in read_lines(samples_file(output, task)):
            row = questions.loc[task, sample["doc"]["id"]]
            text = users_message(sample["arguments"]["gen_args_0"]["arg_0"])
            asked.append(
                Asked(text, row.prompt_tokens, bool(row.trimmed), int(row.max_gen_toks), row.answer)
            )
    return asked


def users_message(prompt: str | list[str]) -> str:
    """A chat server's prompt is saved as JSON in a list, and a local one with its template."""
    if isinstance(prompt, list):
        return str(json.loads(prompt[0])[-1]["content"])
    return prompt.rpartition("<|im_start|>user\n")[2].partition("<|im_end|>")[0]


@cache
def plain_answer(text: str, reply_length: int) -> str:
    """What transformers' own `generate` answers to a prompt that the local run did not have."""
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
    chat = [{"role": "user", "content": text}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    [output] = model.generate(
        **inputs, max_new_tokens=reply_length, stop_strings="\n", tokenizer=tokenizer
    )
    reply = tokenizer.decode(output[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return str(seekqa.first_line(reply))


def has_local_models_answer(local: Asked, served: Asked) -> bool:
    """Whether the server answered its own prompt as the local model would."""
    if served.text == local.text:
        return served.answer == local.answer
    return served.answer == plain_answer(served.text, served.reply_length)


def compare(local: list[Asked], served: list[Asked]) -> dict[str, str]:
    pairs = list(zip(local, served, strict=True))
    lengths = [theirs.tokens / ours.tokens for ours, theirs in pairs]
    return {
        "trimmed": f"{sum(asked.is_trimmed for asked in served)} of {len(served)}",
        "same prompt": str(sum(ours.text == theirs.text for ours, theirs in pairs)),
        "prompt's length": f"{fmean(lengths):.1%}",
        "same answer": str(sum(ours.answer == theirs.answer for ours, theirs in pairs)),
        "same answer to its own prompt": str(sum(starmap(has_local_models_answer, pairs))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the tasks' data setting")
    installed = [program for program in SERVERS if shutil.which(program)]
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=installed)
    parser.add_argument("--contexts", nargs="+", type=int, choices=RUNS, default=list(RUNS))
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the runs")
    arguments = parser.parse_args()

    rows = []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for context in arguments.contexts:
            runs = (arguments.keep or folder) / str(context)
            window = ["--model_args", f"max_length={context}"]
            local = run(SMOLLM2, context, arguments.data, runs / "local", *window)
            rows.append({"context": str(context), "server": "local"} | compare(local, local))
            for program in arguments.servers:
                port = free_port()
                with SERVERS[program](folder, context, port):
                    served = run(f"127.0.0.1:{port}", context, arguments.data, runs / program)
                rows.append({"context": str(context), "server": program} | compare(local, served))
                print(rows[-1], file=sys.stderr, flush=True)
    print(tabulate(rows, "keys", tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
