"""lm-eval's own sharding and gathering, over real processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed as distributed

from support.running import DISTILGPT2, RELEASED_TASKS, ROOT, Scripted, evaluate, mixed, prompts

RANKS = 3
OWN = "quac_own_history"
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


class Sharded(Scripted):
    def __init__(self):
        super().__init__(mixed)
        self._rank, self._world_size = distributed.get_rank(), distributed.get_world_size()

    def all_gather(self, tensor):
        gathered = tensor.new_empty(self.world_size)
        distributed.all_gather_into_tensor(gathered, tensor.reshape(1))
        return gathered

    def gather_object(self, obj, dst=0):
        gathered = [None] * self.world_size if self.rank == dst else None
        distributed.gather_object(obj, gathered, dst=dst)
        return gathered

    def barrier(self):
        distributed.barrier()


def outcome(model):
    model.reply = lambda doc: doc["answers"][-1] if "light" in doc["id"] else mixed(doc)
    settings = {"pretrained": DISTILGPT2, "window": 250}
    runs = {"": evaluate(",".join(RELEASED_TASKS), model, settings, num_fewshot=1)}
    # Its answers depend on the history. The parts have fewer dialogues than there are ranks.
    model.reply = lambda doc: doc["answers"][0] + " x" * (len(str(doc["history"])) % 3)
    for part, flags in (
        ("", {}),
        (" limit", {"limit": 7}),
        (" some", {"samples": {OWN: [8, 2, 4]}}),
    ):
        runs[f" own{part}"] = evaluate(OWN, model, **flags)
    return {
        task + part: [
            row,
            prompts(results, task),
            results["configs"][task]["metadata"]["signature"],
        ]
        for part, results in runs.items()
        for task, row in (results["results"] if results else {}).items()
    }


@pytest.mark.slow
def test_three_ranks_equal_one(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "GLOO_SOCKET_IFNAME": LOOPBACK}
    processes = [
        subprocess.Popen([sys.executable, __file__, str(rank)], cwd=tmp_path, env=environment)
        for rank in range(RANKS)
    ]
    try:
        assert [process.wait(240) for process in processes] == [0] * RANKS
    finally:
        for process in processes:
            process.kill()
    single = outcome(Scripted())
    assert json.loads((tmp_path / "gathered.json").read_bytes()) == single
    assert 0 < single["quac_all_turns"][0]["trimmed,none"] < 1
    assert 0 < single["quac_all_turns"][0]["heq_d,none"] < 1


if __name__ == "__main__":
    store = distributed.FileStore("store", RANKS)
    distributed.init_process_group("gloo", store=store, rank=int(sys.argv[1]), world_size=RANKS)
    if gathered := outcome(Sharded()):
        Path("gathered.json").write_text(json.dumps(gathered))
    distributed.destroy_process_group()
