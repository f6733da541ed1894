"""What hf-fast relies on and upstream does not promise. Each failure names what it breaks."""

import inspect

from lm_eval.models.huggingface import HFLM

from seekqa.fast import internals, support
from support.models import tiny
from support.running import DISTILGPT2


def test_hf_hands_over_its_generation_config_and_processors():
    lm = HFLM(tiny("llama"), tokenizer=DISTILGPT2)
    config, processors = internals.prepared_generation(lm, [1, 2], 9, {"repetition_penalty": 1.2})
    assert (config.max_length, len(processors)) == (9, 1), "hf-fast would miss limits and penalties"


def test_hf_generates_through_the_method_that_is_extended():
    source = inspect.getsource(HFLM.generate_until)
    assert "self._model_generate(" in source, "hf-fast stops no recurrent model early"
    assert "batch_size_per_gpu" in inspect.getsource(HFLM.batch_size.fget), "nor sizes its batches"


def test_a_models_attention_can_be_replaced():
    assert support.examine(tiny("llama"), True) == (512, None, None), (
        "hf-fast would share no prefix"
    )


def test_transformers_tells_a_plain_cache():
    found = [internals.has_plain_cache(tiny(kind)) for kind in ("llama", "rwkv")]
    assert found == [True, False], "hf-fast would share a cache that it cannot copy"
