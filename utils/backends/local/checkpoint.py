"""See to it that the model in lm-eval's `hf` backend is the one that its checkpoint holds.

`seekqa run` and `hf-fast` load a checkpoint rightly to begin with. But plain `lm_eval`, or a user
who makes an `HFLM`, has loaded it before any task can have a say.
"""

from collections.abc import Mapping
from typing import Any

from ...adapter.hf_loading import load_reports, no_tokenizer, reload_as_saved
from ...adapter.model_types import HuggingFaceModel
from ...checkpoints.files import has_tokenizer
from ...checkpoints.tokenizers import is_empty
from ...checkpoints.weights import LoadReport, Network, restore, wrongly_tied
from ...messages import SeekqaError, first_words_of, log
from ...records.tokenizer import chat_template_of
from ..model_args import ModelArgs

# The model args that decide which weights of a checkpoint are read.
_FILE_ARGS = ("subfolder", "variant", "gguf_file", "token", "cache_dir", "trust_remote_code")
_USE_HF_FAST = (
    "Give lm-eval the model by name, or use seekqa.harness.fast.FastHFLM in place of HFLM."
)


def problem_of_weights(
    lm: HuggingFaceModel, model_args: Mapping[str, Any], is_named: bool
) -> str | None:
    """Mend what lm-eval has loaded wrongly. Then return the words for any weights not loaded.

    `is_named` says that lm-eval made the object from `model_args`, so that it can be made again.
    """
    reports = load_reports(lm)
    if reports is None and is_named:
        reports = _check_or_reload(lm, model_args)
    elif reports is None:
        reports = _check_users_object(lm)
    if is_empty(lm.tokenizer):
        raise no_tokenizer(lm.pretrained, "it knows no words")
    for report in reports:
        problem = report.problem()
        if problem:
            return problem
    return None


def _check_or_reload(lm: HuggingFaceModel, model_args: Mapping[str, Any]) -> list[LoadReport]:
    """A large model takes minutes to load, so that is done again only if it must be."""
    if not lm.peft and not wrongly_tied(lm.model):
        options = {key: model_args[key] for key in _FILE_ARGS if key in model_args}
        report = _report_without_loading(lm, options)
        if report is not None:
            return [report]
    log.info("Loading the model again, as transformers and peft would by themselves.")
    reload_as_saved(lm, model_args)
    return load_reports(lm) or []


def _check_users_object(lm: HuggingFaceModel) -> list[LoadReport]:
    """The user may have changed the model since it was loaded, so no other may take its place."""
    lost = wrongly_tied(_without_adapter(lm.model))
    if lost and isinstance(lm.pretrained, str) and not lm.peft:
        restore(lm.model, type(lm.model).from_pretrained(lm.pretrained, revision=lm.revision), lost)
    elif lost:
        raise SeekqaError(
            "lm-eval's HFLM has replaced this model's output layer by its embeddings. Load it "
            f"anew. {_USE_HF_FAST}"
        )
    if lm.peft and has_tokenizer(lm.peft) and _has_tokenizer_of_base(lm, lm.peft):
        raise SeekqaError(
            f"lm-eval's HFLM has taken the base model's tokenizer, though the adapter {lm.peft} "
            f"has its own. {_USE_HF_FAST}"
        )
    if not isinstance(lm.pretrained, str):  # The user has loaded it, and it is what they made it.
        return []
    report = _report_without_loading(lm, {})
    return [] if report is None else [report]


def _has_tokenizer_of_base(lm: HuggingFaceModel, adapter: str) -> bool:
    """Whether it has the base model's tokenizer, and the adapter's is another."""
    if getattr(lm.tokenizer, "name_or_path", None) != lm.pretrained:
        return False
    own = ModelArgs({"tokenizer": adapter}).tokenizer().tokenizer
    if own is None:
        return False
    return len(own) != len(lm.tokenizer) or chat_template_of(own) != chat_template_of(lm.tokenizer)


def _report_without_loading(lm: HuggingFaceModel, options: dict[str, Any]) -> LoadReport | None:
    """Load the checkpoint onto torch's meta device, which keeps no values, only for the report.

    None if that cannot be done, as with some quantized checkpoints and older transformers.
    """
    name = str(lm.pretrained)
    try:
        network, loading_info = type(_without_adapter(lm.model)).from_pretrained(
            name,
            revision=lm.revision,
            device_map="meta",
            use_kernels=False,  # There are none for that device.
            output_loading_info=True,
            **options,
        )
    except Exception as error:  # Each quantization method fails in its own way.
        log.warning(f"The weights of {name} cannot be checked in place ({first_words_of(error)}).")
        return None
    return LoadReport.of_model(name, network, loading_info)


def _without_adapter(network: Network) -> Network:
    return network.get_base_model() if hasattr(network, "get_base_model") else network
