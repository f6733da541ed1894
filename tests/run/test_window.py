import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from seekqa import SeekqaError
from seekqa.backends.registry import find_backend
from seekqa.backends.shared import SharedByTasks
from seekqa.backends.tokens import TokenCounter
from seekqa.run.budget import ContextCounter
from seekqa.run.fitting import PromptFitter
from support.records import long_data
from support.running import (
    DISTILGPT2,
    FLAN_T5,
    SMOLLM2,
    Scripted,
    evaluate,
    prompts,
    scores,
    signature,
)

texts = st.lists(
    st.sampled_from(
        ["word ", "antidisestablishment", "\n", "  ", "é", "東京", "🙂", "\ufdfa", "7", ".\nA"]
    ),
    max_size=80,
).map("".join)


def find_window(args):
    call = SimpleNamespace(lm=Scripted(), model_args=args)
    return find_backend(call, {}, SharedByTasks()).window(is_capped=False)


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return {"data": long_data(tmp_path_factory.mktemp("long") / "data")}


@pytest.fixture(scope="module", params=[SMOLLM2, FLAN_T5, "google/byt5-small"])
def window(request):
    if "byt5" in request.param:  # needs no files, and gives no offsets
        from transformers import ByT5Tokenizer

        return TokenCounter(ByT5Tokenizer())
    return TokenCounter(AutoTokenizer.from_pretrained(request.param))


@given(texts, st.integers(30, 200), st.integers(0, 3), st.sampled_from(["end", "start", "middle"]))
def test_a_fitted_prompt_fits_and_loses_shots_before_context(window, context, budget, shots, trim):
    def render(kept_shots, kept_context):
        return "An example.\n\n" * kept_shots + f"Text: {kept_context}\nQ: why?"

    def size(*parts):
        return len(window.tokenizer.encode(render(*parts)))

    fit = PromptFitter(window, budget, trim).fit(render, tuple("abc"[:shots]), context)
    assert fit.prompt == render(fit.shots, fit.context)
    assert size(fit.shots, fit.context) <= budget
    heads = {"end": [len(fit.context)], "start": [0]}.get(trim, range(len(fit.context) + 1))
    assert any(
        context.startswith(fit.context[:n]) and context.endswith(fit.context[n:]) for n in heads
    )
    assert (fit.context == context) == (size(0, context) <= budget)
    assert fit.shots == shots or size(fit.shots + 1, context) > budget


@pytest.mark.parametrize(
    ("args", "size", "overhead"),
    [
        ({"pretrained": DISTILGPT2}, 1024, 50),
        ({"pretrained": DISTILGPT2, "max_length": 300, "revision": "main"}, 300, 50),
        ({"pretrained": SMOLLM2, "max_model_len": 4096}, 4096, 50),
        ({"pretrained": FLAN_T5}, 512, 0),
        ({"model": SMOLLM2}, 8192, 50),
        ({"model": "/served/name", "tokenizer": SMOLLM2, "max_length": "9000"}, 9000, 50),
    ],
)
def test_the_model_args_speak_for_a_model_that_says_nothing(args, size, overhead):
    found = find_window(args)
    assert (found.size, found.size - found.room(50)) == (size, overhead)


@pytest.mark.parametrize(
    ("settings", "flags", "window", "budgets"),
    [
        ({"pretrained": SMOLLM2, "max_length": 9000}, {}, 8192, (8142, 8900)),
        ({"pretrained": SMOLLM2, "max_length": 9000, "window": 9500}, {}, 9000, (8950, 8900)),
        ({"pretrained": DISTILGPT2}, {}, 1024, (974, 924)),
        ({"pretrained": DISTILGPT2, "window": 500}, {}, 500, (450, 400)),
        ({"pretrained": DISTILGPT2}, {"gen_kwargs": "max_gen_toks=300"}, 1024, (724, 724)),
        ({"pretrained": DISTILGPT2}, {"gen_kwargs": "max_new_tokens=300"}, 1024, (724, 724)),
    ],
)
def test_prompts_fill_the_budget_and_no_more(long, settings, flags, window, budgets):
    results = evaluate("qaspercut,quac", settings=long | settings, limit=2, **flags)
    tokenizer = AutoTokenizer.from_pretrained(settings["pretrained"])
    for task, budget in zip(["qaspercut", "quac"], budgets, strict=True):
        for prompt in prompts(results, task).values():
            assert budget - 5 <= len(tokenizer.encode(prompt)) <= budget
    assert f"|window:{window}|" in signature(results, "qaspercut")


@pytest.mark.parametrize(("trim", "visible"), [("end", 1), ("start", 0)])
def test_trimming_takes_only_context_and_is_reported(long, trim, visible):
    results = evaluate("qaspercut,quac", settings=long | {"pretrained": DISTILGPT2, "trim": trim})
    whole = evaluate("qaspercut,quac", settings=long)
    for task, rows in results["samples"].items():
        assert scores(results, task)["trimmed"] == 1
        for row in rows:
            doc, prompt = row["doc"], row["arguments"][0][0]
            before, after = prompts(whole, task)[doc["id"]].split(doc["context"])
            assert prompt.startswith(before) and prompt.endswith(after)
            kept = prompt[len(before) : -len(after)]
            assert (doc["context"].startswith if trim == "end" else doc["context"].endswith)(kept)
            assert row["trimmed"] == 1
    assert scores(results, "qaspercut")["answer_visible"] == visible
    assert {row["answer_visible"] for row in results["samples"]["qaspercut"]} == {visible}
    assert "answer_visible" not in scores(results, "quac")


def test_trim_none_leaves_prompts_whole_and_says_what_that_means(long, logged):
    results = evaluate("qaspercut", settings=long | {"pretrained": DISTILGPT2, "trim": None})
    assert prompts(results, "qaspercut") == prompts(
        evaluate("qaspercut", settings=long), "qaspercut"
    )
    assert logged.having("10 of 10 contexts were trimmed")
    figures = scores(results, "qaspercut")
    assert (figures["trimmed"], figures["answer_visible"]) == (1, "N/A")


def test_shots_go_from_the_last_before_any_context():
    results = evaluate("quac_helm", settings={"pretrained": DISTILGPT2, "window": 400})
    for row in results["samples"]["quac_helm"]:
        kept = int(row["shots_shown"])
        assert 0 < kept < 5 and not row["trimmed"]
        fewer = prompts(evaluate("quac_helm", num_fewshot=kept), "quac_helm")
        assert row["arguments"][0][0] == fewer[row["doc"]["id"]]


def test_a_hopeless_window_fails_before_generation_and_names_one_that_works():
    model, settings = Scripted(), {"pretrained": DISTILGPT2, "window": 130}
    with pytest.raises(
        SeekqaError, match=r"question 'sample-lighthouse_q#\d' needs a window of"
    ) as error:
        evaluate("quac,qaspercut", model, settings)
    assert not model.requests
    needed = int(str(error.value).partition(" would hold")[0].split()[-1])
    assert scores(evaluate("quac", settings=settings | {"window": needed}), "quac")["trimmed"] > 0
    with pytest.raises(SeekqaError, match="1 of 4 prompts"):
        evaluate("quac", settings=settings | {"window": needed - 1})


@pytest.mark.parametrize("args", [{}, {"model": "/closed/chat-model"}])
def test_without_a_tokenizer_prompts_stay_whole_with_one_warning(long, logged, args):
    results = evaluate("qaspercut,quac", settings=long | args)
    assert len(logged.having("No tokenizer")) == 1
    assert all(r["doc"]["context"] in r["arguments"][0][0] for r in results["samples"]["quac"])
    assert "|window:none|" in signature(results, "quac")
    assert "|backend_cuts:unknown|" in signature(results, "quac")
    figures = scores(results, "qaspercut")
    assert figures["trimmed"] == figures["answer_visible"] == "N/A"
    assert bool(logged.having("could be loaded for '/closed/chat-model' (")) == bool(args)


def test_messages_are_counted_with_room_for_an_unknown_template():
    from lm_eval.models.api_models import JsonChatStr

    window = find_window({"model": DISTILGPT2})
    message = JsonChatStr(json.dumps([{"role": "user", "content": "one two three"}]))
    assert window.counter.encode(message).count == 3 + 16


def test_trim_middle_keeps_halves_of_equal_tokens(window):
    context = "antidisestablishment " * 100 + "7 " * 400
    kept = PromptFitter(window, 120, "middle").fit(lambda _, text: f"{text}?", (), context).context
    head, tail = kept[: kept.index("7")], kept[kept.index("7") :]
    sizes = [len(window.tokenizer.encode(part, add_special_tokens=False)) for part in (head, tail)]
    assert abs(sizes[0] - sizes[1]) <= 3 and sum(sizes) >= 115


@pytest.fixture(scope="module")
def counter(window):
    return ContextCounter(window.tokenizer)


@given(texts, st.integers(1, 60))
def test_a_budget_keeps_the_longest_start_within_it(window, counter, context, budget):
    def size(text):
        return len(window.tokenizer.encode(text, add_special_tokens=False))

    kept = counter.cut(context, budget)
    assert kept == max(
        (context[:n] for n in range(len(context) + 1) if size(context[:n]) <= budget), key=len
    )
