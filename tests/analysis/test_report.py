"""The HTML page, in a real browser."""

import json
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

import seekqa
from seekqa.analysis.report.sections import Section, checks, splits
from seekqa.cli import main
from support.records import DEV, VAL, data_folder, long_data, sample
from support.running import DISTILGPT2, Scripted, gold, mixed, read_lines, samples_file, save_run

MARKUP = (
    "<!--</td><script>window.ran=1</script><img src=x onerror='window.ran=1'>{{ 7*7 }}[red]\x1b[2J"
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, papers = tmp_path_factory.mktemp("report"), sample(DEV)
    paper = papers["sample-notices"]
    paper["title"] = paper["qas"][0]["question"] = MARKUP
    paper["qas"][0]["answers"][0]["answer"]["extractive_spans"] = [MARKUP]
    settings = {"data": data_folder(folder / "data", {DEV: papers})}
    tasks = "qaspercut,quac_all_turns"
    a = save_run(folder / "a", tasks, Scripted(gold), settings, model_args={"engine": MARKUP})
    small = settings | {"pretrained": DISTILGPT2, "window": 250}
    return a, save_run(folder / "b", tasks, Scripted(mixed), small)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, runs, tmp_path):
    with opened(browser, tmp_path, "diff", *runs) as page:
        yield page


@contextmanager
def opened(browser, folder, *arguments):
    path = folder / "new folder" / "report.html"
    assert main([*map(str, arguments), "--html", str(path)]) == 0
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.goto(path.as_uri())
    yield page
    assert events == [path.as_uri()]


def column(page, number):
    section = page.locator("section").first
    return section.locator(f".questions tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_markup_stays_text(page):
    page.locator(".questions tbody").first.locator("tr").last.click()
    assert MARKUP.replace("\x1b", "\\x1b") in page.locator(".detail").first.inner_text()
    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)
    for number in (1, 2, 3):
        assert MARKUP.replace("\x1b", "\\x1b") in column(page, number)[-1]


def test_the_plot_and_the_splits_are_shown(page):
    assert f" - qaspercut, {DISTILGPT2}" in " ".join(page.locator("svg").text_content().split())
    text = page.inner_text("body")
    for label in ("whole paper", "trimmed on either side", "turn 4", "unanswerable", "baseline"):
        assert label in text


def test_sorting(page):
    scores = [float(cell) for cell in column(page, 7)]
    assert scores != sorted(scores)
    for descending in (False, True):
        page.get_by_role("button", name="A - B").first.click()
        assert [float(cell) for cell in column(page, 7)] == sorted(scores, reverse=descending)


def test_search(page):
    page.get_by_role("searchbox").first.fill("WELSH")
    assert len(column(page, 1)) == 2
    assert page.locator("output").first.inner_text() == "2 of 10 questions"


def test_filters_on_a_single_task(browser, tmp_path):
    def reply(doc):
        return ["", f"Sure!\n\n{gold(doc)}", "zebra"][doc["turn"]] if doc["turn"] < 3 else gold(doc)

    settings = {"pretrained": DISTILGPT2, "window": 250}
    run = save_run(tmp_path, "quac_all_turns", Scripted(reply), settings)
    rows = read_lines(samples_file(run, "quac_all_turns"))
    counted = [row for row in rows if row["official_f1"] is not None]
    expected = {
        "wrong": [row for row in counted if row["official_f1"] < 0.5],
        "empty": [row for row in rows if row["doc"]["turn"] == 0],
        "trimmed": [row for row in rows if row["trimmed"]],
        "lost to format": [row for row in counted if row["doc"]["turn"] == 1],
    }
    with opened(browser, tmp_path, "report", run) as page:
        for name, wanted in expected.items():
            page.get_by_label(name).check()
            assert wanted and column(page, 1) == [row["doc"]["question"] for row in wanted]
            page.get_by_label(name).uncheck()
        page.get_by_label("Answer type").select_option("unanswerable")
        assert page.locator("output").inner_text() == "4 of 19 questions"


@pytest.mark.parametrize(
    ("task", "trim"), [("quac", "end"), ("quac", "start"), ("qaspercut", "end")]
)
def test_a_question_shows_its_passage_cut_history_prompt_and_reply(browser, tmp_path, task, trim):
    settings = {"data": long_data(tmp_path / "data", 40), "pretrained": DISTILGPT2, "window": 400}
    model = Scripted(lambda doc: f"{gold(doc)}\nand more")
    run = save_run(tmp_path / "run", task, model, settings | {"trim": trim})
    row = read_lines(samples_file(run, task))[0]
    doc, prompt = row["doc"], row["arguments"]["gen_args_0"]["arg_0"]
    with opened(browser, tmp_path, "report", run) as page:
        page.locator(".questions tbody tr").first.press("Enter")
        answer, reply, *history, _, sent = page.locator("article .text").all_text_contents()
        assert (answer, reply, sent) == (doc["answers"][0], model.reply(doc), prompt)
        assert all(pair["answer"] in history[0] for pair in doc.get("history", []))
        parts = page.locator("article .text > :not(.cut)")
        assert "".join(parts.all_text_contents()) == doc["context"]
        kept = "".join(page.locator("article .text > :not(.cut, .unseen)").all_text_contents())
        assert kept in prompt and 100 < len(kept) < len(doc["context"])
        longer = (
            doc["context"][: len(kept) + 1] if trim == "end" else doc["context"][-len(kept) - 1 :]
        )
        assert longer not in prompt
        marks = "".join(page.locator("mark").all_text_contents())
        assert marks == "" if doc["answers"][0] == "CANNOTANSWER" else doc["answers"][0] in marks
        assert page.locator(".cut").count() == 1 + bool(doc.get("cut_offset"))


def test_a_passage_is_stored_once_and_only_the_rows_in_view_are_drawn(browser, tmp_path):
    entries = json.dumps(sample(VAL)["data"])
    copies = [
        json.loads(entries.replace('"sample-', f'"{n}-').replace("?", f" {n}?")) for n in range(20)
    ]
    data = data_folder(
        tmp_path / "data", {VAL: {"data": [each for copy in copies for each in copy]}}
    )
    run = save_run(tmp_path / "run", "quac_all_turns", settings={"data": data})
    questions = [row["doc"]["question"] for row in read_lines(samples_file(run, "quac_all_turns"))]
    with opened(browser, tmp_path, "report", run) as page:
        assert page.content().count("The album sold slowly at first. Radio play") == 1
        assert column(page, 1) == questions[:24]
        page.locator(".list").evaluate("list => list.scrollTop = list.scrollHeight")
        page.get_by_text(questions[-1]).wait_for()
        assert column(page, 1) == questions[-24:]


def test_the_figures_behind_the_page(runs):
    papers, dialogues = map(Section.of_comparison, seekqa.diff(*runs).comparisons)
    assert {row.label: row.n for row in splits(papers)} == {
        "cut at the evidence": 7,
        "whole paper": 3,
        "not trimmed": 10,
        "one span": 7,
        "several spans": 3,
    }
    assert {row.label: row.n for row in splits(dialogues)}["unanswerable"] == 4
    empty, abstaining, _ = checks(dialogues)
    assert (empty.scores[0], abstaining.scores[0]) == (0, 4 / 18)
    assert empty.scores[1] == sum(mixed(each.doc) == "" for each in dialogues.questions) / 18 > 0


def test_the_first_sentence_baseline_is_what_such_a_model_scores(tmp_path):
    model = Scripted(lambda doc: doc["context"].partition(". ")[0])
    [comparison] = seekqa.diff(save_run(tmp_path, "quac_all_turns", model), tmp_path).comparisons
    assert list(checks(Section.of_comparison(comparison)))[2].scores[0] == pytest.approx(
        comparison.score_a
    )
    assert comparison.score_a > 0


def test_the_page_never_replaces_a_saved_run(runs, capsys):
    path = samples_file(runs[0], "qaspercut")
    before = path.read_bytes()
    assert main(["diff", *map(str, runs), "--html", str(path)]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
