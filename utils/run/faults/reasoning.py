"""The faults that come with a model that reasons before it answers."""

from ...messages import log
from ...records.generation import stops_of
from ...records.prompt import count_words
from ...records.reply import Reply
from ...records.request import Request
from ..reasoning import unannounced_marker
from .fault import Circumstances, Exchange, Fault
from .probes import probe, reply_length_of, without_start

# How long a reply may be that is left to finish. A base model never finishes, so room costs time. A
# local model needs the least, since it would have shown the tag that opens reasoning.
_TIMES_LONGER_IN_PROCESS = 6
_TIMES_LONGER_ON_A_SERVER = 12
_ROOM_ON_A_CHAT_SERVER = 4096  # tokens
_FEWEST_TIMES_LONGER = 2  # for a server that refuses more
_TOKENS_PER_WORD = 2  # a high guess, for a backend that gives no count
_SAFE_SHARE_OF_ROOM = 0.9

_GIVE_ROOM = "Give it room with --gen_kwargs 'max_gen_toks=4096,until=[]', or turn thinking off"
_UNFINISHED = f"The first replies end inside their reasoning. {_GIVE_ROOM}"


class ReasoningInText(Fault):
    """A reply's text holds the reasoning too, which would be scored as the answer."""

    name = "reasoning"

    def corrected(self, request: Request, reply: Reply) -> Reply:
        return self.run.reasoning.set_apart(reply, stops_of(request.generation))

    def corrected_at_end(self, request: Request, reply: Reply) -> Reply:
        """The run may have learnt the marker only after this reply had arrived."""
        return self.corrected(request, reply)


class ReasoningWithoutAnswer(Fault):
    """Most replies end by themselves, yet are all reasoning and no answer.

    Either a stop string ends the reasoning, or the server takes the answer for reasoning too.
    """

    name = "reasoning without an answer"

    def in_first_replies(self, exchanges: list[Exchange]) -> str | None:
        cut_off = _cut_off_if_most(self.run, exchanges)
        if not cut_off or not all(_has_stopped_without_text(reply) for reply in cut_off):
            return None
        return (
            "The first replies come only as reasoning, with no answer. Add --gen_kwargs "
            "'until=[]', or else correct the server's reasoning parser"
        )


class UnfinishedReasoning(Fault):
    """The task's reply length or stop string ends most replies inside their reasoning."""

    name = "unfinished reasoning"

    def in_first_replies(self, exchanges: list[Exchange]) -> str | None:
        cut_off = _cut_off_if_most(self.run, exchanges)
        if all(_has_stopped_without_text(reply) for reply in cut_off):
            return None  # There are none, or this is `ReasoningWithoutAnswer`.
        return _UNFINISHED

    def in_trial(self, exchanges: list[Exchange]) -> str | None:
        """Let a reply finish, if the first ones may be reasoning that only its end would show.

        "Okay, the user asks..." looks like a wordy answer, until </think> comes 300 tokens later.
        """
        evaluation = self.run.evaluation
        suspects = self._suspects(exchanges)
        if suspects and not evaluation.has_probed_for_reasoning:
            evaluation.has_probed_for_reasoning = True
            log.info(
                "The first replies ran to their limit. Letting one finish, to see if it reasons."
            )
            evaluation.found_by_probe = self._probe_for_reasoning(suspects, exchanges)
        else:
            self._wait_for_other_ranks(exchanges[0].request, probes=2)
        return evaluation.found_by_probe if suspects else None

    def _suspects(self, exchanges: list[Exchange]) -> list[Exchange]:
        """The replies that were ended early and show no reasoning, if they are cause to ask."""
        backend = self.run.backend
        reasoning = self.run.reasoning
        may_reason = reasoning.given is not None or backend.may_reason_unannounced()
        if reasoning.is_expected or not may_reason:
            return []
        if reasoning.given is not None and backend.hides_reasoning:
            return []

        endings = ["length"]
        if self.run.prompting.chat_template and "\n" in stops_of(exchanges[0].request.generation):
            endings.append("stop")
        suspects = [
            Exchange(request, reply)
            for request, reply in exchanges
            if reply.ending in endings and reply.reasoning is None and not unannounced_marker(reply)
        ]
        has_seen_marker = any(unannounced_marker(reply) for _, reply in exchanges)
        if len(suspects) == len(exchanges) or has_seen_marker:
            return suspects
        is_most = len(suspects) > len(exchanges) / 2
        return suspects if reasoning.given is not None and is_most else []

    def _probe_for_reasoning(self, suspects: list[Exchange], trial: list[Exchange]) -> str | None:
        """The words for the user, if a suspect reasons once it has room."""
        finished = self._reply_with_room(suspects[0])
        marker = None if self.run.reasoning.given is not None else unannounced_marker(finished)
        # A marker in one reply may be a stray, so a second reply must have it too.
        is_confirmed = any(unannounced_marker(reply) == marker for _, reply in trial)
        if marker and not is_confirmed and len(suspects) > 1:
            is_confirmed = unannounced_marker(self._reply_with_room(suspects[1])) == marker
        else:
            self._wait_for_other_ranks(suspects[0].request, probes=1)

        if finished.error:
            return (
                "The first replies ran to their limit, and the server refuses a longer one, which "
                f"would show whether they are reasoning ({finished.error}). If the model reasons, "
                "turn thinking off, or give the server a longer context"
            )
        has_marker = marker is not None and (is_confirmed or len(trial) == 1)
        if has_marker or self._shows_reasoning(finished, suspects):
            self.run.reasoning.expect(marker)
            return _UNFINISHED
        return None

    def _shows_reasoning(self, finished: Reply, suspects: list[Exchange]) -> bool:
        """Whether a reply that had room shows reasoning, apart from an unannounced marker."""
        reasoning = self.run.reasoning
        if reasoning.set_apart(finished, stops=[]).reasoning is not None:
            return True
        # A server may keep the reasoning to itself. Then tokens were spent, and no text came.
        if all(reply.ending == "length" and not reply.text for _, reply in suspects):
            return True
        # The user has named the end of its reasoning, and even this reply has not reached that.
        is_said_to_reason = reasoning.given is not None and not reasoning.is_thinking_off
        return is_said_to_reason and finished.ending == "length"

    def _reply_with_room(self, exchange: Exchange) -> Reply:
        """Ask the request again with a longer reply: as long a one as the server allows."""
        length = reply_length_of(exchange.request)
        room = self._wanted_room(length)
        reply = self._reply_within(exchange, room)
        while reply.error and self.run.backend.is_server and room > _FEWEST_TIMES_LONGER * length:
            room = max(room // 2, _FEWEST_TIMES_LONGER * length)
            reply = self._reply_within(exchange, room)
        return reply

    def _reply_within(self, exchange: Exchange, room: int) -> Reply:
        """The reply if it may have `room` tokens. The prompt is shortened to make that room."""
        prompt = exchange.request.prompt
        window = self.run.backend.window(is_capped=False)
        if window and window.size:
            room = min(room, window.size // 2)
            words = count_words(prompt)
            prompt_tokens = exchange.reply.prompt_tokens or _TOKENS_PER_WORD * words
            share_that_fits = _SAFE_SHARE_OF_ROOM * (window.size - room) / prompt_tokens
            if share_that_fits < 1:
                prompt = without_start(prompt, int((1 - share_that_fits) * words) + 1)
        return probe(self.run.backend, exchange.request, prompt, room)

    def _wanted_room(self, length: int) -> int:
        if not self.run.backend.is_server:
            return _TIMES_LONGER_IN_PROCESS * length
        if self.run.prompting.chat_template:
            return max(_TIMES_LONGER_ON_A_SERVER * length, _ROOM_ON_A_CHAT_SERVER)
        return _TIMES_LONGER_ON_A_SERVER * length

    def _wait_for_other_ranks(self, filler: Request, probes: int) -> None:
        """All ranks must call the model equally often, so each takes part in two probes in all."""
        for _ in range(probes):
            self.run.backend.probe(None, filler)


def _cut_off_if_most(run: Circumstances, exchanges: list[Exchange]) -> list[Reply]:
    """The replies that ended inside their reasoning, if they are more than half. Else none."""
    if run.backend.hides_reasoning:
        return []
    cut_off = []
    for request, reply in exchanges:
        # A reply with neither text nor reasoning is left to the test in the trial.
        shows_something = bool(reply.text) or reply.reasoning is not None
        if shows_something and run.reasoning.is_cut_off(reply, request.prompt):
            cut_off.append(reply)
    return cut_off if len(cut_off) > len(exchanges) / 2 else []


def _has_stopped_without_text(reply: Reply) -> bool:
    return reply.ending == "stop" and not reply.text
