"""The HTML page, in a real browser."""

import json
import re

import pytest
from playwright.sync_api import expect

import seekqa
from seekqa.analysis.report.sections import Section
from seekqa.cli import main
from seekqa.saved.reading import read_runs
from support.pages import NARROW, WIDE, heading, listed, status
from support.records import DEV, VAL, data_folder, long_data, sample
from support.running import (
    DISTILGPT2,
    Scripted,
    evaluate,
    gold,
    load_task,
    mixed,
    read_lines,
    samples_file,
    save_run,
)

MARKUP = (
    "<!--</td><script>window.ran=1</script><img src=x onerror='window.ran=1'>{{ 7*7 }}[red]\x1b[2J"
)
WIDTHS = pytest.mark.parametrize("width", [WIDE, NARROW])
TURNS = "quac_all_turns"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, papers = tmp_path_factory.mktemp("report"), sample(DEV)
    paper = papers["sample-notices"]
    paper["title"] = paper["qas"][0]["question"] = MARKUP
    paper["qas"][0]["answers"][0]["answer"]["extractive_spans"] = [MARKUP]
    settings, tasks = {"data": data_folder(folder / "data", {DEV: papers})}, f"qaspercut,{TURNS}"
    a = save_run(folder / "a", tasks, Scripted(gold), settings, model_args={"engine": MARKUP})
    small = settings | {"pretrained": DISTILGPT2, "window": 250}
    return a, save_run(folder / "b", tasks, Scripted(mixed), small)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """114 turns, on three pages."""
    folder, entries = tmp_path_factory.mktemp("many"), json.dumps(sample(VAL)["data"])
    copies = [
        json.loads(entries.replace('"sample-', f'"{n}-').replace("?", f" {n}?")) for n in range(6)
    ]
    data = data_folder(
        folder / "data", {VAL: {"data": [article for copy in copies for article in copy]}}
    )
    return save_run(folder / "run", TURNS, Scripted(mixed), {"data": data})


def questions(run, task=TURNS):
    return [row["doc"]["question"] for row in read_lines(samples_file(run, task))]


def test_markup_stays_text(opened, runs):
    with opened("diff", *runs) as page:
        page.locator("#list a").last.click()
        expect(heading(page)).to_have_text(MARKUP.replace("\x1b", "\\x1b"))
        assert page.evaluate("window.ran") is None
        assert (page.locator("script").count(), page.locator("img").count()) == (4, 0)


@WIDTHS
def test_the_keyboard_alone_reads_questions_across_pages(opened, many, width):
    wanted = questions(many)
    with opened("report", many, width=width) as page:
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator("#list a:focus").count():
                break
        for key in [*["ArrowDown"] * 49, "Enter"]:
            page.keyboard.press(key)
        for key, place in (("ArrowRight", 50), ("ArrowRight", 51), ("ArrowLeft", 50)):
            expect(heading(page)).to_be_in_viewport()
            page.keyboard.press(key)
            expect(heading(page)).to_have_text(wanted[place])
        assert page.locator("#list").is_visible() == (width == WIDE)
        page.keyboard.press("Escape")
        expect(page.locator("#list a:focus")).to_contain_text(wanted[50])
        expect(page.locator("#list a:focus")).to_be_in_viewport()
        assert heading(page).is_hidden() and listed(page) == wanted[50:100]


@WIDTHS
def test_tab_passes_through_the_page_with_a_visible_focus(opened, many, width):
    outline = "(getComputedStyle(document.activeElement).outlineStyle)"
    with opened("report", many, width=width) as page:
        for _ in range(2):
            page.get_by_label("Task").focus()
            for _ in range(40):
                page.keyboard.press("Tab")
                if page.evaluate("document.activeElement === document.body"):
                    break
                assert page.evaluate(outline) == "solid"
            else:
                pytest.fail("Tab never left the page")
            page.keyboard.press("ArrowDown")
            page.keyboard.press("Enter")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_nothing_is_cut_off_on_a_narrow_screen_in_either_theme(opened, runs, scheme):
    with opened("report", *runs, width=NARROW, color_scheme=scheme) as page:
        red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
        assert (red < 128) == (scheme == "dark")
        assert page.evaluate("document.documentElement.scrollWidth") == NARROW
        page.locator("#list a").last.click()
        expect(heading(page)).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == NARROW
        page.get_by_role("link", name="Back to the list").click()
        expect(page.locator("#list")).to_be_visible()


def test_the_view_is_in_the_url_for_reload_and_back(opened, runs):
    with opened("diff", *runs) as page:
        page.get_by_label("Task").select_option(index=1)
        page.get_by_label("Search").fill("the")
        page.get_by_label("wrong").check()
        page.get_by_label("Sort").select_option("-difference")
        before = listed(page)
        page.locator("#list a").nth(1).click()
        expect(heading(page)).to_have_text(before[1])
        page.reload()
        expect(heading(page)).to_have_text(before[1])
        assert listed(page) == before and 1 < len(before) < 19
        assert (
            page.get_by_label("Search").input_value() == "the"
            and page.get_by_label("wrong").is_checked()
        )
        page.go_back()
        expect(heading(page)).to_be_hidden()
        for _ in range(4):
            page.go_back()
        expect(page.get_by_role("status")).to_have_text("10 of 10 questions")


def test_search_and_sort(opened, runs):
    with opened("diff", *runs) as page:
        for value, descending in (("score2", False), ("-score2", True)):
            page.get_by_label("Sort").select_option(value)
            scores = page.locator("#list .line:last-child .score").all_inner_texts()
            assert scores == sorted(scores, reverse=descending) and len(set(scores)) > 2
        page.get_by_label("Search").fill("  WHICH   languages ")
        assert listed(page) == ["Which languages are covered?"]
        page.get_by_label("Search").fill("zebra")
        assert status(page).startswith("No question matches") and not listed(page)


def test_filters(opened, tmp_path):
    def reply(doc):
        return ["", f"Sure!\n\n{gold(doc)}", "zebra"][doc["turn"]] if doc["turn"] < 3 else gold(doc)

    run = save_run(tmp_path, TURNS, Scripted(reply), {"pretrained": DISTILGPT2, "window": 250})
    rows = read_lines(samples_file(run, TURNS))
    counted = [row for row in rows if row["official_f1"] is not None]
    expected = {
        "wrong": [row for row in counted if row["official_f1"] < 0.5],
        "empty": [row for row in rows if row["doc"]["turn"] == 0],
        "trimmed": [row for row in rows if row["trimmed"]],
        "not counted": [row for row in rows if row not in counted],
        "lost to format": [row for row in counted if row["doc"]["turn"] == 1],
    }
    with opened("report", run) as page:
        for name, wanted in expected.items():
            page.get_by_label(name).check()
            assert wanted and listed(page) == [row["doc"]["question"] for row in wanted]
            page.get_by_label(name).uncheck()
        page.get_by_label("Group").select_option("answer type: unanswerable")
        assert status(page) == "4 of 19 questions"
        page.get_by_label("Group").select_option("turn: 1")
        page.locator("#list a").first.click()
        lenient, doc = wanted[0]["official_f1_lenient"], wanted[0]["doc"]
        expect(page.locator("#question")).to_contain_text(
            f"Lenient answer (official_f1_lenient: {lenient:.3f}){doc['answers'][0]}"
        )
        expect(page.locator("#figures .cautions")).to_contain_text("26% of replies are empty")


def test_a_pair_lists_every_turn_names_its_sides_and_reads_as_a_dialogue(opened, tmp_path):
    task = "quac_own_history"
    runs = [
        save_run(tmp_path / name, task, Scripted(reply), {"model_name": name})
        for name, reply in (("terse", gold), ("stubborn", lambda doc: f"reply {doc['turn']}"))
    ]
    with opened("report", *runs) as page:
        assert status(page) == "19 of 19 questions, 1 not counted in official_f1"
        assert page.locator("#list .badge", has_text="not counted").count() == 1
        overview = page.inner_text("body")
        page.locator("#list a").nth(2).click()
        turns = page.locator(".dialogue > li")
        expect(turns).to_have_count(5)
        assert turns.locator("a").all_inner_texts() == [
            f"Turn {n}: {question}" for n, question in enumerate(questions(runs[0], task)[:5])
        ]
        assert "B, 0.000: reply 3" in turns.nth(3).inner_text()
        assert "A: reply 1" in page.locator("article", has_text="What B was given").inner_text()
        assert re.search(r"A is terse(?s:.*)B is stubborn", overview)


@pytest.mark.parametrize(
    ("task", "trim"), [("quac", "end"), ("quac", "start"), ("quac", "middle"), ("qaspercut", "end")]
)
def test_a_question_shows_what_was_cut_and_why(opened, tmp_path, task, trim):
    settings = {"data": long_data(tmp_path / "data", 40), "pretrained": DISTILGPT2, "window": 400}
    model = Scripted(lambda doc: f"{gold(doc)}\nand more")
    run = save_run(tmp_path / "run", task, model, settings | {"trim": trim})
    row = read_lines(samples_file(run, task))[0]
    doc, prompt = row["doc"], row["arguments"]["gen_args_0"]["arg_0"]
    with opened("report", run) as page:
        page.locator("#list a").first.press("Enter")
        expect(heading(page)).to_be_visible()
        answer, reply, *history, context, sent = page.locator("article .text").all_text_contents()
        assert (answer, reply, context, sent) == (
            doc["answers"][0],
            model.reply(doc),
            doc["context"],
            prompt,
        )
        assert all(pair["answer"] in history[-1] for pair in doc.get("history", []))
        kept = "".join(page.locator(".context > :not(.unseen)").all_text_contents())
        whole = load_task(task, **settings).doc_to_text(doc)
        assert whole.replace(doc["context"], kept) == prompt
        words = page.inner_text("#question")
        assert f"window of 400 tokens, so the {trim} of the context was trimmed" in words
        assert "is trimmed, so the model never saw it" in words
        assert (f"first {doc.get('cut_offset')} characters" in words) == (task == "qaspercut")


def test_evidence_is_marked_for_the_model_and_the_annotators(opened, tmp_path):
    run = save_run(tmp_path, "qasper_evidence", Scripted(lambda doc: "2, 3"), {"split": "test"})
    items = load_task("qasper_evidence", split="test").eval_docs[0]["items"]
    with opened("report", run) as page:
        page.locator("#list a").first.click()
        expect(page.locator("mark.evidence")).to_have_text(items[:2])
        chosen = "".join(page.locator("mark.chosen").all_text_contents())
        assert chosen == f"[2] {items[1]}[3] Figure 1: A page of a notebook."
        expect(page.locator("#question")).to_contain_text("is a passage that the model chose")


def test_a_chosen_context_shows_the_evidence_that_it_lacked(opened, tmp_path):
    settings = {"split": "test", "context": "bm25", "budget": 25, "tokenizer": DISTILGPT2}
    run = save_run(tmp_path, "qasper_full", settings=settings)
    doc = read_lines(samples_file(run, "qasper_full"))[0]["doc"]
    with opened("report", run) as page:
        page.locator("#list a").first.click()
        expect(page.locator(".context")).to_have_text(doc["context"])
        expect(page.locator("h4:has-text('not shown whole') + .text")).to_have_text(
            doc["evidence"][1][1]
        )
        assert "BM25's order" in page.inner_text("#question") and "budget of 25" in page.inner_text(
            "#question"
        )


def test_a_passage_is_stored_once(opened, many):
    with opened("report", many) as page:
        assert page.content().count("The album sold slowly at first. Radio play") == 1
        for _ in range(3):
            page.get_by_role("button", name="Next page").click(force=True)
        assert listed(page) == questions(many)[100:]


@pytest.mark.parametrize(("task", "by"), [("qasper_full", "answer_type"), (TURNS, "turn")])
def test_the_groups_are_the_tables(task, by):
    results = evaluate(task, Scripted(mixed))
    ours = dict(Section.of_task(read_runs(results)[task], "m").by_group())
    for cell in seekqa.table(results, by=by).fillna(-1).itertuples():
        [found] = ours[f"{by.replace('_', ' ')}: {cell.by}"]
        assert (found.score, found.n, -1 if found.low is None else found.low) == (
            cell.score,
            cell.n,
            cell.low,
        )


def test_the_reports_own_groups_and_baselines(runs):
    papers, dialogues = map(Section.of_comparison, seekqa.diff(*runs).comparisons)
    sizes = {label: sides[0].n for label, sides in papers.by_group() if ":" not in label}
    assert sizes == {
        "all that count": 10,
        "cut at the evidence": 7,
        "whole paper": 3,
        "not trimmed": 10,
        "one span": 7,
        "several spans": 3,
    }
    abstaining = dialogues.baselines()["always CANNOTANSWER"]
    empty = sum(mixed(question.doc) == "" for question in dialogues.runs[1].questions)
    assert abstaining[0] == 4 / 18 and not dialogues.unanswered(dialogues.runs[0])
    assert dialogues.unanswered(dialogues.runs[1]).startswith(f"{empty} of 19 questions")


def test_the_first_sentence_baseline_is_what_such_a_model_scores(tmp_path):
    model = Scripted(lambda doc: doc["context"].partition(". ")[0])
    [comparison] = seekqa.diff(save_run(tmp_path, TURNS, model), tmp_path).comparisons
    first_sentence = comparison.baselines["first sentence"]
    assert 0 < comparison.score_a == pytest.approx(first_sentence[0])


def test_the_page_never_replaces_a_saved_run(runs, capsys):
    path = samples_file(runs[0], "qaspercut")
    before = path.read_bytes()
    assert main(["diff", *map(str, runs), "--html", str(path)]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
