"""Small models with random weights."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from .running import SMOLLM2

TINY = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 50257,
    "max_position_embeddings": 128,
    "initializer_range": 0.3,
}
T5 = {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "decoder_start_token_id": 0}


def tiny(kind, auto_class=AutoModelForCausalLM, **options):
    torch.manual_seed(0)
    return auto_class.from_config(AutoConfig.for_model(kind, **TINY | options)).eval()


def save_checkpoint(folder, window=600, template=None, **generation):
    """A Llama with SmolLM2's tokenizer and chat template."""
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    tokenizer.chat_template = template or tokenizer.chat_template
    model = tiny("llama", vocab_size=len(tokenizer), max_position_embeddings=window)
    model.generation_config.update(**generation)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
