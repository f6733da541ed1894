"""The commands of docs/retrieval.md, with lm-eval's dummy in place of the model."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import seekqa
from support.running import ROOT


@pytest.mark.slow
def test_its_commands_give_the_study(tmp_path):
    blocks = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs" / "retrieval.md").read_text("utf-8"), re.S
    )
    script = "".join(blocks).replace("hf-fast", "dummy").replace("--apply_chat_template", "")
    script = f"export PATH={Path(sys.executable).parent}:$PATH\n{script}"
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert (tmp_path / "study.pdf").read_bytes().startswith(b"%PDF")
    frame = seekqa.table(tmp_path / "out", rows="setup", by="budget", metric="evidence_recall")
    recall = frame.set_index(["context", "budget"]).score
    assert len(frame) == 8
    assert 0 == recall["title", "none"] < recall["bm25", "48"] < recall["evidence", "none"] == 1
