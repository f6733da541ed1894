"""Answer requests with our own decoder, which reads a prefix that prompts share only once.

Each request becomes a row: a prompt and its reply. A lane is one cache for rows that start alike,
and a slot holds one token of it.
"""

from functools import partial
from typing import NamedTuple

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import GenerationConfig, LogitsProcessorList

from ..adapter.models import report_reply
from .attention import attending_in_lanes
from .decoder import Decoder
from .internals import prepared_generation
from .lanes import Row
from .memory import BatchLimit
from .request_reader import ReplySink, RequestReader, hints_of, options_key
from .support import base_model


class _ReplyRules(NamedTuple):
    """How `hf` would decode one request."""

    limit: int  # the most tokens in the reply
    config: GenerationConfig
    processors: LogitsProcessorList


class LaneGeneration:
    """One call's requests, which `run` answers batch by batch."""

    def __init__(self, lm: HFLM, requests: dict[int, Instance], deliver: ReplySink) -> None:
        """`requests` are keyed by the index with which `deliver` is given their replies."""
        self._lm = lm
        self._reader = RequestReader(lm)
        self._requests = requests
        self._deliver = deliver
        self._rules_by_options: dict[str, _ReplyRules] = {}
        # The rows that have no reply yet, each with the index of its request.
        self._unanswered = {self._row(request): index for index, request in requests.items()}

    def run(self, decoder: Decoder, limit: BatchLimit, max_rows: int) -> None:
        """Answer every request, in batches of at most `max_rows` rows and `limit.tokens` slots."""
        # In this order, each prompt follows the one with which it shares most.
        pending = sorted(self._unanswered, key=lambda row: row.prompt)
        precision = self._lm.mixed_precision_dtype
        with (
            torch.no_grad(),
            torch.autocast(self._lm.device.type, precision, enabled=precision is not None),
            attending_in_lanes(base_model(self._lm.model)),
        ):
            # An earlier call may have been interrupted, and the model's weights changed since.
            decoder.prefixes.forget_carried()
            while pending:
                lanes = decoder.plan(pending[:max_rows], limit.tokens)
                row_count = sum(len(lane.rows) for lane in lanes)
                slot_count = sum(lane.size for lane in lanes)
                following = pending[row_count] if row_count < len(pending) else None

                decode = partial(decoder.decode, lanes, following, limit.tokens, self._finish)
                has_fitted = limit.attempt(decode, row_count, slot_count)
                if not has_fitted:
                    decoder.prefixes.forget_all()
                # If memory ran out, the rows that had not finished stay for the next batch.
                batch = pending[:row_count]
                pending[:row_count] = [row for row in batch if row in self._unanswered]

    def _row(self, request: Instance) -> Row:
        prompt = self._reader.prompt(request)
        rules = self._reply_rules(request, prompt)
        hints = hints_of(request)
        return Row(
            prompt,
            rules.limit,
            is_finished=self._reader.end_rule(request, rules.config).is_finished,
            process_logits=rules.processors or None,
            conversation=hints.conversation,
            goes_on=hints.goes_on,
        )

    def _reply_rules(self, request: Instance, prompt: list[int]) -> _ReplyRules:
        """Ask transformers how it would decode the request.

        That is slow, so the answer is reused for other prompts with the same options, if it can be.
        """
        key = options_key(request)
        if key in self._rules_by_options:
            return self._rules_by_options[key]

        # `hf` acts on these three itself, and passes the other options on to transformers.
        options = self._reader.options(request)
        given_max_length = options.pop("max_length", None)  # of the prompt and the reply together
        reply_tokens = options.pop("max_gen_toks")
        del options["until"]
        max_length = given_max_length or len(prompt) + reply_tokens
        config, processors = prepared_generation(self._lm, prompt, max_length, options)
        rules = _ReplyRules(config.max_length - len(prompt), config, processors)

        # A processor may hold the prompt's length, as the one for `min_new_tokens` does.
        depends_on_prompt = bool(given_max_length or processors)
        if not depends_on_prompt:
            self._rules_by_options[key] = rules
        return rules

    def _finish(self, row: Row) -> None:
        """Hand on a finished row's reply at once, so that an interrupted run keeps it."""
        index = self._unanswered.pop(row)
        request = self._requests[index]
        text = self._reader.reply_text(request, row.reply)
        report_reply(self._lm, request.args, text, output=(len(row.prompt), row.reply))
        self._deliver(index, text)
