import pytest

import seekqa
from support.running import ROOT, Scripted, evaluate, mixed, saved_results, scores


@pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "frozen").glob("run_format_*")))
def test_the_rows_of_a_saved_run_average_to_its_figures(folder):
    rows, results = seekqa.questions(folder), saved_results(folder)
    assert set(rows.task) == results["configs"].keys()
    for task in results["configs"].keys() - {"qasper_bool"}:  # its f1 is not a mean
        for name, figure in scores(results, task).items():
            if figure != "N/A" and name != "heq_d" and not name.endswith("_stderr"):
                assert rows[rows.task == task][name].mean() == pytest.approx(figure)


def test_a_row_holds_the_texts_and_the_set_up():
    model = Scripted(lambda doc: "\n granite\nand more")
    results = evaluate("quac", model, {"model_name": "m", "stop_seed": 2}, num_fewshot=1)
    row, doc = seekqa.questions(results).iloc[0], results["samples"]["quac"][0]["doc"]
    assert (row.model, row.task, row.id, row.cluster) == (
        "m",
        "quac",
        doc["id"],
        doc["dialogue_id"],
    )
    assert (row.reply, row.answer, row.shots, row.stop_seed) == (model.reply(doc), "granite", 1, 2)


def test_a_predict_only_run_is_scored():
    scored, unscored = (
        seekqa.questions(evaluate("qaspercut", Scripted(mixed), predict_only=flag))
        for flag in (False, True)
    )
    assert list(unscored.f1) == list(scored.f1) and scored.f1.mean() > 0
