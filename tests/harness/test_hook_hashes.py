"""Runs with other prompts or scorers are never taken for repeats of each other."""

import seekqa
from support.running import Scripted, evaluate, fields, write_variant

SCORER = "process_results: !function own.score\nmetric_list: [{metric: f1}]"


def test_a_hook_counts_by_its_file_and_keeps_its_released_hash(tmp_path):
    def definition(folder, value):
        settings = write_variant(tmp_path / folder, "quac", SCORER)
        code = f"def score(doc, replies):\n    return {{'f1': {value}}}\n"
        (tmp_path / folder / "own.py").write_text(code)
        return fields(evaluate("mine", settings=settings), "mine")["definition"]

    assert definition("a", 1) == "630c4c0b8214" != definition("b", 0)


def test_a_hook_that_reads_another_file(tmp_path):
    settings = write_variant(tmp_path, "quac", "doc_to_text: !function own.text")
    settings |= {"model_name": "m"}
    (tmp_path / "own.py").write_text(
        f"def text(doc):\n    return open('{tmp_path}/lead').read() + doc['question']\n"
    )
    runs = []
    for lead in ("Be brief. ", "Think. ", "Think. "):
        (tmp_path / "lead").write_text(lead)
        runs.append(evaluate("mine", settings=settings))
    assert list(seekqa.diff(*runs[:2]).comparisons[0].differences) == ["prompts"]
    assert seekqa.diff(*runs[1:]).comparisons[0].same_protocol
    assert len(seekqa.table(runs)) == 2


def test_a_chat_template_that_prints_the_date():
    def run(day):
        model = Scripted()
        model.apply_chat_template = lambda messages, **_: f"{day}: {messages[-1]['content']}"
        return evaluate("quac", model, {"model_name": "m"}, apply_chat_template=True)

    table = seekqa.table(run("Monday"), run("Friday"))
    assert len(table) == 2 and not any("repeated" in note for note in table.attrs["notes"])
