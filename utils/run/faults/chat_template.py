"""The fault of a task for chat models that is run without a chat template."""

from ..plan import Plan
from .fault import Fault


class MissingChatTemplate(Fault):
    """`qaspercut_chat` is worded for a chat model, and scores low as plain text."""

    name = "a missing chat template"

    def in_setup(self, plan: Plan) -> str | None:
        task = self.run.task
        if not task.expects_chat_template or self.run.prompting.chat_template:
            return None
        has_template = self.run.backend.has_chat_template()
        if has_template is False:  # A base model has none to apply.
            return None
        if has_template is None and task.is_in_family:  # The family's others may be what is wanted.
            return None
        return "It is worded for a chat model. Add --apply_chat_template"
