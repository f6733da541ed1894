"""The fault of a server at which more than one model answers."""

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
        if model is None or model == evaluation.first_model:
            return None
        return (
            f"The model changed from {evaluation.first_model} to {model}. Repeat the command once "
            "one model answers, or name a fixed version of it"
        )

    def spoils(self, kept: Reply) -> bool:
        """True if the reply came from another model than answers now."""
        if kept.model is None:
            return False
        return self.run.backend.answering_model() not in (None, kept.model)
