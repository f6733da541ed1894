import inspect
from collections import Counter

import lm_eval.evaluator
import pytest

from support.running import (
    DISTILGPT2,
    Scripted,
    evaluate,
    load_task,
    mixed,
    prompts,
    scores,
    write_variant,
)

TASK = "quac_own_history"


class Echo(Scripted):
    """Its reply depends on the whole prompt, so that any other history shows in every score."""

    def __init__(self, fail_after=None):
        super().__init__()
        self.waves, self.fail_after = [], fail_after

    def generate_until(self, requests):
        if len(self.waves) == self.fail_after:
            raise KeyboardInterrupt
        self.waves.append([request.doc["id"] for request in requests])
        self.requests += requests
        return [echo(request.doc, request.args[0]) for request in requests]


def echo(doc, prompt):
    return f"\n {doc['answers'][0]}" + " more" * (len(prompt) % 4) + "\nA second line"


def per_doc(results):
    return {
        row["doc"]["id"]: (row["arguments"][0][0], row["f1"]) for row in results["samples"][TASK]
    }


@pytest.fixture(scope="module")
def whole():
    return evaluate(TASK, Echo())


def test_each_turn_is_asked_once_in_waves_and_logged_as_sent():
    model = Echo()
    results = evaluate(TASK, model)
    assert [len(wave) for wave in model.waves] == [3, 5, 4, 4, 2, 1]  # the first is the trial
    assert set(Counter(key for wave in model.waves for key in wave).values()) == {1}
    assert prompts(results, TASK) == {
        request.doc["id"]: request.args[0] for request in model.requests
    }
    first, second = results["samples"][TASK][:2]
    answer = first["resps"][0][0].split("\n")[1].strip()
    assert second["doc"]["history"] == [{"question": first["doc"]["question"], "answer": answer}]
    assert f"Answer: {answer}\n\nQuestion: " in second["arguments"][0][0]


@pytest.mark.parametrize("flags", [{}, {"num_fewshot": 2, "apply_chat_template": True}])
def test_gold_replies_give_quac_all_turns_prompts(flags):
    docs = load_task("quac_all_turns").eval_docs
    given = {
        (d["dialogue_id"], d["turn"] - 1): d["history"][-1]["answer"] for d in docs if d["turn"]
    }
    model = Scripted(lambda doc: given.get((doc["dialogue_id"], doc["turn"]), "the last"))
    settings = {"pretrained": DISTILGPT2, "window": 330}
    results = evaluate(f"{TASK},quac_all_turns", model, settings, **flags)
    assert prompts(results, TASK) == prompts(results, "quac_all_turns")
    assert scores(results, TASK) == scores(results, "quac_all_turns")


@pytest.mark.parametrize(
    ("flags", "size", "asked"), [({"limit": 7}, 7, 7), ({"samples": {TASK: [7, 3]}}, 2, 7)]
)
def test_a_part_scores_as_it_does_in_the_whole(whole, flags, size, asked):
    model = Echo()
    part = per_doc(evaluate(TASK, model, **flags))
    assert (len(part), len(model.requests)) == (size, asked)
    assert part.items() <= per_doc(whole).items()


def test_use_cache_resumes_between_waves(tmp_path, whole):
    cache, resumed = str(tmp_path / "cache"), Echo()
    with pytest.raises(KeyboardInterrupt):
        evaluate(TASK, Echo(fail_after=2), use_cache=cache)
    assert per_doc(evaluate(TASK, resumed, use_cache=cache)) == per_doc(whole)
    assert len(resumed.requests) == 19 - 3 - 5 + 5  # The kept first turns are checked again.


def test_it_is_a_switch_that_a_variant_can_set(tmp_path):
    settings = write_variant(tmp_path, "quac_instructed", "metadata: {own_history: true}")
    results = evaluate(f"mine,{TASK}", Scripted(mixed), settings)
    [instruction] = {
        prompt.removesuffix(prompts(results, TASK)[key])
        for key, prompt in prompts(results, "mine").items()
    }
    assert instruction == (
        "Answer the last question from the context, on one line and without explanation. Copy the "
        "words of the context that answer it. If the context does not answer it, write "
        "CANNOTANSWER.\n\n"
    )


def test_it_needs_no_local_variable_of_lm_eval_by_name(monkeypatch, whole):
    code = inspect.unwrap(lm_eval.evaluator.evaluate).__code__
    parameters = code.co_varnames[: code.co_argcount]
    renamed = parameters + tuple(f"{name}_" for name in code.co_varnames[code.co_argcount :])
    function = inspect.unwrap(lm_eval.evaluator.evaluate)
    monkeypatch.setattr(function, "__code__", code.replace(co_varnames=renamed))
    assert "limits_" in renamed and per_doc(evaluate(TASK, Echo())) == per_doc(whole)
