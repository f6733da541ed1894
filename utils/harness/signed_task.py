"""The base of every task that the pack runs: its data, its description and its signature."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import cached_property
from typing import Any

from datasets import Dataset
from lm_eval.api.task import ConfigurableTask
from lm_eval.defaults import DEFAULT_OTHER_SEED

from ..description import RUN_FORMAT, Description
from ..messages import SeekqaError, log
from ..protocols.scoring import Doc
from ..settings import SETTING_NAMES, Settings, likely_typos
from ..signature import Signature, digest
from .backends import PLAIN_DECODING, find_backend
from .definition import OWN_KEYS, Config, full_metadata
from .evaluation import Run
from .internals import forget_cached
from .splits import Splits

# lm-eval merges the model args, API keys too, into the metadata, and saves that with the results.
_SAVED_METADATA = {"version", "protocol", "config_source", *SETTING_NAMES}


class SignedTask(ConfigurableTask):
    description: Description
    _request_generation: dict[str, Any] | None

    def __init__(self, config: Config) -> None:
        self.yaml: Config = deepcopy({key: config[key] for key in config if key != "metadata"})
        self.given_metadata = full_metadata(config)
        self.settings = Settings.from_metadata(self.given_metadata)
        for warning in likely_typos(self.given_metadata):
            log.warning(warning)
        self._split_key = "test_split" if config.get("test_split") else "validation_split"
        self.split = str(self.settings.split or config.get(self._split_key))
        self.shot_seed: int | None = DEFAULT_OTHER_SEED
        self._leave_run()

        saved = {
            key: self.given_metadata[key] for key in self.given_metadata if key in _SAVED_METADATA
        }
        lm_evals = {key: value for key, value in config.items() if key not in OWN_KEYS}
        super().__init__(config=lm_evals | {self._split_key: self.split, "metadata": saved})
        self.protocol_generation = dict(self.config.generation_kwargs or {})

    # Data

    def download(self, *_: Any, **__: Any) -> None:
        self.dataset = self.config.custom_dataset(**self.given_metadata | {"split": self.split})
        if not isinstance(self.dataset, Splits):
            raise SeekqaError(
                f"{self.task_name}: `custom_dataset` must return what one of the pack's loaders "
                "does, or the data cannot be signed. Choose a file with the `data` setting."
            )
        setting = "split" if self.settings.split else self._split_key
        self.dataset.corpus.file(self.split, f"{self.task_name}: {setting}")
        for key in ("fewshot_split", "training_split"):
            if split := self.yaml.get(key):
                self.dataset.corpus.file(split, f"{self.task_name}: {key}")

    @property
    def origin(self) -> str:
        """Official only if every file that was read is."""
        origins: set[str] = {file.origin for file in self.dataset.files.values()}
        return origins.pop() if len(origins) == 1 else "unofficial"

    @cached_property
    def eval_docs(self) -> Dataset:
        """lm-eval asks for these four times."""
        rows = self.dataset[self.split]
        docs = self.make_docs(self.split) if len(rows) else rows
        if not len(docs):
            kind = f" with {self.yaml['asks_only']}" if self.yaml.get("asks_only") else ""
            raise SeekqaError(
                f"{self.dataset.files[self.split].path} has no usable question{kind} for "
                f"{self.task_name}. Give a file that has some."
            )
        return docs

    def make_docs(self, split: str) -> Dataset:
        return self.config.process_docs(self.dataset[split])

    def validation_docs(self) -> Dataset:
        return self.eval_docs

    test_docs = validation_docs

    def fewshot_docs(self) -> list[Doc]:
        """lm-eval asks before it sets the number of shots; `prepare` reads train if needed."""
        return []

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.shot_seed = seed
        super().set_fewshot_seed(seed)

    def doc_iterator(
        self,
        *,
        rank: int = 0,
        limit: int | None = None,
        world_size: int = 1,
        samples: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, Doc]]:
        """lm-eval logs the nth doc under the nth of `--samples`, but itself yields them sorted."""
        rows = self._chosen_rows(limit, samples)
        ranks = self.assign_ranks(list(rows), world_size)
        own = {row: rows[row] for row, owner in zip(rows, ranks, strict=True) if owner == rank}
        yield from zip(own.values(), self.eval_docs.select(list(own)), strict=True)

    def assign_ranks(self, rows: list[int], world_size: int) -> list[int]:
        return [place % world_size for place in range(len(rows))]

    def _chosen_rows(self, limit: int | None, samples: Sequence[int] | None) -> dict[int, int]:
        """Each row to evaluate, with the number by which lm-eval knows it."""
        total = len(self.eval_docs)
        rows = samples or range(min(int(limit or total), total))
        if wrong := [row for row in rows if row not in range(total)]:
            raise SeekqaError(
                f"--samples: {self.task_name} has docs 0 to {total - 1}, and no doc {wrong[0]!r}."
            )
        return {row: place for place, row in enumerate(rows)}

    # Requests

    def prepare(self, options: dict[str, Any]) -> dict[str, Any]:
        """Get ready to build prompts, now that flags are final. Returns signature fields."""
        raise NotImplementedError

    def build_all_requests(self, **options: Any) -> None:
        self.run = Run.join()
        self.backend = find_backend(self.run, self.given_metadata)
        own_fields = self.prepare(options)
        generation = self.config.generation_kwargs
        self._request_generation = generation and self.backend.request(generation)
        self._sign(own_fields, options)
        if options.get("cache_requests"):
            self.run.warn_once(
                "seekqa's tasks bypass --cache_requests: its key ignores the data and settings."
            )
        super().build_all_requests(**options | {"cache_requests": False})

    def construct_requests(self, doc: Doc, ctx: Any, **options: Any) -> Any:
        request = super().construct_requests(doc, ctx, **options)
        if self._request_generation:
            request.arguments[1].update(deepcopy(self._request_generation))
            if self.backend.is_api:  # lm-eval caches a failed request as an empty reply
                generation = self._request_generation
                forget_cached(
                    self.run.lm, request.args, lambda old: not self.backend.finish(old, generation)
                )
        return request

    def filter_replies(self) -> None:
        for request in self.instances if self._request_generation else []:
            request.resps = [self.backend.finish(reply, request.args[1]) for reply in request.resps]
        super().apply_filters()

    def collect_replies(self) -> None:
        self.filter_replies()

    def apply_filters(self) -> None:
        self.collect_replies()
        replies = [request.resps[0] for request in self.instances]
        if self.backend.is_api and (failed := replies.count("")):
            log.warning(
                f"{self.task_name}: {failed} of {len(replies)} replies from the API are empty. "
                "Each may be a failed request, and is scored as an empty answer. To ask again, "
                "repeat the command: with --use_cache, only the empty replies are asked for."
            )
        self.run.leave()
        self._leave_run()

    def _leave_run(self) -> None:
        self.run = Run(None)
        self.backend = find_backend(self.run, self.given_metadata)
        self._request_generation = None

    # The signature

    def _sign(self, own_fields: dict[str, Any], options: dict[str, Any]) -> None:
        files, chat = self.dataset.files, bool(options.get("apply_chat_template"))
        rows = sorted(self._chosen_rows(options.get("limit"), options.get("samples")))
        generation = self.config.generation_kwargs or {}
        if forced := self.backend.forced(generation) if generation else {}:
            said = ", ".join(
                f"no {key}" if value is None else f"{key}={value}"
                for key, value in sorted(forced.items())
            )
            self.run.warn_once(
                f"The backend decodes with {said}, whatever the task asks. The signature's "
                "`forced` records it, and such scores are of another protocol."
            )
        signature = Signature.build(
            self.task_name,
            version=self.VERSION,
            definition=self.description.definition,
            split=self.split,
            data=files[self.split].sha256[:12],
            train=next((files[each].sha256[:12] for each in files if each != self.split), None),
            origin=self.origin,
            docs=f"{len(rows)}/{len(self.eval_docs)}",
            chat=chat,
            multiturn=options.get("fewshot_as_multiturn"),
            system=options.get("system_instruction"),
            generation={
                key: value
                for key, value in generation.items()
                if key not in forced and PLAIN_DECODING.get(key, ...) != value
            },
            protocol_generation=self.protocol_generation,
            forced=forced,
            **own_fields,
            **self.backend.reasoning(chat),
        )
        log.info(f"Signature: {signature}")
        self.config.metadata |= {
            "signature": str(signature),
            "run_format": RUN_FORMAT,
            "description": asdict(self.description),
            "model": self.settings.model_name or self.backend.model_name(),
            "official": self.origin == "official",
            "data_files": {split: asdict(file) for split, file in files.items()},
            "doc_choice": digest(rows),
        }
        self.config.task_alias = self._alias()

    def _alias(self) -> str:
        """The table is what gets pasted into papers, so the marks go there too."""
        remarks = self.description.remarks
        marks = [
            f"({remarks})" if remarks else "",
            "" if self.split == "validation" else f"[{self.split} split]",
            "" if self.origin == "official" else f"[{self.origin} data]",
        ]
        return " ".join(filter(None, [self.yaml.get("task_alias") or self.task_name, *marks]))
