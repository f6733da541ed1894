"""Reading the page in a real browser: who is who, the filters, the search, the keys and links."""

import re

import pytest
from playwright.sync_api import expect

import seekqa
from support.pages import NARROW, WIDE, heading, listed, open_question, status
from support.readers import DOCS, doc_of
from support.records import VAL, data_folder, long_data, sample
from support.running import LAX, SMOLLM2, Scripted, gold, mixed, save_run
from support.servers import chat_body, recording_api

TURNS = "quac_all_turns"
LONG_NAMES = [
    "meta-llama/Meta-Llama-3.1-70B-Instruct-AWQ-INT4-finetuned-dialogues",
    "Qwen/Qwen2.5_Coder_32B_Instruct_GPTQ_Int4_checkpoint_12000_merged",
]
FAILED = DOCS[1:3]
CUT_OFF = DOCS[5:8]
WRONG = DOCS[10:12]


def questions_of(docs):
    return [doc["question"] for doc in docs]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two models with long names, each on two tasks. B's server took a password."""
    folder = tmp_path_factory.mktemp("pair")
    tasks = f"quac,{TURNS}"
    login = {"base_url": "https://me:pass-word@example.invalid/v1/completions"}
    a = save_run(folder / "a", tasks, Scripted(mixed), {"model_name": LONG_NAMES[0]})
    b = save_run(
        folder / "b", tasks, Scripted(gold), {"model_name": LONG_NAMES[1]}, model_args=login
    )
    return a, b


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A run with failed requests, reasoning that was cut off, and wrong answers."""

    def answer(request):
        doc = doc_of(request)
        if doc in FAILED:
            return 400, {"error": {"message": "Filtered."}}
        if doc in CUT_OFF:
            return chat_body(None, "length", reasoning_content="Let me ponder the zeppelin")
        if doc == WRONG[0]:
            return chat_body("It\u2019s called \u201cthe blue wombat\u201d")
        if doc == WRONG[1]:
            return chat_body("Wombat, it's blue, 1007 times")
        return chat_body(gold(doc) if doc else "Hello.")

    with recording_api(answer) as server:
        return save_run(
            tmp_path_factory.mktemp("faulty"),
            TURNS,
            "local-chat-completions",
            LAX,
            model_args={"model": SMOLLM2, "base_url": f"{server.url}/v1/chat/completions"},
            apply_chat_template=True,
        )


def score_replies(folder, reply, task=TURNS, data="sample", **settings):
    """Save a run of one reply to every question, without the time that lm-eval takes."""
    rows = [{"id": row["id"], "reply": reply} for row in seekqa.export(task, data)]
    seekqa.score(rows, task, data, output_path=folder, **settings)
    return folder


def test_runs_that_differ_only_in_step_are_told_apart(opened, tmp_path):
    runs = [
        save_run(tmp_path / str(step), "quac", settings={"model_name": "m", "step": step})
        for step in (100, 200)
    ]
    with opened("report", *runs) as page:
        header = page.inner_text("header")
        assert "A is m (step=100) on quac" in header
        assert "B is m (step=200) on quac" in header
        assert "They differ in: step." in header


def test_runs_that_differ_only_in_their_adapter_are_told_apart(opened, tmp_path):
    runs = [
        save_run(tmp_path / name, "quac", model_args={"engine": "base", "peft": f"lora/{name}"})
        for name in ("first", "second")
    ]
    with opened("report", *runs) as page:
        header = page.inner_text("header")
        assert re.search("A is .*lora/first", header)
        assert re.search("B is .*lora/second", header)
        assert re.search(r"They differ in: (model|peft)\.", header)


def test_two_models_on_two_tasks_differ_in_both(opened, pair):
    with opened("report", *pair, "--tasks", f"quac,{TURNS}") as page:
        header = page.inner_text("header")
        assert f"A is {LONG_NAMES[0]} on quac" in header
        assert f"B is {LONG_NAMES[1]} on {TURNS}" in header
        assert "They differ in: model, protocol." in header


def test_always_abstaining_scores_the_share_of_unanswerable_questions(opened, pair):
    def cells(label):
        return page.locator(".groups tr:visible", has_text=label).locator("td").all_inner_texts()

    with opened("report", pair[0], "--tasks", f"quac,{TURNS}") as page:
        unanswerable = int(cells("answer type: unanswerable")[0])
        count, *scores = cells("always CANNOTANSWER")
        assert unanswerable > 0
        assert scores == [f"{unanswerable / int(count):.4f}"] * 2


def test_always_abstaining_uses_the_word_of_the_metric_that_is_shown(opened, tmp_path):
    """One of the ten shared questions has an annotator who found no answer."""
    with opened("report", save_run(tmp_path, "qaspercut,qasper_full")) as page:
        row = page.locator(".groups tr:visible", has_text="always Unanswerable")
        assert row.locator("td").all_inner_texts() == ["10", "0.1000", "0.1000"]


def test_a_small_groups_difference_has_an_interval_that_is_possible(opened, pair):
    with opened("report", *pair, "--tasks", TURNS) as page:
        intervals = page.locator(".groups td:nth-child(5) small").all_inner_texts()
        ends = [float(end) for end in re.findall(r"-?\d+\.\d+", " ".join(intervals))]
        assert min(ends) == -1  # The smallest groups reach the bound.
        assert max(ends) <= 1


def test_ticked_findings_are_alternatives_and_counts_follow_the_other_filters(opened, faulty):
    def filters():
        return [text.strip() for text in page.locator("fieldset label:visible").all_inner_texts()]

    with opened("report", faulty) as page:
        assert "wrong (below 0.5) (9)" in filters()
        page.get_by_label("failed (2)").check()
        page.get_by_label("reasoning cut off (3)").check()
        assert listed(page) == questions_of(FAILED + CUT_OFF)
        assert filters() == ["wrong (below 0.5) (5)", "failed (2)", "reasoning cut off (3)"]

        page.get_by_label("wrong").check()
        assert listed(page) == questions_of(FAILED + CUT_OFF)
        page.get_by_label("Group").select_option("turn: 1")
        assert filters() == ["wrong (below 0.5) (2)", "failed (1)", "reasoning cut off (1)"]


@pytest.fixture(scope="module")
def long_passages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    return score_replies(folder / "run", "x", data=long_data(folder / "data", 40))


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_down_scrolls_an_open_question_and_back_returns(opened, long_passages, width):
    with opened("report", long_passages, width=width) as page:
        first, second = listed(page)[:2]
        open_question(page, first)
        for _ in range(8):
            page.keyboard.press("ArrowDown")
        expect(heading(page)).not_to_be_in_viewport()
        expect(heading(page)).to_have_text(first)

        page.keyboard.press("ArrowRight")
        expect(heading(page)).to_have_text(second)
        page.go_back()
        expect(heading(page)).to_have_text(first)
        page.go_back()
        expect(heading(page)).to_be_hidden()


def test_a_dialogues_title_and_background_are_among_what_was_given(opened, faulty):
    doc = DOCS[0]
    with opened("report", faulty) as page:
        open_question(page, doc["question"])
        given = page.locator("article", has_text="What the model was given").inner_text()
        assert f"Title: {doc['title']}\nBackground: {doc['background']}" in given


def test_search_reads_texts_and_reasoning_but_only_whole_ids(opened, faulty):
    def found(search):
        page.get_by_label("Search").fill(search)
        return listed(page)

    with opened("report", faulty) as page:
        assert all(doc["id"].startswith("sample-") for doc in DOCS)
        assert found("sample-") == []
        assert found(DOCS[3]["id"]) == [DOCS[3]["question"]]
        assert found("007") == [WRONG[1]["question"]]
        assert found("zeppelin ponder") == questions_of(CUT_OFF)
        assert found("blue wombat") == questions_of(WRONG)
        assert found("\u201cblue wombat\u201d") == [WRONG[0]["question"]]
        assert found("it's wombat") == found("it\u2019s wombat") == questions_of(WRONG)


def test_gold_answers_are_a_list_and_a_cut_off_turn_has_its_badge(opened, faulty):
    doc = next(doc for doc in DOCS if len(set(doc["answers"])) > 1)
    with opened("report", faulty) as page:
        open_question(page, doc["question"])
        items = page.locator("h4:text('Gold answers') + ul > li")
        assert items.all_inner_texts() == list(dict.fromkeys(doc["answers"]))

        open_question(page, CUT_OFF[0]["question"])
        turn = page.locator(".dialogue > li[aria-current]")
        expect(turn.locator(".badge")).to_have_text("reasoning cut off")
        assert "no answer" not in turn.inner_text()


def test_a_phone_shows_the_difference_and_whole_names(opened, pair):
    cut_off = """elements => elements.filter(element =>
        element.getBoundingClientRect().right > innerWidth
        || element.scrollWidth > element.clientWidth + 1
    ).map(element => element.innerText)"""
    with opened("report", *pair, "--tasks", f"{TURNS},quac", width=NARROW) as page:
        for summary in page.locator(".more > summary:visible").all():
            summary.click()
        expect(page.get_by_role("columnheader", name="A \u2212 B")).to_be_visible()
        parts = page.locator("#figures, th:visible, td:visible, header p:visible")
        assert parts.evaluate_all(cut_off) == []

        page.get_by_label("Task").select_option(index=1)  # A's run by itself
        expect(page.locator("header p:visible")).to_contain_text(LONG_NAMES[0])
        assert parts.evaluate_all(cut_off) == []


def test_a_link_to_what_is_not_in_the_file_gives_a_notice(opened, faulty):
    with opened("report", faulty) as page:
        address = page.url
        notice = page.get_by_role("alert")
        expect(notice).to_be_hidden()
        page.goto(f"{address}#task={TURNS}&open=<b>gone")
        expect(notice).to_contain_text("the question <b>gone")
        page.goto(f"{address}#task=quac_helm&open={DOCS[0]['id']}")
        expect(notice).to_contain_text("the task quac_helm")
        expect(heading(page)).to_be_hidden()
        open_question(page, DOCS[0]["question"])
        expect(notice).to_be_hidden()


def test_the_commands_are_labelled_and_say_that_a_password_is_left_out(opened, pair):
    with opened("report", *pair) as page:
        titles = page.locator("h4:has(+ .command)").all_inner_texts()
        assert titles[0].startswith(f"A The command that repeats {pair[0]}")
        assert titles[1].startswith(f"B The command that repeats {pair[1]}")
        of_a, of_b = page.inner_text("#figures").split("The command that repeats")[1:]
        assert "password" not in of_a
        assert "The user name and password in base_url" in of_b
        assert "pass-word" not in page.content()


def test_a_password_that_saving_has_removed_is_still_asked_for(opened, tmp_path):
    login = {"base_url": "https://me:pass-word@example.invalid/v1/completions"}
    seekqa.evaluate(Scripted(), data="sample", output_path=tmp_path / "run", model_args=login)
    with opened("report", tmp_path / "run") as page:
        assert "The user name and password in base_url" in page.inner_text("#figures")
        assert "pass-word" not in page.content()


# The first F1 comes out as 0.08750000000000001, and the second as exactly 0.0625.
@pytest.mark.parametrize(
    ("reply", "reference", "shown"),
    [("yes " * 7 + "x " * 145, "yes " * 8, "0.088"), ("yes " + "x " * 30, "yes", "0.062")],
    ids=["0.0875", "0.0625"],
)
def test_a_score_is_rounded_once_and_as_python_rounds(opened, tmp_path, reply, reference, shown):
    article = sample(VAL)["data"][0]
    [dialogue] = article["paragraphs"]
    for turn in dialogue["qas"]:
        turn["answers"] = [{"text": reference, "answer_start": 0}]
    data = data_folder(tmp_path / "data", {VAL: {"data": [article]}})
    run = score_replies(tmp_path / "run", reply, "quac", data)
    [score] = seekqa.questions(run).f1
    assert f"{score:.3f}" == shown

    with opened("report", run) as page:
        expect(page.locator(".overall strong")).to_have_text(f"{score:.4f}")
        expect(page.locator("#list .score")).to_have_text(shown)
        page.locator("#list a").click()
        expect(page.locator("#question strong")).to_have_text(shown)


def test_a_folder_opens_if_each_task_was_saved_by_itself_or_with_where(opened, tmp_path):
    folder = tmp_path / "runs"
    score_replies(folder, "x", "quac", model_name="first")
    score_replies(folder, "x", TURNS, model_name="first")
    with opened("report", folder) as page:
        tasks = page.get_by_label("Task").locator("option").all_inner_texts()
        assert {"quac: first", f"{TURNS}: first"} <= set(tasks)

    score_replies(folder, "y", TURNS, model_name="second")
    score_replies(folder, "z", TURNS, model_name="third")
    with opened("report", folder, "--where", "model=third,second") as page:
        assert re.search("A is third(?s:.*)B is second", page.inner_text("header"))
        assert status(page).startswith("19 of 19 questions")
