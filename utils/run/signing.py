"""Put together what is saved with a run's scores, and tell the user of its marks."""

from ..backends.base import Backend
from ..messages import log, printable
from ..records.findings import Finding, count_states, warnings_of
from ..records.model_args import is_another_name
from ..records.outcome import Metadata, SignedResult
from ..records.question import Question
from ..records.reply import tokens_text
from ..records.setup import Setup
from ..records.states import review
from .decoding import Decoding
from .task import Task

_IDS_LISTED = 5


def signed_result(
    task: Task, backend: Backend, decoding: Decoding, setup: Setup, questions: list[Question]
) -> SignedResult:
    """`setup` is the one that was in force, and `questions` are those of all ranks."""
    review(questions, task.description.headline, setup.shots)
    findings = count_states(questions, task.description.headline)

    metadata = task.saved_metadata(setup, questions, findings)
    # lm-eval saves none of this for a model that it is given as an object.
    metadata["model"] = setup.model_name or backend.model_name()
    metadata["backend_model"] = backend.model_name()
    metadata["server"] = backend.address()
    metadata |= backend.facts()
    bos = decoding.bos_tokens()
    metadata["bos_tokens"] = bos.sent if bos else None

    _log(task, setup, findings, metadata)
    _log_failed(task, questions)
    return SignedResult(
        alias=_alias(task, setup, findings, metadata),
        shots=setup.shots,
        generation=backend.secrets.without(decoding.meant),
        metadata=metadata,
    )


def _log(task: Task, setup: Setup, findings: list[Finding], metadata: Metadata) -> None:
    if setup.fault_mark:
        log.warning(f"{task.task_name}: {setup.fault_mark}.")
    for warning in warnings_of(findings, task.format_advice):
        log.warning(f"{task.task_name}: {warning}")
    if metadata["tokens"]["questions"]:
        log.info(f"{task.task_name}: {tokens_text(metadata['tokens'])}.")
    log.info(f"Signature: {metadata['signature']}")


def _log_failed(task: Task, questions: list[Question]) -> None:
    failed = [
        str(question.id or question.number) for question in questions if question.received.error
    ]
    if failed:
        more = ", ..." if len(failed) > _IDS_LISTED else ""
        log.warning(
            f"{task.task_name}: no reply to {printable(', '.join(failed[:_IDS_LISTED]))}{more}. "
            "Repeat the command to ask only those again."
        )


def _alias(task: Task, setup: Setup, findings: list[Finding], metadata: Metadata) -> str:
    """The task's name with all marks of its score, as lm-eval's table is pasted into papers."""
    marks = []
    if setup.label:
        marks.append(setup.label)
    if setup.split != "validation":
        marks.append(f"{setup.split} split")
    if setup.origin != "official":
        marks.append(f"{setup.origin} data")
    if is_another_name(metadata["answered_by"], asked=metadata["backend_model"]):
        marks.append(f"answered by {printable(metadata['answered_by'])}")
    if setup.fault_mark:
        marks.append(setup.fault_mark)
    marks += [str(finding) for finding in findings if finding.marks_the_score]

    name = task.shown_name
    if task.description.remarks:
        name += f" ({task.description.remarks})"
    return name + "".join(f" [{mark}]" for mark in marks)
