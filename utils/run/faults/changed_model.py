"""The fault of a server at which more than one model answers."""

from ...records.model_args import is_another_name
from ...records.reply import Reply
from .fault import Exchange, Fault


class ChangedModel(Fault):
    """A provider moves an alias, or a proxy falls back, and the score would mix two models."""

    name = "a change of model"

    def in_reply(self, exchange: Exchange) -> str | None:
        evaluation = self.run.evaluation
        model = exchange.reply.model
        if evaluation.first_model is None:
            evaluation.first_model = model
        if not is_another_name(model, evaluation.first_model):
            return None
        return (
            f"The model changed from {evaluation.first_model} to {model}. Repeat the command once "
            "one model answers, or name a fixed version of it"
        )

    def spoils(self, kept: Reply) -> bool:
        """True if the reply came from another model than answers now."""
        if kept.model is None:
            return False
        return is_another_name(self.run.backend.answering_model(), kept.model)
