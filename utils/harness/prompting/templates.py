"""Render a prompt's Jinja template. lm-eval would compile it anew for every prompt."""

from functools import cache

from jinja2 import TemplateError
from lm_eval.utils import env as jinja_environment

from ...messages import SeekqaError
from ...protocols.scoring import Doc

_compiled = cache(jinja_environment.from_string)


def rendered(template: str, doc: Doc, task: str) -> str:
    try:
        return str(_compiled(template).render(doc))
    except TemplateError as error:
        raise SeekqaError(
            f"{task}: `doc_to_text` failed ({error}). A doc has: {', '.join(doc)}."
        ) from None
