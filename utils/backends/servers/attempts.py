"""One attempt at a batch of requests: post its body, and read the replies in the response."""

import asyncio
from dataclasses import dataclass, replace
from http import HTTPStatus

from ...adapter.model_types import ApiModel
from ...messages import SeekqaError
from ...records.credentials import Secrets
from ...records.generation import Generation
from ...records.reply import Reply
from ...records.request import Request
from ...records.responses import error_words, replies_in
from ..lm_eval_backend import reply_of
from .bodies import BodyMaker
from .client import Connection, Json
from .failures import Failure
from .kinds.kind import Body, ServerKind
from .sending import Sender

# If a server refuses one of these two names for the reply length, it gets the other.
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# The fields that a request can do without. The run then applies the stop strings itself, and its
# signature says if the server chose the temperature.
_DISPENSABLE = {"stop", "stop_sequences", "temperature", "seed", *_OTHER_NAME}
_DISPENSABLE |= {"repetition_penalty", "repeat_penalty"}
_TOKEN_IDS = "token ids"  # It stands among the refused fields, if the server takes only text.
_OF_A_WRONG_SHAPE = (400, 422, 500)


@dataclass(frozen=True)
class Attempter:
    """Sends batches over one open connection."""

    api: ApiModel
    kind: ServerKind
    bodies: BodyMaker
    connection: Connection | None  # None if the API backend has its own way to post
    secrets: Secrets
    sender: Sender  # which remembers the fields that the server has refused
    has_own_parser: bool  # whether a user's subclass has its own way to read a response
    client_arguments: Generation  # for each call of a backend that has its own way to post

    async def send(self, batch: list[Request]) -> list[Reply]:
        """A reply for each request, or a `Failure`. A server that refuses token ids gets text."""
        if not self.bodies.sends_token_ids:
            return await self._send_with(self.bodies, batch)
        if _TOKEN_IDS not in self.sender.refused_fields:
            try:
                return await self._send_with(self.bodies, batch)
            except Failure as failure:
                # Servers have no common words for it. But they refuse ids from the first request
                # on.
                may_be_for_ids = failure.status in _OF_A_WRONG_SHAPE and not failure.is_too_long
                if self.sender.has_had_answer or not may_be_for_ids:
                    raise
        replies = await self._send_with(replace(self.bodies, sends_token_ids=False), batch)
        self.sender.refused_fields.add(_TOKEN_IDS)
        return [reply.corrected(f"no {_TOKEN_IDS}") for reply in replies]

    async def _send_with(self, bodies: BodyMaker, batch: list[Request]) -> list[Reply]:
        """If the server refuses a field by name, the batch is sent again without it."""
        whole_body = bodies.body([request.prompt for request in batch], batch[0].generation)
        left_out = sorted(self.sender.refused_fields & whole_body.keys())
        body = _without_fields(whole_body, left_out)
        try:
            response = await self._post(bodies, body, batch)
        except Failure as failure:
            field = self._field_at_fault(failure, body, left_out)
            if field is None:
                raise
            self.sender.refused_fields.add(field)
            return await self._send_with(bodies, batch)
        corrections = [f"no {field}" for field in left_out]
        return [reply.corrected(*corrections) for reply in self._replies_in(response, batch)]

    def _field_at_fault(self, failure: Failure, body: Body, left_out: list[str]) -> str | None:
        """The field of `body` without which the request should be sent again, if there is one."""
        # If both names for the reply length are refused, there is no third to try.
        substitutes = {_OTHER_NAME.get(field) for field in left_out}
        candidates = [key for key in body if key in _DISPENSABLE and key not in substitutes]
        field = failure.refused_field(candidates)
        # Once a request has worked, its fields are not at fault, whatever an error's words are.
        if field not in self.sender.refused_fields and self.sender.has_had_answer:
            return None
        return field

    async def _post(self, bodies: BodyMaker, body: Body, batch: list[Request]) -> Json:
        try:
            if self.connection is not None:
                posting = self.kind.posting(body)
                return await self.connection.post(posting.body, posting.path)
            generation = batch[0].generation
            inputs = bodies.inputs([request.prompt for request in batch], generation)
            arguments = self.client_arguments | generation
            return await asyncio.to_thread(
                self.api.model_call, messages=inputs, generate=True, gen_kwargs=arguments
            )
        except (Failure, SeekqaError, AssertionError):
            raise
        except Exception as error:  # Each client library has errors of its own.
            raise without_secrets(Failure.of_error(error), self.secrets) from None

    def _replies_in(self, response: Json, batch: list[Request]) -> list[Reply]:
        """A response with status 200 is a `Failure` too, unless it has a reply for each request."""
        replies = self._parse(response, batch)
        if len(replies) < len(batch):
            raise Failure(HTTPStatus.OK, "too few replies")
        for reply in replies:
            if reply.error:
                failure = Failure(HTTPStatus.OK, reply.error, ending=reply.ending)
                raise without_secrets(failure, self.secrets)
        if not self.has_own_parser and all(_shows_no_work(reply) for reply in replies):
            words = "an empty reply, with no count of tokens"
            raise Failure(HTTPStatus.OK, words, empty_reply=replies[0])
        return replies[: len(batch)]

    def _parse(self, response: Json, batch: list[Request]) -> list[Reply]:
        if self.has_own_parser:
            prompts = [request.prompt for request in batch]
            texts = self.api.parse_generations(outputs=response, contexts=prompts)
            return [reply_of(text) for text in texts]
        replies = replies_in(response)
        return replies or [Reply(error=f"a response of an unknown shape: {error_words(response)}")]


def _shows_no_work(reply: Reply) -> bool:
    """Whether nothing in it shows that a model has run. A proxy whose provider fails sends such."""
    has_spent_tokens = reply.prompt_tokens or reply.reply_tokens or reply.ending == "length"
    return not reply.text and reply.reasoning is None and not has_spent_tokens


def without_secrets(failure: Failure, secrets: Secrets) -> Failure:
    """A server's error may repeat the key that it was sent."""
    return replace(failure, words=secrets.hidden(failure.words))


def _without_fields(body: Body, refused: list[str]) -> Body:
    """The body without the refused fields. The reply length stays, under its other name."""
    kept = {key: value for key, value in body.items() if key not in refused}
    renamed = {_OTHER_NAME[key]: body[key] for key in refused if key in _OTHER_NAME}
    return kept | renamed
