"""How much evidence each fault needs, from both sides of its threshold."""

import pytest

from seekqa import SeekqaError
from support.readers import DOCS, TASK, ask, doc_of, reader, text_of
from support.running import Scripted, evaluate, fields, gold, load_task, write_variant
from support.servers import recording_api

CUT_OFF, GARBLED = "<think>Let me see", "so\u0120it\u0120is"


def faulty_at(text, places):
    """A model whose replies at these places of its run are `text`, and right at all others."""
    model = Scripted()
    replies = iter(range(100))
    model.reply = lambda doc: text if next(replies) in places else gold(doc)
    return model


@pytest.mark.parametrize(
    ("text", "places", "words"),
    [
        (CUT_OFF, [0, 2], "inside their reasoning"),  # two of the trial's three
        (CUT_OFF, range(5, 12), "inside their reasoning"),  # none of those, but 7 of the first 12
        (GARBLED, [0, 2], "garbled"),
        (GARBLED, [4, 8, 11], "garbled"),  # a quarter of the first 12
    ],
)
def test_enough_faulty_replies_stop_the_run(text, places, words):
    with pytest.raises(SeekqaError, match=words):
        evaluate(TASK, faulty_at(text, places))


@pytest.mark.parametrize(
    ("text", "places"),
    [(CUT_OFF, [1]), (CUT_OFF, range(6, 12)), (GARBLED, [1]), (GARBLED, [4, 8])],
)
def test_fewer_are_the_models_result(text, places):
    assert fields(evaluate(TASK, faulty_at(text, places)), TASK)["faults"] == "none"


def test_a_mark_that_the_prompt_has_too_is_a_quotation():
    model = Scripted(lambda doc: GARBLED)
    results = evaluate(TASK, model, system_instruction="A space is spelled \u0120.")
    assert fields(results, TASK)["faults"] == "none"


def test_one_refused_long_prompt_is_no_fault_of_the_setup():
    with recording_api(reader()) as server:
        ask(server)
        longest = max(filter(doc_of, server.received), key=lambda one: len(text_of(one).split()))
        server.answer = lambda request: (400, {}) if request == longest else reader()(request)
        alias = ask(server)["results"][TASK]["alias"]
    assert f"[1 of {len(DOCS)} requests failed]" in alias


def test_a_cut_is_no_fault_if_the_user_leaves_long_prompts_to_the_backend():
    with recording_api(reader(count=lambda tokens: min(tokens, 100))) as server:
        results = ask(server, settings={"trim": "none"})
    cut = [row["doc"]["seekqa_reply"]["is_prompt_cut"] for row in results["samples"][TASK]]
    counts = [row["doc"]["seekqa_reply"]["prompt_tokens"] for row in results["samples"][TASK]]
    assert cut == [count >= 99 for count in counts] and 0 < sum(cut) < len(cut)
    assert fields(results, TASK)["faults"] == "none"


@pytest.mark.parametrize("too_long_by", [0, 0.04, 0.1])
def test_a_cut_of_under_an_eighth_is_found(tmp_path, too_long_by):
    history = "{% for turn in history %}{{turn.question}} {% endfor %}"
    text = f"{'one more word ' * 600}{history}{{{{question}}}}"
    task = load_task(TASK)
    longest = max(len(task.doc_to_text(doc, text).split()) for doc in DOCS)
    window = int(1.3 * longest * (1 - too_long_by))
    settings = write_variant(tmp_path, TASK, f"doc_to_text: '{text}'")
    with recording_api(reader(count=lambda tokens: min(tokens, window))) as server:
        results = ask(server, "mine", settings=settings | {"ignore_faults": True})
    assert fields(results, "mine")["backend_cuts"] == ("yes" if too_long_by else "no")
