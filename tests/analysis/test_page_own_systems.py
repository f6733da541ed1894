"""The page for a user's own system: a function, or replies that `seekqa score` was given."""

import pytest
from playwright.sync_api import expect

import seekqa
from support.pages import open_question
from support.records import DEV, data_folder, sample
from support.running import DISTILGPT2, load_task

TASK = "qasper_full"
DOCS = load_task(TASK).eval_docs.to_list()
[EVIDENCE] = DOCS[0]["evidence"][0]
OTHER_PASSAGE = seekqa.export(TASK, "sample")[0]["passages"][0]
FROM_THE_WEB = "<b>No paper</b> has this text."


def run_function(folder, function, data="sample", **settings):
    seekqa.evaluate(function, tasks=TASK, data=data, output_path=folder, **settings)
    return folder


def question_text(page, doc):
    open_question(page, doc["question"])
    return page.inner_text("#question")


@pytest.fixture(scope="module")
def retrieving(tmp_path_factory):
    """It misses the first question's evidence, and retrieves the whole paper for the others."""

    def answer(row):
        if row["id"] != DOCS[0]["id"]:
            return {"reply": "x", "context": "\n".join(row["passages"])}
        context = [OTHER_PASSAGE, FROM_THE_WEB]
        return {"reply": "x", "context": context, "confidence": 0.25, "hops": ["a"]}

    return run_function(tmp_path_factory.mktemp("retrieving"), answer)


def test_a_functions_retrieval_is_marked_and_judged(opened, retrieving):
    with opened("report", retrieving) as page:
        text = question_text(page, DOCS[0])
        assert "A function was given this question's row" in text
        expect(page.locator(".context")).to_have_text(DOCS[0]["context"])
        assert "".join(page.locator("mark.chosen").all_text_contents()) == OTHER_PASSAGE
        expect(page.locator("h4:has-text('not in the context') + ul")).to_have_text(FROM_THE_WEB)
        expect(page.locator("h4:has-text('not retrieve whole') + .text")).to_have_text(EVIDENCE)

        text = question_text(page, DOCS[1])
        assert "It retrieved every passage" in text
        assert "not in the context" not in text


def test_a_function_has_its_own_fields_and_no_command(opened, retrieving):
    with opened("report", retrieving) as page:
        assert page.locator(".command").count() == 0
        open_question(page, DOCS[0]["question"])
        fields = page.locator("h4:text('Its own fields') + ul > li")
        expect(fields).to_have_text(["confidence: 0.25", 'hops: ["a"]'])


def test_nothing_is_claimed_of_a_function_that_does_not_say_what_it_read(opened, tmp_path):
    """The window trims its row's prompt, but the row still has the whole paper."""
    run = run_function(tmp_path / "run", lambda row: "x", tokenizer=DISTILGPT2, window=200)
    assert seekqa.questions(run).trimmed[0] == 1
    with opened("report", run) as page:
        text = question_text(page, DOCS[0])
        assert "what its model saw is not known" in text
        assert "The row's prompt, which it need not have used" in text
        for claim in ("every passage", "Evidence that", "never saw", "as it was sent"):
            assert claim not in text
        assert page.locator("mark.chosen").count() == 0


def test_a_long_paper_that_is_retrieved_as_one_line_is_marked(opened, tmp_path):
    papers = sample(DEV)
    paragraphs = [" ".join(f"w{place}x{word}" for word in range(200)) for place in range(100)]
    papers[DOCS[0]["paper_id"]]["full_text"] = [{"section_name": "", "paragraphs": paragraphs}]
    data = data_folder(tmp_path / "data", {DEV: papers})

    def answer(row):
        return {"reply": "x", "context": " ".join(row["passages"])}

    with opened("report", run_function(tmp_path / "run", answer, data=data, limit=1)) as page:
        assert "not in the context" not in question_text(page, DOCS[0])
        assert "\n".join(paragraphs) in "".join(page.locator("mark.chosen").all_text_contents())


def test_scored_evidence_is_marked_but_is_not_taken_for_what_was_read(opened, tmp_path):
    rows = [
        {"question_id": doc["id"], "predicted_answer": "x", "predicted_evidence": [EVIDENCE]}
        for doc in DOCS
    ]
    seekqa.score(rows, TASK, "sample", output_path=tmp_path / "run")
    with opened("report", tmp_path / "run") as page:
        text = question_text(page, DOCS[0])
        assert "".join(page.locator("mark.chosen").all_text_contents()) == EVIDENCE
        assert "what its model saw is not known" in text
        assert "every passage" not in text


def test_scored_replies_have_their_own_answers_as_the_history(opened, tmp_path):
    task = "quac_own_history"
    docs = load_task(task).eval_docs.to_list()
    rows = [{"id": doc["id"], "reply": f"my answer {doc['turn']}"} for doc in docs]
    seekqa.score(rows, task, "sample", output_path=tmp_path / "run")
    with opened("report", tmp_path / "run") as page:
        open_question(page, docs[2]["question"])
        assert page.inner_text("h4:text('History') + .text").splitlines() == [
            f"Q: {docs[0]['question']}",
            "A: my answer 0",
            f"Q: {docs[1]['question']}",
            "A: my answer 1",
        ]
