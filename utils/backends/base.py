"""What a run needs of a backend. Nothing here depends on lm-eval."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from ..messages import SeekqaError
from ..records.credentials import Secrets
from ..records.generation import Generation
from ..records.model_args import model_name_in
from ..records.prompt import ChatTemplate
from ..records.reply import Reply
from ..records.request import Request
from ..records.setting import UNKNOWN
from ..records.setup import Setup
from .counting import PromptCounter
from .jobs import Job, Receiver
from .model_args import FoundTokenizer, ModelArgs
from .shared import SharedByTasks
from .tokens import BosTokens

Item = TypeVar("Item")


class WindowLearned(SeekqaError):
    """A server has refused a prompt, and named its window. The backend now knows that window."""


@dataclass(frozen=True)
class Window:
    """How many tokens a backend can take, and how they are counted."""

    counter: PromptCounter
    size: int | None  # as the user knows it and the signature has it; None if it is not known
    with_reply: int | None = None  # the limit on prompt and reply together
    prompt_only: int | None = None  # the limit on the prompt alone
    cuts: bool = True  # whether lm-eval's class cuts a longer prompt, or sends it on

    def room(self, reply_length: int) -> int | None:
        """The most tokens of a prompt whose reply may be this long. None if there is no limit."""
        limits = []
        if self.prompt_only is not None:
            limits.append(self.prompt_only)
        if self.with_reply is not None:
            limits.append(self.with_reply - reply_length)
        return min(limits, default=None)


class Sampling(NamedTuple):
    """That a backend samples, as the signature records it."""

    is_certain: bool = True  # If false, the backend may also decode greedily.
    seed: str = UNKNOWN
    seed_is_sent: bool = False  # If true, each request has the seed, and can so be repeated.


class Backend(ABC):
    """A model, as one task sees it. The defaults are those of a model of which nothing is known."""

    knows_its_cuts = False  # whether the pack can tell if it cuts prompts
    is_server = False
    takes_rows = False  # whether it is asked with a request's `row`, and not with its prompt
    is_local = False  # whether the model runs in this process, where the pack sees all its tokens
    rank = 0  # which of the processes that share the run this is

    def __init__(self, given: ModelArgs, shared: SharedByTasks) -> None:
        self.given = given
        self.shared = shared

    @cached_property
    def secrets(self) -> Secrets:
        """The keys and passwords that it was given, which nothing that is saved may hold."""
        return Secrets()

    # Which model it is

    def model_name(self) -> str | None:
        return model_name_in(self.given.args)

    @abstractmethod
    def identity(self) -> list[object]:
        """Which model was asked for, with all arguments that may make its replies other ones."""

    @abstractmethod
    def weights(self) -> list[object]:
        """What changes when other weights take the place of this model's."""

    def trusts_kept_replies(self) -> bool:
        """Whether a reply that an earlier run has kept under this identity may serve again."""
        return True

    def may_change_unseen(self) -> bool:
        """Whether it could give other replies than before, with the same identity and weights."""
        return self.is_server

    def answering_model(self) -> str | None:
        """The name under which a server answers at present."""
        return None

    def address(self) -> str | None:
        """A server's host and port."""
        return None

    def facts(self) -> dict[str, str | None]:
        """What else a run saves of it."""
        return {}

    def signed(self, setup: Setup) -> Setup:
        """The run's setup, without any claim that does not hold for this backend."""
        return setup

    # How it reads a prompt

    def window(self, is_capped: bool) -> Window | None:
        """None if prompts cannot be counted. `is_capped` says that the task sets a `window`."""
        return None

    def states_its_window(self) -> bool:
        """Whether a server has stated the window itself, so that it cuts no prompt that fits."""
        return False

    def tokenizer(self, may_fetch: bool) -> FoundTokenizer:
        """The model's tokenizer. `may_fetch` allows a look on the Hub, under a served name."""
        return self.given.tokenizer()

    def template_source(self) -> object:
        """The text of the model's chat template, if the pack can see it."""
        return None

    def has_chat_template(self) -> bool | None:
        """None if that is not known."""
        return None

    def template_arguments(self) -> dict[str, object]:
        """What the user passes to the chat template, such as `enable_thinking`."""
        arguments: dict[str, object] = {}
        enable_thinking = self.option("enable_thinking")
        if enable_thinking is not None:
            arguments["enable_thinking"] = enable_thinking
        more = self.option("chat_template_args")
        if isinstance(more, dict):
            arguments |= more
        return arguments

    def chat_template(self, stock: ChatTemplate) -> ChatTemplate:
        """The template to build prompts with, given the one that lm-eval offers."""
        return stock

    def bos_tokens(self, prompt: str) -> BosTokens | None:
        """How many BOS tokens it puts before this prompt. None if that is not known."""
        return None

    def corrects_bos(self, prompt: str) -> bool:
        """Whether it sends another number of BOS tokens than lm-eval's class would."""
        return False

    # How it writes a reply

    def as_meant(self, generation: Generation) -> Generation:
        """What the user plainly meant by these arguments."""
        return generation

    def to_send(self, generation: Generation) -> Generation:
        """The arguments to send, so that the backend decodes as `generation` asks."""
        return generation

    def corrections(self, generation: Generation) -> list[str]:
        """In words, each default of the backend that is turned off to keep to `generation`."""
        return []

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        """The arguments that the backend overrides, whatever is sent."""
        return {}

    def sampling(self, sent: Generation) -> Sampling | None:
        """None if it decodes greedily with these arguments."""
        return None

    @property
    def think_end_token(self) -> str | int | None:
        """The text or token id that ends the model's reasoning, if the user has named one."""
        token = self.option("think_end_token")
        return token if isinstance(token, str | int) else None

    @property
    def hides_reasoning(self) -> bool:
        """Whether it applies `think_end_token` itself, where the pack cannot see."""
        return False

    def may_reason_unannounced(self) -> bool:
        """Whether a reply may be reasoning although neither it nor its prompt opens with a tag."""
        return True

    def option(self, name: str) -> object:
        """The value in force of one of the model args."""
        return self.given.get(name)

    # How it is asked

    @property
    def shares_prefixes(self) -> bool:
        """Whether prompts on one text cost less if they are asked in one call."""
        return False

    @abstractmethod
    def ask(self, jobs: list[Job], receiver: Receiver, filler: Request) -> None:
        """Hand `receiver` the result of each job, and of each job that follows from those.

        With several ranks, all must call this. One that has no job left asks `filler` instead.
        """

    @abstractmethod
    def probe(self, request: Request | None, filler: Request) -> Reply:
        """The reply to a request that only tests the backend, and so is not kept.

        With several ranks, all must call this, with None if they have nothing to test.
        """

    def holds_on_any_rank(self, condition: bool) -> bool:
        """Whether any of the ranks gives true. All of them must call this."""
        return condition

    def of_all_ranks(self, items: list[Item]) -> list[Item]:
        """The items of all ranks together on the first rank, and nothing on the others."""
        return items
