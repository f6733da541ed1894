"""Convert between the pack's `Request` and lm-eval's `Instance`."""

from copy import deepcopy
from dataclasses import dataclass, field

from lm_eval.api.instance import Instance

from ..records.request import Choice, Request


@dataclass
class _PacksInstance(Instance):
    """An instance that knows the request that it was made from."""

    request: Request | None = field(default=None, repr=False)


def to_instance(request: Request) -> Instance:
    """The request as lm-eval's backends and filters take it, with any results that it has."""
    prompt, details = request.arguments
    return _PacksInstance(
        request_type="loglikelihood" if request.choice else "generate_until",
        doc=request.doc,
        arguments=(prompt, deepcopy(details)),  # Some backends take keys out of what they get.
        idx=request.choice.place if request.choice else 0,
        metadata=(request.task, request.number, request.repeats),
        resps=request.responses,
        filtered_resps=request.filtered,
        request=request,
    )


def request_behind(instance: Instance) -> Request | None:
    """The request that an instance was made from. None for an instance of any other task."""
    return instance.request if isinstance(instance, _PacksInstance) else None


def to_request(instance: Instance, cluster: str) -> Request:
    """The request for an instance that one of lm-eval's own tasks has built."""
    prompt, details = instance.args
    is_choice = instance.request_type == "loglikelihood"
    return Request(
        prompt,
        generation={} if is_choice else details,
        choice=Choice(instance.idx, details) if is_choice else None,
        repeats=instance.repeats,
        task=instance.task_name,
        doc=instance.doc,
        number=instance.doc_id,
        cluster=cluster,
    )
