"""Tiny checkpoints, saved as transformers' Trainer and peft save them, and as people do by hand."""

import json
from copy import deepcopy

import peft
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

from .models import T5, tiny
from .running import DISTILGPT2

OWN_TEMPLATE = "{% for m in messages %}<|said|>{{ m.content }}{% endfor %}<|reply|>"
BASES_TEMPLATE = "{{ messages[-1].content }} (of the base)"


def new_tokenizer(template=None, added=()):
    tokenizer = deepcopy(AutoTokenizer.from_pretrained(DISTILGPT2))
    tokenizer.add_special_tokens({"additional_special_tokens": list(added)})
    tokenizer.chat_template, tokenizer.pad_token = template, tokenizer.eos_token
    return tokenizer


def llama(**options):
    return tiny("llama", **{"max_position_embeddings": 512} | options)


def t5_with_own_head():
    """As flan-t5, its config says that its head is tied, and its weights say otherwise."""
    model = tiny("t5", AutoModelForSeq2SeqLM, **T5)
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    return model


def save(folder, model, tokenizer=None, **options):
    model.save_pretrained(folder, **options)
    (tokenizer or new_tokenizer()).save_pretrained(folder)
    return folder


def train(folder, model, tokenizer, steps=1):
    """Returns the last of the folders that Trainer writes, one after each step."""
    arguments = TrainingArguments(
        folder, max_steps=steps, save_steps=1, learning_rate=0.3, report_to=[], use_cpu=True
    )
    rows = [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}] * 2
    Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer).train()
    return folder / f"checkpoint-{steps}"


def adapted(folder, base, config, tokenizer=None, rows=None):
    """The base is saved and loaded, gets `rows` embeddings and an adapter, and is trained."""
    save(folder / "base", base, new_tokenizer(BASES_TEMPLATE if tokenizer else None))
    model = type(base).from_pretrained(folder / "base")
    if rows:
        model.resize_token_embeddings(rows)
    return train(folder / "out", peft.get_peft_model(model, config), tokenizer)


def lora(task_type="CAUSAL_LM", **options):
    return peft.LoraConfig(task_type=task_type, r=2, init_lora_weights=False, **options)


def with_weights(folder, change, file="model.safetensors"):
    save_file(change(load_file(folder / file)), folder / file, {"format": "pt"})
    return folder


def with_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def as_pickle(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def adapter_with_added_tokens(folder, rows=None, **options):
    tokenizer = new_tokenizer(OWN_TEMPLATE, ["<|said|>", "<|reply|>"])
    base = llama(tie_word_embeddings=True)
    return adapted(folder, base, lora(**options), tokenizer, rows or len(tokenizer))


HARMLESS_EXTRAS = ["v_head.summary.weight", "model.layers.0.self_attn.masked_bias"]
SOUND = {
    "Trainer": lambda at: train(at, llama(), new_tokenizer()),
    "a chat model": lambda at: train(at, llama(), new_tokenizer(OWN_TEMPLATE)),
    "shards": lambda at: save(at, llama(), max_shard_size="5MB"),
    "a pickle": lambda at: as_pickle(save(at, llama())),
    "bfloat16": lambda at: save(at, llama().bfloat16()),
    "a head apart from the embeddings": lambda at: with_config(
        save(at, llama()), tie_word_embeddings=True
    ),
    "T5 with its own head": lambda at: save(at, t5_with_own_head()),
    "harmless extras": lambda at: with_weights(
        save(at, llama()), lambda own: own | {name: torch.ones(1) for name in HARMLESS_EXTRAS}
    ),
    "LoRA": lambda at: adapted(at, llama(), lora()),
    "LoRA with its own template": lambda at: adapted(
        at, llama(), lora(), new_tokenizer(OWN_TEMPLATE)
    ),
    "LoRA on a padded vocabulary": lambda at: adapted(at, llama(vocab_size=50304), lora()),
    "LoRA on tied embeddings": lambda at: adapted(
        at, llama(tie_word_embeddings=True), lora(target_modules=["embed_tokens", "q_proj"])
    ),
    "LoRA with added tokens": adapter_with_added_tokens,
    "LoRA with trained embeddings": lambda at: adapter_with_added_tokens(
        at, modules_to_save=["embed_tokens", "lm_head"]
    ),
    "LoRA on T5 with its own head": lambda at: adapted(
        at, t5_with_own_head(), lora("SEQ_2_SEQ_LM")
    ),
    "prompt tuning": lambda at: adapted(
        at, llama(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    ),
}


def renamed(old, new):
    return lambda weights: {name.replace(old, new, 1): weights[name] for name in weights}


def unmerged(folder):
    return save(folder, peft.get_peft_model(llama(), lora()).get_base_model())


def without_tokenizer(folder, model):
    model.save_pretrained(folder)
    return folder


# Each with what the message must say.
BROKEN = {
    "compiled": (
        lambda at: with_weights(save(at, llama()), renamed("", "_orig_mod.")),
        "lacks 21 .*`_orig_mod.`",
    ),
    "no head": (lambda at: save(at, llama().model), "lacks 1 .*lm_head.weight"),
    "an unmerged adapter": (unmerged, "merge_and_unload"),
    "a layer too many": (
        lambda at: with_config(save(at, llama()), num_hidden_layers=1),
        "no place, such as model.layers.1",
    ),
    "biases that the config denies": (
        lambda at: with_config(save(at, llama(attention_bias=True)), attention_bias=False),
        "no place, such as .*k_proj.bias",
    ),
    "a compiled adapter": (
        lambda at: with_weights(
            adapted(at, llama(), lora()),
            renamed("base_model.model.", "base_model.model._orig_mod."),
            "adapter_model.safetensors",
        ),
        "lacks 8 .*`_orig_mod.`",
    ),
    "no tokenizer, and an empty one in its place": (
        lambda at: without_tokenizer(at, tiny("gpt2", max_position_embeddings=512)),
        "no tokenizer.*tokenizer=NAME",
    ),
}


def is_adapter(checkpoint):
    return (checkpoint / "adapter_config.json").exists()


def loaded_plainly(checkpoint):
    """The model and the tokenizer, as transformers or peft loads them by itself."""
    if not is_adapter(checkpoint):
        is_seq2seq = AutoConfig.from_pretrained(checkpoint).is_encoder_decoder
        auto_class = AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM
        source = checkpoint
    else:
        config = peft.PeftConfig.from_pretrained(checkpoint)
        is_causal = config.task_type == "CAUSAL_LM"
        auto_class = peft.AutoPeftModelForCausalLM if is_causal else peft.AutoPeftModelForSeq2SeqLM
        has_own = (checkpoint / "tokenizer_config.json").exists()
        source = checkpoint if has_own else config.base_model_name_or_path
    model = auto_class.from_pretrained(str(checkpoint), dtype=torch.float32)
    return model.eval(), AutoTokenizer.from_pretrained(source)


def plain_reply(model, tokenizer, prompt, length):
    inputs = tokenizer(prompt, return_tensors="pt")
    [tokens] = model.generate(**inputs, max_new_tokens=length, do_sample=False)
    start = 0 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
    return tokenizer.decode(tokens[start:], skip_special_tokens=True)
