"""The manual's commands, mostly with lm-eval's dummy in place of a model, and its links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.running import ROOT, SMOLLM2, save_run

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *ROOT.glob("tasks/*/README.md")]
# What each guide must print, and the files that it must write.
GUIDES = {
    "docs/running.md": ("quac_instructed", []),
    "docs/retrieval.md": (
        r"nDCG@10\s+0\.\d+(?s:.*)controls, with no budget",
        ["recall.pdf", "study.png"],
    ),
    "docs/history.md": (
        r"0 +1 +3 +all(?s:.*)topic(?s:.*)own_history: A has no",
        ["curve.png", "turns.png"],
    ),
    "docs/systems.md": (
        r"Answer F1 +Evidence F1(?s:.*)humans(?s:.*)quac_all_turns +quac_own_history"
        r"(?s:.*)answer shown(?s:.*)Abstention recall",
        [],
    ),
    "docs/training.md": (r"0 +3 +6", ["curve.png"]),
    "docs/outside.md": (r"first-sentence(?s:.*)context bm25;\s+top_passages 1", ["batch.jsonl"]),
    "docs/tables.md": (
        r"Answer F1 on qasper_full(?s:.*)always Unanswerable",
        ["table.tex", "scores.pdf"],
    ),
    "docs/analysis.md": ("different protocols", ["report.html"]),
    "README.md": (r"Official F1(?s:.*)\| bm25(?s:.*)1B qasper_bool", ["recall.png"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES)
def test_a_guides_commands_do_its_job(tmp_path, page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    script = "".join(block for block in blocks if "pip install" not in block)
    script = script.replace("MODEL", SMOLLM2)
    script = script.replace("256 1024 4096", "32")  # Each run takes seconds to start.
    if page != "docs/running.md":
        script = script.replace(" --apply_chat_template false", "")
        script = script.replace("seekqa run ", "seekqa run --model dummy --model_args pretrained=")
    if not re.search("seekqa.(run|score|evaluate)", script):
        save_run(tmp_path / "out", "qasper_full,qaspercut")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SEEKQA_DATA": "sample"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    printed, files = GUIDES[page]
    assert re.search(printed, done.stdout) and all(
        (tmp_path / name).stat().st_size for name in files
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]
