"""What the log knew reaches every output."""

import json
import re
import shutil
import subprocess

import pytest

import seekqa
from seekqa.analysis.cautions import percent
from seekqa.cli import main
from support.running import DISTILGPT2, LAX, Scripted, gold, load_task, save_run

TASK = "quac_all_turns"
FAULTS = {
    "26% of requests failed": lambda doc: None if doc["turn"] == 0 else gold(doc),
    "26% of replies are empty": lambda doc: " " if doc["turn"] == 0 else gold(doc),
    "100% of replies were cut off": lambda doc: "<think>So",
    "100% of replies had their reasoning scored": lambda doc: f"<plan>So.</plan>{gold(doc)}",
    "their format (the lenient score is 0.": lambda doc: f"### Answer\n**{gold(doc).strip()}**",
}


def run(folder, name, reply=gold, settings=None, **flags):
    settings = {"model_name": name, "tokenizer": DISTILGPT2} | LAX | (settings or {})
    return save_run(folder, TASK, Scripted(reply), settings, **flags)


def cautions(*runs):
    frame = seekqa.table(*runs)
    return dict(zip(frame.model, frame.cautions, strict=True))


def test_a_predict_only_run_gets_the_caution_that_needs_scores(tmp_path):
    words = "their format (the lenient score is 0."
    assert "their format" in cautions(run(tmp_path, "m", FAULTS[words], predict_only=True))["m"]


@pytest.mark.parametrize("log_samples", [True, False])
@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_marks_its_own_cell_alone(tmp_path, words, log_samples):
    run(tmp_path, "clean")
    run(tmp_path, "faulty", FAULTS[words], log_samples=log_samples)
    found = cautions(tmp_path)
    of_states = found["faulty"].removeprefix("scored despite unfinished reasoning; ")
    assert found["clean"] == "" and words in of_states and ";" not in of_states


def test_trimmed_partial_and_outside_runs(tmp_path):
    run(tmp_path, "trimmed", settings={"window": 250})
    run(tmp_path, "partial", limit=5)
    rows = [{"id": doc["id"], "reply": gold(doc)} for doc in load_task(TASK).eval_docs]
    seekqa.score(rows, TASK, "sample", model_name="outside", output_path=tmp_path)
    found, share = cautions(tmp_path), seekqa.questions(tmp_path).groupby("model").trimmed.mean()
    assert found["trimmed"] == f"{share['trimmed']:.0%} of contexts were trimmed"
    assert found["partial"] == "partial run on 26% of the questions (5/19)"
    assert found["outside"].startswith("made outside")


def test_a_small_share_is_marked_and_draws_are_averaged(tmp_path):
    first = load_task(TASK).eval_docs[0]["id"]
    run(tmp_path / "a", "m", lambda doc: "" if doc["id"] == first else gold(doc))
    assert cautions(tmp_path / "a") == {"m": "5% of replies are empty"}  # 1 of 19 is above 5%
    for seed, reply in enumerate([gold, FAULTS["26% of requests failed"]]):
        run(tmp_path / "b", "m", reply, num_fewshot=1, fewshot_random_seed=seed)
    assert cautions(tmp_path / "b")["m"].startswith("13% of requests failed")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cautions")
    run(folder / "a", "clean")
    run(folder / "b", "faulty", FAULTS["26% of requests failed"])
    return folder


@pytest.mark.parametrize("flags", [[], ["--markdown"], ["--latex"]])
def test_a_mark_and_a_footnote_in_print_and_in_the_plot(study, tmp_path, capsys, flags):
    assert main(["table", str(study), *flags, "--plot", str(tmp_path / "plot.svg")]) == 0
    text = capsys.readouterr().out.replace(r"$^{\mathrm{a}}$", "(a)")
    assert re.search(r"plot.svg.*\n.*caption.*\(a\)26\\% of requests failed", text)
    rows = {name: re.search(f".*{name}.*", text)[0] for name in ("clean", "faulty")}
    assert "(a)" in rows["faulty"] and "(a)" not in rows["clean"]
    assert re.search(r"\(a\) ?26\\?% of requests failed", text)
    plot = (tmp_path / "plot.svg").read_text()
    assert "requests failed" not in plot and ">a</text>" in plot


def test_a_clean_table_has_no_mark(study, capsys):
    main(["table", str(study / "a")])
    assert "(a)" not in capsys.readouterr().out


def test_diff_marks_the_score_and_says_why(study, capsys):
    main(["diff", str(study / "a"), str(study / "b")])
    text = capsys.readouterr().out
    assert re.findall(r"(\w+) \(Scripted\).*\d!", text) == ["faulty"]
    assert f"Caution for {TASK}, faulty: 26% of requests failed" in text
    main(["diff", str(study / "a"), str(study / "b"), "--json"])
    clean, faulty = json.loads(capsys.readouterr().out)["headlines"]
    assert (clean["cautions"], faulty["cautions"][:3]) == ("", "26%")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_footnotes_compile(study, tmp_path, capsys):
    main(["table", str(study), "--latex", "--by", "turn"])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{capsys.readouterr().out}\\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, capture_output=True
    )


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (1 / 7354, 0.0096, 0.29, 0.999, 1)] == [
        "0.01%",
        "1%",
        "29%",
        "99%",
        "100%",
    ]
