"""Every line of the page is true, also on a phone, and it keeps the reader's place."""

import json
import re
import shlex
import subprocess

import pytest
from playwright.sync_api import expect

import seekqa
from seekqa.analysis.report.recipe import recipe_of
from seekqa.analysis.report.sections import Section
from seekqa.cli import main
from seekqa.records.states import STATES
from seekqa.saved.reading import read_runs
from support.pages import NARROW, heading, listed, status
from support.readers import DOCS, doc_of
from support.records import DEV, VAL, data_folder, sample
from support.running import (
    DISTILGPT2,
    LAX,
    SMOLLM2,
    Scripted,
    evaluate,
    gold,
    load_task,
    mixed,
    save_run,
    saved_results,
    signature,
    write_lines,
    write_variant,
)
from support.servers import chat_body, recording_api

TURNS = "quac_all_turns"
NAMES = [
    f"an-organisation/Meta-Llama-3.1-Instruct-fine-tuned-on-dialogues-{size}"
    for size in ("8B", "70B")
]


def quac_copies(count):
    entries = json.dumps(sample(VAL)["data"])
    copies = [json.loads(entries.replace('"sample-', f'"{n}-')) for n in range(count)]
    return {"data": [entry for copy in copies for entry in copy]}


def run_on_papers(folder, papers):
    data = data_folder(folder / "data", {DEV: papers})
    return save_run(folder / "run", "qasper_full", settings={"data": data})


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    data = data_folder(folder / "data", {VAL: quac_copies(4)})
    return [
        save_run(
            folder / name[-3:], f"quac,{TURNS}", Scripted(reply), {"model_name": name, "data": data}
        )
        for name, reply in zip(NAMES, (mixed, gold), strict=True)
    ]


def test_evidence_in_a_table_is_never_said_to_be_shown(opened, tmp_path):
    papers = sample(DEV)
    question = papers["sample-recipes"]["qas"][0]
    question["answers"][0]["answer"]["evidence"].append("FLOAT SELECTED: Table 9: Sizes.")
    with opened("report", run_on_papers(tmp_path, papers)) as page:
        page.locator("#list a").first.click()
        expect(page.locator("h4:has-text('not shown whole') + .text")).to_have_text(
            "A table or figure: Table 9: Sizes."
        )
        assert "was shown every" not in page.inner_text("#question")
        page.locator("#list a").nth(1).click()
        expect(page.locator("#question")).to_contain_text("was shown every passage")


def test_a_pairs_lenient_score_has_the_metric_and_references_of_its_score(opened, tmp_path):
    def answer(doc):
        return doc["annotator_answers"][-1] + " too"

    tasks = "qaspercut,qasper_full"
    plain = seekqa.diff(save_run(tmp_path / "a", tasks, Scripted(answer))).comparisons[0]
    run = save_run(tmp_path / "b", tasks, Scripted(lambda doc: f"Sure!\n{answer(doc)}"))
    with opened("diff", run) as page:
        for place, shared in enumerate(plain.pairs):
            page.locator("#list a").nth(place).click()
            expect(heading(page)).to_have_text(shared.doc["question"])
            assert page.locator("#question h4:has-text('Lenient')").all_inner_texts() == [
                f"Lenient answer (answer_f1_lenient: {score:.3f})" for score in shared.scores
            ]


def test_gold_spans_are_marked_across_paragraphs_and_only_as_words(opened, tmp_path):
    papers = sample(DEV)
    paper = papers["sample-recipes"]
    paper["full_text"] = [
        {
            "section_name": "",
            "paragraphs": ["An ARNN or RNNs (an RNN) end here.", "Next comes more."],
        }
    ]
    paper["qas"][0]["answers"] = paper["qas"][0]["answers"][:1]
    paper["qas"][0]["answers"][0]["answer"] |= {
        "extractive_spans": ["RNN", "end here.\n\nNext comes"],
        "evidence": [],
    }
    with opened("report", run_on_papers(tmp_path, papers)) as page:
        page.locator("#list a").first.click()
        expect(page.locator("mark.gold")).to_have_text(["RNN", "end here.\nNext comes"])


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A run with most states, from a server that cuts prompts at 50 tokens."""
    bodies = [
        ("granite", "stop", {}),
        (None, "length", {"reasoning_content": "Let me ponder"}),
        ("<think>So", "length", {}),
        ("", "stop", {}),
        ("It was made of", "length", {}),
        ("Sure!\nThe text does not say.", "stop", {}),
    ]

    def answer(request):
        if (number := DOCS.index(doc_of(request) or DOCS[0])) == 1:
            return 400, {"error": {"message": "Filtered."}}
        text, reason, more = bodies[-1 if number > 12 else (number + 4) % len(bodies)]
        words = len(request["messages"][0]["content"].split())
        return chat_body(text, reason, min(words, 50), **more)

    with recording_api(answer) as server:
        args = {"model": SMOLLM2, "base_url": f"{server.url}/v1/chat/completions"}
        flags = {"model_args": args, "apply_chat_template": True}
        return save_run(
            tmp_path_factory.mktemp("faulty"),
            "quac_own_history",
            "local-chat-completions",
            LAX,
            **flags,
        )


def test_every_filters_count_is_the_finding_of_its_name(opened, faulty, tmp_path):
    model = Scripted(lambda doc: "<plan>So.</plan>granite" if doc["turn"] else "granite<|eot_id|>")
    trimmed = save_run(
        tmp_path / "a", TURNS, model, {"pretrained": DISTILGPT2, "window": 250} | LAX, num_fewshot=1
    )
    [row] = seekqa.export("qasper_full", "sample", limit=1)
    (tmp_path / "one.trec").write_text(f"{row['id']} Q0 {row['passage_ids'][0]} 1 1.0 tag\n")
    unranked = save_run(tmp_path / "b", "qasper_full", settings={"context": f"{tmp_path}/one.trec"})
    seen = set()
    for run in (faulty, trimmed, unranked):
        [config] = saved_results(run)["configs"].values()
        counts = {finding["kind"]: finding["count"] for finding in config["metadata"]["findings"]}
        seen |= counts.keys()
        with opened("report", run) as page:
            rows = page.locator(".findings tbody tr").all_inner_texts()
            assert rows == [f"{STATES[kind].name}\t{count}" for kind, count in counts.items()]
            for kind, (name, *_) in STATES.items():
                box = page.get_by_label(f"{name} ({counts.get(kind, 0)})")
                assert box.is_visible() == (kind in counts)
                if kind in counts:
                    box.check()
                    assert len(listed(page)) == counts[kind]
                    box.uncheck()
    assert seen == STATES.keys()


def test_a_question_shows_all_that_is_known_of_its_reply(opened, faulty):
    with opened("report", faulty) as page:
        for name, texts in {
            "failed": ["The request failed", "HTTP 400: Filtered."],
            "reasoning cut off": ["reached the limit", "7 reply tokens", "Let me ponder"],
            "cut by the server": ["The server cut the prompt to 50 tokens"],
        }.items():
            page.get_by_label(name).check()
            shown = ""
            for link in page.locator("#list a").all()[:4]:
                link.click()
                shown += page.text_content("#question")
            assert all(text in shown for text in texts)
            page.get_by_label(name).uncheck()


def test_long_names_are_said_once_and_the_sides_are_a_and_b(opened, pair):
    with opened("report", *pair, width=NARROW) as page:
        assert page.locator("#list a").first.locator(".name").all_inner_texts() == ["A", "B"]
        assert "highest first: B" in page.get_by_label("Sort").locator("option").all_inner_texts()
        assert re.search(r"A is .*8B(?s:.*)B is .*70B", page.inner_text("header"))


def test_on_a_phone_the_scores_come_first_and_no_word_is_broken(opened, pair):
    with opened("report", *pair, width=NARROW) as page:
        expect(page.locator(".overall:visible").last).to_be_in_viewport()
        for summary in page.locator(".more > summary:visible").all():
            summary.click()
        heights = page.locator("td:visible, th:visible").evaluate_all(
            "cells => cells.map(cell => cell.offsetHeight)"
        )
        assert len(heights) > 30 and max(heights) < 110
        assert page.evaluate("document.documentElement.scrollWidth") == NARROW
        page.get_by_label("Task").select_option(index=1)
        page.get_by_role("button", name="Next page").click()
        expect(page.locator("#list a").first).to_be_in_viewport()


def test_a_low_window_has_room_for_the_list(opened, pair):
    with opened("report", *pair, height=420) as page:
        page.locator("#list a").nth(3).evaluate("link => link.scrollIntoView()")
        for place in (3, 4, 5):
            expect(page.locator("#list a").nth(place)).to_be_in_viewport(ratio=0.95)


def test_the_readers_place_is_kept(opened, pair):
    docs = load_task(TURNS).eval_docs
    with opened("report", pair[0]) as page:
        words = docs[2]["question"].split()
        page.get_by_label("Search").fill(f"{words[-1]} {words[0]}")
        page.get_by_label("Task").select_option(label=f"{TURNS}: {NAMES[0]}")
        assert set(listed(page)) == {docs[2]["question"]} and status(page).startswith("4 of")
        assert page.locator("#list .place").first.inner_text().split("\n") == [
            f"{docs[2]['title']}: {docs[2]['section_title']}",
            "turn 2",
        ]
        page.locator("#list a").nth(1).click()
        page.locator(".dialogue a").nth(3).click()
        page.get_by_role("link", name="Next question").click()
        expect(page.locator("#question h2 + .hint")).to_contain_text(
            docs[4]["id"].replace("sample-", "1-")
        )
        page.get_by_label("Search").fill(f'"{words[-1]} {words[0]}"')
        assert not listed(page)


@pytest.mark.parametrize("case", ["quac", "context", "variant"])
def test_the_command_on_the_page_repeats_the_run_and_has_no_key(tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    rows = [{"id": doc["id"], "context": ["a b"]} for doc in load_task("qasper_full").eval_docs]
    task, settings, flags = {
        "quac": (
            "quac",
            {"stop_seed": 2},
            {"num_fewshot": 1, "fewshot_random_seed": 5, "fewshot_as_multiturn": False},
        ),
        "context": (
            "qasper_full",
            {
                "context": str(write_lines(tmp_path / "own.jsonl", rows)),
                "budget": 9,
                "tokenizer": DISTILGPT2,
            },
            {"limit": 3},
        ),
        "variant": (
            "mine",
            write_variant(tmp_path / "yaml", "qaspercut", "gen_prefix: It"),
            {"samples": {"mine": [1, 4]}},
        ),
    }[case]
    flags |= {"system_instruction": "Don't; $x", "gen_kwargs": {"until": ["\n", ","]}}
    with recording_api() as server:
        args = {
            "model": SMOLLM2,
            "base_url": f"{server.url}/v1/chat/completions?key=SECRET1",
            "auth_token": "SECRET2",
        }
        save_run(
            "first",
            task,
            "local-chat-completions",
            settings,
            model_args=args,
            apply_chat_template=True,
            **flags,
        )
        recipe = recipe_of([read_runs("first")[task]])
        sent, server.received = server.received, []
        assert main(shlex.split(recipe.command)[1:]) == 0
    assert server.received == sent and "SECRET" not in str(recipe)
    assert signature(saved_results(tmp_path / "runs"), task) == signature(
        saved_results(tmp_path / "first"), task
    )
    assert {"quac": "auth_token", "context": "own.jsonl", "variant": "mine.yaml"}[case] in str(
        recipe.needs
    )
    assert main(["report", "first", "--html", "page.html"]) == 0
    assert "seekqa run --model local-chat-completions" in (tmp_path / "page.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("is_sample", [True, False])
def test_the_command_names_data_that_the_environment_gave(tmp_path, monkeypatch, is_sample):
    data = "sample" if is_sample else str(data_folder(tmp_path / "data", {VAL: quac_copies(2)}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEEKQA_DATA", data)
    flags = ["--model", "dummy", "--tasks", "quac", "--log_samples", "--output_path", "first"]
    assert main(["run", *flags]) == 0
    monkeypatch.setenv("SEEKQA_DATA", str(tmp_path / "missing"))
    recipe = recipe_of([read_runs("first")["quac"]])
    assert main(shlex.split(recipe.command)[1:]) == 0
    assert signature(saved_results(tmp_path / "runs"), "quac") == signature(
        saved_results(tmp_path / "first"), "quac"
    )
    assert (VAL in str(recipe.needs)) != is_sample


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("quac_own_history", {"own_history": False}),  # the default, but not this task's
        ("quac_instructed", {"own_history": True, "history_turns": 0}),
        ("qaspercut", {"window": None, "tokenizer": DISTILGPT2}),
        ("qaspercut", {"trim": None, "window": 300, "tokenizer": DISTILGPT2}),
    ],
)
def test_the_command_keeps_every_setting_that_was_given(tmp_path, monkeypatch, task, settings):
    monkeypatch.chdir(tmp_path)
    run = read_runs(save_run("first", task, "dummy", settings))[task]
    command = recipe_of([run]).command
    assert main(shlex.split(command)[1:]) == 0 and "--include_path" not in command
    assert read_runs("runs")[task].setup == run.setup


def test_a_saved_url_with_a_password_opens(tmp_path):
    url = "https://user:pass-word@example.invalid/v1/completions"
    run = save_run(tmp_path, "quac", model_args={"base_url": url})
    [path] = run.rglob("results_*")
    for text in (path.read_text(), path.read_text().replace("pass-word", "[hidden]")):
        path.write_text(text)
        assert main(["report", str(run), "--html", str(tmp_path / "page.html")]) == 0
        assert "pass-word" not in (tmp_path / "page.html").read_text()


def test_one_command_repeats_a_whole_run_under_no_old_name(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings, system = {"model_name": "old", "stop_seed": 3}, "Be brief.\r\nIt's \\ so."
    flags = {"model_args": {"base_url": "http://127.0.0.1:1/v1/completions?api-version=2026"}}
    run = save_run(
        "first", "quac,qaspercut", Scripted(), settings, system_instruction=system, **flags
    )
    with opened("report", run) as page:
        [command] = page.locator(".command").all_text_contents()
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert "api-version" in page.inner_text("#figures")
    shell = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], capture_output=True)
    words = shell.stdout.decode().split("\0")
    assert system in words and "qaspercut,quac" in words and "stop_seed=3" in command
    assert "model_name" not in command


def test_filters_follow_the_search_which_reads_errors(opened, faulty):
    with opened("report", faulty) as page:
        parts = re.search(
            r"(\d+) of 19 questions have no answer: (.*)", page.inner_text("#figures")
        )
        assert int(parts[1]) == sum(map(int, re.findall(r"\d+", parts[2]))) > 2
        assert "1 from a failed request" in parts[2]
        page.get_by_label("Search").fill("Filtered")
        shown = page.locator("fieldset label:visible").all_inner_texts()
        assert len(listed(page)) == 1 and " failed (1)" in shown and len(shown) < 5
        page.locator("#list a").click()
        assert "the request failed" in page.inner_text(".dialogue")
        assert "was given" not in page.inner_text("#question")


def test_an_abstention_is_no_worse_leniently_under_a_common_metric():
    results = evaluate("qaspercut,qasper_full", Scripted(lambda doc: "Unanswerable"))
    section = Section.of_comparison(seekqa.diff(results).comparisons[0])
    entry = section.entries[0]._replace(doc={"annotator_answers": ["Unanswerable"]})
    assert section.lenient_scores(entry) == [None, None]  # which means: as the strict score
