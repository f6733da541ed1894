"""Let a task ask the model itself, from inside lm-eval's evaluator.

lm-eval expects a task to list its requests, and answers them all in one call. The pack's tasks must
try the model first, keep each reply as it arrives, and build later turns from earlier replies. So
this class gives two of lm-eval's hooks another job:

- `build_all_requests`, which is called for every task before any is asked, starts the run. It
  leaves lm-eval no request to answer.
- `apply_filters`, which is called next, finishes the run. It leaves the answered requests where
  lm-eval reads them for its results and samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval.api.samplers import FirstNSampler
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator_utils import print_writeout

from ..messages import SeekqaError
from ..protocols.scoring import Doc
from ..records.outcome import Outcome, SignedResult
from ..records.prompt import ChatTemplate, Prompt, Prompting
from ..records.request import Request
from .callers import EvaluateCall, refuse_template_that_class_lacks, running_call
from .contract import lm_eval_has_changed, required
from .instances import to_instance, to_request


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The arguments of lm-eval's `build_all_requests`."""

    limit: int | None
    samples: Sequence[int] | None
    rank: int
    world_size: int
    cache_requests: bool
    rewrite_requests_cache: bool
    system_instruction: str | None
    apply_chat_template: bool
    fewshot_as_multiturn: bool
    chat_template: ChatTemplate | None
    tokenizer_name: str

    @property
    def prompting(self) -> Prompting:
        return Prompting(self.chat_template, self.system_instruction, self.fewshot_as_multiturn)


class AdaptedTask(ConfigurableTask):
    """An lm-eval task that runs itself. A subclass gives `start_run` and `finish_run`."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._build_options: BuildOptions | None = None  # only while a run is under way
        self._asked_docs: dict[int, Doc] = {}  # of the latest run, by their numbers in it
        self._signed: SignedResult | None = None
        super().__init__(config=config)

    def start_run(self, call: EvaluateCall, options: BuildOptions) -> None:
        """Do all that can fail early: build the prompts, and try the model on a few."""
        raise NotImplementedError

    def finish_run(self) -> Outcome:
        """Ask the model, and score its replies."""
        raise NotImplementedError

    def rank_groups(self, rows: list[int]) -> list[object]:
        """For each row of the docs, a value that it shares with those that need the same rank."""
        return list(rows)

    # What lm-eval calls

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        """The first call that a task gets once lm-eval has made the model."""
        refuse_template_that_class_lacks()
        super().set_fewshot_seed(seed)

    def build_all_requests(self, **given: Any) -> None:
        """Start the run, and show lm-eval no request."""
        call = running_call()
        try:
            options = BuildOptions(**given)
        except TypeError as error:  # An option that is passed over could change the prompts.
            raise lm_eval_has_changed(f"it gives tasks other options ({error})") from None
        self._build_options = options
        self._asked_docs = {}
        self.start_run(call, options)
        self._show_to_lm_eval([])

    def apply_filters(self) -> None:
        """Finish the run, and show lm-eval the requests with their filtered replies."""
        if self._build_options is None:
            raise lm_eval_has_changed("it scores a task that has not built its requests")
        self._build_options = None  # Its chat template would keep the model in memory.
        outcome = self.finish_run()
        self._show_to_lm_eval(outcome.requests)
        self._asked_docs = {question.number: question.doc for question in outcome.questions}
        self._signed = outcome.signed

    def doc_iterator(
        self,
        *,
        rank: int = 0,
        limit: int | None = None,
        world_size: int = 1,
        samples: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, Doc]]:
        """This rank's docs, each after its number in the run.

        lm-eval saves these with the samples. So after a run, each is the doc as it was asked, with
        the record of its reply.
        """
        numbers = self.chosen_rows(limit, samples)
        rows = self._rows_of_rank(list(numbers), rank, world_size)
        for row, doc in zip(rows, self.eval_docs.select(rows), strict=True):
            asked = self._asked_docs.get(numbers[row], doc)
            is_same_question = asked.get("id") == doc.get("id")  # not so under other `samples`
            yield numbers[row], asked if is_same_question else doc

    def dump_config(self) -> dict[str, Any]:
        """What lm-eval saves of the task: its config, and all that the latest run has learnt."""
        config: dict[str, Any] = super().dump_config()
        if self._signed is None:
            return config
        config["task_alias"] = self._signed.alias
        config["num_fewshot"] = self._signed.shots
        config["metadata"] = config["metadata"] | self._signed.metadata
        if self._signed.generation:
            config["generation_kwargs"] = self._signed.generation
        return config

    # What a subclass calls

    def chosen_rows(self, limit: int | None, samples: Sequence[int] | None) -> dict[int, int]:
        """Each row of the docs that `--limit` or `--samples` leaves, with its number in the run.

        lm-eval takes that number for a place in the list of `--samples`.
        """
        total = len(self.eval_docs)
        rows = samples or range(min(int(limit or total), total))
        for row in rows:
            if row not in range(total):
                raise SeekqaError(
                    f"--samples: {self.task_name} has docs 0 to {total - 1}, and no doc {row!r}."
                )
        return {row: place for place, row in enumerate(rows)}

    def assemble(self, doc: Doc, shots: list[Doc], prompting: Prompting) -> Prompt:
        """lm-eval's prompt for a doc, after exactly these few-shot examples."""
        self.sampler = FirstNSampler(shots)
        prompt: Prompt = super().fewshot_context(
            doc,
            len(shots),
            system_instruction=prompting.system_instruction,
            apply_chat_template=prompting.chat_template is not None,
            fewshot_as_multiturn=prompting.is_multiturn,
            chat_template=prompting.chat_template,
            gen_prefix=self.doc_to_prefix(doc),
        )
        return prompt

    def stock_requests(self, prompting: Prompting, cluster_field: str) -> list[Request]:
        """The requests that lm-eval itself builds for the run that is being started."""
        assert self._build_options is not None
        changes = {"chat_template": prompting.chat_template, "cache_requests": False}
        super().build_all_requests(**vars(self._build_options) | changes)
        return [to_request(item, str(item.doc[cluster_field])) for item in self.instances]

    def filter_responses(self, requests: list[Request]) -> None:
        """Fill in each request's `filtered`, with what each pipeline of `filter_list` gives."""
        instances = [to_instance(request) for request in requests]
        for pipeline in required(self, "_filters"):
            pipeline.apply(instances)
        for request, instance in zip(requests, instances, strict=True):
            request.filtered = instance.filtered_resps

    def write_out(self, requests: list[Request]) -> None:
        """Log the first prompt, as `--write_out` does for other tasks."""
        self._show_to_lm_eval(requests)
        print_writeout(self)

    def _show_to_lm_eval(self, requests: list[Request]) -> None:
        self._instances = [to_instance(request) for request in requests]

    def _rows_of_rank(self, rows: list[int], rank: int, world_size: int) -> list[int]:
        """Deal the rows out to the ranks, group by group."""
        groups = self.rank_groups(rows)
        if len(set(groups)) < world_size:  # lm-eval fails if a rank gets nothing.
            groups = list(rows)
        rank_of = {group: place % world_size for place, group in enumerate(dict.fromkeys(groups))}
        return [row for row, group in zip(rows, groups, strict=True) if rank_of[group] == rank]
