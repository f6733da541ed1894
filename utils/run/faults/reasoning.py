"""The faults that come with a model that reasons before it answers."""

from ...messages import log
from ...records.generation import stops_of
from ...records.prompt import count_words
from ...records.reply import Reply
from ...records.request import Request
from .fault import Circumstances, Exchange, Fault
from .probes import probe, without_start

# How long the one reply may be that is left to finish. A base model never finishes, so room costs
# time. A local model needs the least, since it would have shown the marker that opens reasoning.
_TIMES_LONGER_IN_PROCESS = 6
_TIMES_LONGER_ON_A_SERVER = 12
_ROOM_ON_A_CHAT_SERVER = 4096  # tokens
_USUAL_REPLY_LENGTH = 50  # tokens, for a task that sets none
_TOKENS_PER_WORD = 2  # a high guess, for a backend that gives no count
_SAFE_SHARE_OF_ROOM = 0.9


class ReasoningInText(Fault):
    """A reply's text holds the reasoning too, which would be scored as the answer."""

    name = "reasoning"

    def corrected(self, request: Request, reply: Reply) -> Reply:
        return self.run.reasoning.set_apart(reply, stops_of(request.generation))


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
    _WORDS = (
        "The first replies end inside their reasoning. Give it room with --gen_kwargs "
        "'max_gen_toks=4096,until=[]', or turn thinking off"
    )

    def in_first_replies(self, exchanges: list[Exchange]) -> str | None:
        cut_off = _cut_off_if_most(self.run, exchanges)
        if all(_has_stopped_without_text(reply) for reply in cut_off):
            return None  # There are none, or this is `ReasoningWithoutAnswer`.
        return self._WORDS

    def in_trial(self, exchanges: list[Exchange]) -> str | None:
        """Let one reply finish, if all may have been reasoning that shows no marker until its end.

        "Okay, the user asks..." looks like a wordy answer, until </think> comes 300 tokens later.
        """
        shortest = exchanges[0]
        if not self._may_hide_reasoning(exchanges):
            self.run.backend.probe(None, filler=shortest.request)  # Another rank may need to ask.
            return None
        self.run.evaluation.has_probed_for_reasoning = True
        log.info("The first replies ran to their limit. Letting one finish, to see if it reasons.")
        finished = self._reply_with_room(shortest)

        has_marker = self.run.reasoning.set_apart(finished, stops=[]).reasoning is not None
        # A server may keep the reasoning to itself. Then text comes only once there is room.
        were_all_empty = not any(exchange.reply.text for exchange in exchanges)
        if has_marker or (were_all_empty and finished.text.strip()):
            return self._WORDS
        return None

    def _may_hide_reasoning(self, exchanges: list[Exchange]) -> bool:
        """Whether nothing is known of the model's reasoning, and no reply was left to finish."""
        is_marker_given = self.run.backend.think_end_token is not None
        if is_marker_given or self.run.evaluation.has_probed_for_reasoning:
            return False
        if not self.run.backend.may_reason_unannounced():
            return False
        early_endings = ["length"]
        stops_at_line_feed = "\n" in stops_of(exchanges[0].request.generation)
        if self.run.prompting.chat_template and stops_at_line_feed:
            early_endings.append("stop")
        replies = [exchange.reply for exchange in exchanges]
        return all(reply.ending in early_endings and reply.reasoning is None for reply in replies)

    def _reply_with_room(self, exchange: Exchange) -> Reply:
        """Ask the request again with a longer reply. The prompt is shortened if need be."""
        request = exchange.request
        prompt = request.prompt
        room = self._wanted_room(request)
        window = self.run.backend.window(is_capped=False)
        if window and window.size:
            room = min(room, window.size // 2)
            words = count_words(prompt)
            prompt_tokens = exchange.reply.prompt_tokens or _TOKENS_PER_WORD * words
            share_that_fits = _SAFE_SHARE_OF_ROOM * (window.size - room) / prompt_tokens
            if share_that_fits < 1:
                prompt = without_start(prompt, int((1 - share_that_fits) * words) + 1)
        return probe(self.run.backend, request, prompt, room)

    def _wanted_room(self, request: Request) -> int:
        length: int = request.generation.get("max_gen_toks", _USUAL_REPLY_LENGTH)
        if not self.run.backend.is_server:
            return _TIMES_LONGER_IN_PROCESS * length
        if self.run.prompting.chat_template:
            return max(_TIMES_LONGER_ON_A_SERVER * length, _ROOM_ON_A_CHAT_SERVER)
        return _TIMES_LONGER_ON_A_SERVER * length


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
