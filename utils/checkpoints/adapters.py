"""Put a PEFT adapter on its base model, as peft does by itself."""

from .weights import LoadReport, Network


def with_adapter(
    base: Network, adapter: str, revision: str | None, vocabulary_size: int
) -> tuple[Network, LoadReport]:
    """The model with its adapter, and the report on the adapter's weights.

    `vocabulary_size` is that of the tokenizer, to which the training may have added tokens.
    """
    from peft import PeftModel

    rows = base.get_input_embeddings().weight.shape[0]
    needed_rows = _saved_rows(base, adapter, revision) or max(rows, vocabulary_size)
    if needed_rows != rows:
        base.resize_token_embeddings(needed_rows)
    model = PeftModel.from_pretrained(base, adapter, revision=revision)
    # `from_pretrained` only warns of weights that it could not place. This loads the same again,
    # and names them.
    loaded = model.load_adapter(adapter, model.active_adapter, revision=revision)
    # peft saves a module that is trained whole under a second name too, which it then cannot place.
    left_over = [name for name in loaded.unexpected_keys if ".modules_to_save." not in name]
    return model, LoadReport(adapter, sorted(loaded.missing_keys), sorted(left_over))


def _saved_rows(base: Network, adapter: str, revision: str | None) -> int | None:
    """How many rows the embeddings have that were saved with the adapter. None if none were."""
    from peft import load_peft_weights

    embeddings = base.get_input_embeddings()
    own_name = next(name for name, module in base.named_modules() if module is embeddings)
    endings = (f"{own_name}.weight", f"{own_name}.base_layer.weight")
    for name, tensor in load_peft_weights(adapter, device="cpu", revision=revision).items():
        if name.endswith(endings):
            return int(tensor.shape[0])
    return None
