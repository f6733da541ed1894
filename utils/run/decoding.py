"""How the model is asked to write its replies, and what the signature says of that."""

from dataclasses import replace

from jinja2 import TemplateError

from ..backends.base import Backend, Sampling
from ..backends.tokens import BosTokens
from ..messages import SeekqaError, first_words_of
from ..records.generation import PLAIN_DECODING, Generation
from ..records.hashing import digest
from ..records.options import RunOptions
from ..records.prompt import ChatTemplate
from ..records.reply import Reply
from ..records.setting import UNKNOWN, as_word
from ..records.setup import Setup
from ..records.signature import generation_overrides, joined_names

_SHORTEST_CHAT = [{"role": "user", "content": "?"}]


class Decoding:
    """The generation arguments and the chat template of one run, as this backend needs them."""

    def __init__(self, backend: Backend, options: RunOptions, protocol: Generation) -> None:
        """`protocol` are the generation arguments of the task's YAML."""
        self._backend = backend
        self._protocol = protocol

        self.prompting = options.prompting
        if self.prompting.chat_template:
            template = backend.chat_template(self.prompting.chat_template)
            _require_working(template)
            self.prompting = replace(self.prompting, chat_template=template)

        self.generates_text = bool(options.generation)  # If false, it asks for likelihoods.
        self.meant: Generation = {}  # what the task and the user ask for
        self.sent: Generation = {}  # what makes the backend do that
        if self.generates_text:
            self.meant = backend.as_meant(options.generation)
            self.sent = backend.to_send(self.meant)

    @property
    def is_repeatable(self) -> bool:
        """Whether the same request gives the same reply: it is greedy, or has its seed in it."""
        sampling = self._sampling(self.sent)
        return sampling is None or sampling.seed_is_sent

    @property
    def is_sampled(self) -> bool:
        return self._sampling(self.sent) is not None

    def forced(self, replies: list[Reply]) -> Generation:
        """The arguments that the backend has overridden in giving these replies."""
        return self._backend.forced(self.meant, replies) if self.generates_text else {}

    def bos_tokens(self) -> BosTokens | None:
        """How many BOS tokens open each prompt. None if that is not known."""
        prompt = self._example_prompt()
        return None if prompt is None else self._backend.bos_tokens(prompt)

    def signed(self, setup: Setup, replies: list[Reply]) -> Setup:
        """The setup with its fields for how the model was asked for these replies."""
        forced = self.forced(replies)
        forced_words = [f"{key}={as_word(forced[key])}" for key in sorted(forced)]
        sampling = self._sampling(self.sent | forced)
        in_force = self._in_force(forced, is_sampled=sampling is not None)
        setup = replace(
            setup,
            system=digest(self.prompting.system_instruction),
            max_gen_toks=in_force.get("max_gen_toks"),
            gen_overrides=generation_overrides(in_force, self._protocol),
            forced=",".join(forced_words) or None,
            corrected=joined_names(self._corrections(replies)),
        )
        if sampling is not None:
            is_sampled = True if sampling.is_certain else UNKNOWN
            setup = replace(setup, sampling=is_sampled, sampling_seed=sampling.seed)
        bos = self.bos_tokens()
        if bos is not None and bos.sent != bos.usual:
            setup = replace(setup, bos=bos.sent)
        if self.prompting.chat_template:
            setup = self._with_template(setup)
        return setup

    def _sampling(self, sent: Generation) -> Sampling | None:
        return self._backend.sampling(sent) if self.generates_text else None

    def _in_force(self, forced: Generation, is_sampled: bool) -> Generation:
        """The arguments that shape the replies, and that no other field of the signature has."""
        in_force = {}
        for key, value in self._backend.secrets.without(self.meant).items():
            changes_nothing = key in PLAIN_DECODING and value == PLAIN_DECODING[key]
            is_sampling_seed = key == "seed" and is_sampled
            if not (key in forced or changes_nothing or is_sampling_seed):
                in_force[key] = value
        return in_force

    def _corrections(self, replies: list[Reply]) -> list[str]:
        """All that the pack has changed in the requests or in the replies."""
        corrections = []
        if self.generates_text:
            corrections += self._backend.corrections(self.meant)
        prompt = self._example_prompt()
        if prompt is not None and self._backend.corrects_bos(prompt):
            corrections.append("one BOS")
        for reply in replies:
            corrections += reply.corrections
        return corrections

    def _with_template(self, setup: Setup) -> Setup:
        arguments = self._backend.template_arguments()
        enable_thinking = arguments.pop("enable_thinking", None)
        return replace(
            setup,
            enable_thinking=None if enable_thinking is None else bool(enable_thinking),
            template_args=digest(arguments),
            template=digest(self._backend.template_source()),
        )

    def _example_prompt(self) -> str | None:
        """A text that opens as the run's prompts do. None if they are a chat server's messages."""
        if self.prompting.chat_template is None:
            return "?"
        prompt = self.prompting.chat_template(_SHORTEST_CHAT)
        return prompt if isinstance(prompt, str) else None


def _require_working(template: ChatTemplate) -> None:
    try:
        template(_SHORTEST_CHAT)
    except (ValueError, NotImplementedError, TemplateError) as error:
        raise SeekqaError(
            f"The model has no chat template that works ({first_words_of(error)}). Leave out "
            "--apply_chat_template, or name a tokenizer that has one in --model_args."
        ) from None
