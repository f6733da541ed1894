"""The base of every task that the pack runs: its data, its signature, and no stale cache."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

from datasets import Dataset
from lm_eval.api.task import ConfigurableTask
from lm_eval.defaults import DEFAULT_OTHER_SEED

from ..garbage import without_garbage_scans
from ..messages import SeekqaError, log, warn_once
from ..settings import Settings
from ..signature import RUN_FORMAT, digest, format_signature

# lm-eval merges the model args, API keys too, into the metadata, and saves that with the results.
_SAVED_METADATA = {"version", "protocol", "config_source", "data", "stop_seed", "window", "trim"}


class SignedTask(ConfigurableTask):
    def __init__(self, config: dict[str, Any]) -> None:
        warn_once.cache_clear()  # lm-eval makes all tasks before it runs one: a new run starts
        self.given_metadata: Mapping[str, Any] = config["metadata"]
        self.settings = Settings.from_metadata(self.given_metadata)
        self.shot_seed: int | None = DEFAULT_OTHER_SEED
        self._alias = config.get("task_alias") or config["task"]
        saved = {key: value for key, value in config["metadata"].items() if key in _SAVED_METADATA}
        own_config = {key: value for key, value in config.items() if key != "class"}
        super().__init__(config=own_config | {"metadata": saved})
        self._protocol_generation = dict(self.config.generation_kwargs or {})

    def download(self, *_: Any, **__: Any) -> None:
        self.dataset = self.config.custom_dataset(**self.given_metadata)

    @property
    def origin(self) -> str:
        """Official only if every file that was read is."""
        origins: set[str] = {file.origin for file in self.dataset.files.values()}
        return origins.pop() if len(origins) == 1 else "unofficial"

    def validation_docs(self) -> Dataset:
        return self._docs

    @cached_property
    @without_garbage_scans()
    def _docs(self) -> Dataset:
        """lm-eval asks for these four times."""
        rows = self.dataset["validation"]
        docs = self.make_docs(rows) if len(rows) else rows
        if not len(docs):
            raise SeekqaError(
                f"{self.dataset.files['validation'].path} has no usable question for "
                f"{self.task_name}. {self.usable_questions()} Give a file that has some."
            )
        return docs

    def make_docs(self, rows: Dataset) -> Dataset:
        return self.config.process_docs(rows)

    def usable_questions(self) -> str:
        """What the data must hold, as a sentence."""
        raise NotImplementedError

    def fewshot_docs(self) -> list[dict[str, Any]]:
        """lm-eval asks before it sets the number of shots; `prepare` reads train if needed."""
        return []

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.shot_seed = seed
        super().set_fewshot_seed(seed)

    def prepare(self, chat: bool) -> dict[str, object]:
        """Get ready to build prompts, now that flags are final. Returns signature fields."""
        raise NotImplementedError

    @without_garbage_scans()
    def build_all_requests(self, **options: Any) -> None:
        chat = bool(options.get("apply_chat_template"))
        self._sign(self.prepare(chat), chat, options)
        if options.get("cache_requests"):
            warn_once(
                "seekqa's tasks bypass --cache_requests: its key ignores the data and settings."
            )
        super().build_all_requests(**options | {"cache_requests": False})

    def _sign(self, own_fields: dict[str, object], chat: bool, options: dict[str, Any]) -> None:
        files = self.dataset.files
        total = len(self.eval_docs)
        chosen = len(set(options.get("samples") or ())) or min(options.get("limit") or total, total)
        as_turns = chat and self.config.num_fewshot and options.get("fewshot_as_multiturn")
        generation = self.config.generation_kwargs or {}
        overrides = {
            key: value
            for key, value in generation.items()
            if key != "max_gen_toks" and value != self._protocol_generation.get(key)
        }
        fields = {
            "version": self.VERSION,
            "data": files["validation"].sha256[:12],
            "train": files["train"].sha256[:12] if "train" in files else None,
            "origin": self.origin,
            "docs": f"{chosen}/{total}",
            **own_fields,
            "chat": "multiturn" if as_turns else chat,
            "system": digest(options.get("system_instruction")),
            "max_gen_toks": generation.get("max_gen_toks"),
            "gen_overrides": digest(overrides),
        }
        signature = format_signature(self.task_name, fields)
        log.info(f"Signature: {signature}")
        self.config.metadata |= {
            "signature": signature,
            "run_format": RUN_FORMAT,
            "official": self.origin == "official",
            "data_files": {split: asdict(file) for split, file in files.items()},
        }
        # The table is what gets pasted into papers, so the mark goes there too.
        mark = "" if self.origin == "official" else f" [{self.origin} data]"
        self.config.task_alias = self._alias + mark
