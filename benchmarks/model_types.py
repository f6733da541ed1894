"""Set `hf-fast` against `hf` at batch size 1 on a tiny random model of every causal type.

Every length in a config is made short, so that the prompts reach what real models do only at
thousands of tokens. It exits with status 1 if any type gives other replies.
"""

import argparse
import logging
import re
import sys
from collections import defaultdict
from random import Random
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from seekqa.fast.model import FastHFLM

MOST_PARAMETERS, VOCABULARY = 60_000_000, 400
# By a pattern of a config's key, the value that it gets.
SMALL = {
    r"(hidden_size|d_model|n_embd|emb_dim|embed_dim|embedding_size)": 64,
    r"(lru_width|word_embed_proj_dim)": 64,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size|d_ff|dff|n_inner).*": 64,
    r"(num_hidden_layers|n_layers?|num_layers|(en|de)coder_layers)": 4,
    r"(num_attention_heads|n_heads?|num_heads|(en|de)coder_attention_heads)": 4,
    r"(num_key_value_heads|num_kv_heads|index_n_heads)": 4,
    r"(head_dim|v_head_dim|index_head_dim|.*lora_rank)": 16,
    r"(qk_rope_head_dim|qk_nope_head_dim|rotary_dim)": 8,
    r"(n_routed_experts|num_local_experts|num_experts|moe_num_experts)": 4,
    r"(num_experts_per_tok|moe_topk|moe_k)": 2,
    r"(n_group|topk_group|first_k_dense_replace)": 1,
    r"(mamba_n_heads|mamba_num_heads)": 8,
    r"(mamba_d_head|mamba_head_dim|mamba_d_state|state_size|ssm_state_size)": 16,
    r"vocab_size.*": VOCABULARY,
    r"(pad|bos|eos)_token_id": 1,
    r".*(window|window_size|chunk_size|floor_scale|index_topk)": 24,
    r"original_max_position_embeddings": 24,
}


def small_config(kind: str) -> Any:
    stock = transformers.AutoConfig.for_model(kind)
    options = shrunk(stock)
    for name in stock.sub_configs:
        if (part := getattr(stock, name, None)) is not None:
            options[name] = shrunk(part) | {"model_type": part.model_type}
    return transformers.AutoConfig.for_model(kind, **options | {"is_decoder": True})


def shrunk(config: Any) -> dict[str, Any]:
    options: dict[str, Any] = {"initializer_range": 0.3}
    for key, value in config.to_dict().items():
        size = next((size for pattern, size in SMALL.items() if re.fullmatch(pattern, key)), None)
        if size and type(value) is int:
            options[key] = size
    if "qk_rope_head_dim" in options:  # latent attention derives this itself
        options.pop("head_dim", None)
    return options


def outcome(kind: str, tokenizer: Any) -> tuple[str, bool]:
    """The path that `hf-fast` takes, and whether its replies differ."""
    random, words = Random(0), [*"abcdefghijklmnopqrstuvwxyz"]
    stems = [" ".join(random.choices(words, k=size)) for size in (2, 14, 30)]
    prompts = [f"{stems[n % 3]} {' '.join(random.choices(words, k=1 + 3 * n))}" for n in range(8)]
    requests = [
        Instance("generate_until", {}, (prompt, {"until": [], "max_gen_toks": 8}), 0)
        for prompt in prompts
    ]
    try:
        config = small_config(kind)
        with torch.device("meta"):
            if (
                transformers.AutoModelForCausalLM.from_config(config).num_parameters()
                > MOST_PARAMETERS
            ):
                return "not tried: no tiny model could be made", False
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).float().eval()
        options = {"tokenizer": tokenizer, "backend": "causal", "max_length": 128}
        expected = HFLM(model, batch_size=1, **options).generate_until(requests, True)
    except Exception:  # many types need a config that is made by hand
        return "not tried: no tiny model could be made", False
    fast = FastHFLM(model, batch_size="auto", **options)
    differs = fast.generate_until(requests, True) != expected
    sharing = fast._support.sharing_obstacle
    batching = fast._padding.obstacle
    if batching:
        return f"one row at a time: {batching}", differs
    return f"padded batches: {sharing}" if sharing else "the full path", differs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", default=list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES))
    logging.disable(logging.WARNING)
    tokenizer, kinds, differing = (
        transformers.ByT5Tokenizer(extra_ids=VOCABULARY - 259),
        defaultdict(list),
        [],
    )
    for kind in parser.parse_args().types:
        path, differs = outcome(kind, tokenizer)
        print(kind, path, "DIFFERS" * differs, file=sys.stderr, flush=True)
        kinds[path].append(kind)
        differing += [kind] * differs
    for path, names in sorted(kinds.items()):
        print(f"{len(names)} {path}: {', '.join(names)}")
    print(f"{len(differing)} gave other replies: {', '.join(differing)}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
