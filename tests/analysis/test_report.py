"""The HTML page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import seekqa
from seekqa.analysis.breakdown import checks, splits
from seekqa.cli import main
from support.records import DEV, data_folder, sample
from support.running import DISTILGPT2, Scripted, gold, mixed, samples_file, save_run

MARKUP = "</td><script>window.ran=1</script><img src=x onerror='window.ran=1'>{{ 7*7 }}[red]\x1b[2J"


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
    path = tmp_path / "new folder" / "report.html"
    assert main(["diff", *map(str, runs), "--html", str(path)]) == 0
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
    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    for number in (1, 2, 3):
        assert MARKUP.replace("\x1b", "\\x1b") in column(page, number)[-1]


def test_the_plot_and_the_splits_are_shown(page):
    assert "qaspercut - qaspercut" in page.locator("svg").text_content()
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


def test_the_figures_behind_the_page(runs):
    papers, dialogues = seekqa.diff(*runs).comparisons
    assert {row.label: row.n for row in splits(papers)} == {
        "cut at the evidence": 7,
        "whole paper": 3,
        "not trimmed": 10,
    }
    assert {row.label: row.n for row in splits(dialogues)}["unanswerable"] == 4
    empty, abstaining, _ = checks(dialogues)
    assert (empty.a, abstaining.a) == (0, 4 / 18)
    assert empty.b == sum(mixed(pair.doc) == "" for pair in dialogues.pairs) / 18 > 0


def test_the_first_sentence_baseline_is_what_such_a_model_scores(tmp_path):
    model = Scripted(lambda doc: doc["context"].partition(". ")[0])
    [comparison] = seekqa.diff(save_run(tmp_path, "quac_all_turns", model), tmp_path).comparisons
    assert checks(comparison)[2].a == pytest.approx(comparison.score_a)
    assert comparison.score_a > 0


def test_the_page_never_replaces_a_saved_run(runs, capsys):
    path = samples_file(runs[0], "qaspercut")
    before = path.read_bytes()
    assert main(["diff", *map(str, runs), "--html", str(path)]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
