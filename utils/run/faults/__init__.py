"""The faults of a setup that would make a score wrong. A new one is one class, listed here."""

from .changed_model import ChangedModel
from .chat_template import MissingChatTemplate
from .cut_prompts import CutPrompts, RefusedLongPrompts
from .fault import Fault
from .reasoning import ReasoningInText, ReasoningWithoutAnswer, UnfinishedReasoning
from .shots import NoShotFits
from .text import GarbledReplies, TextAfterEnd
from .uncounted_cut import UncountedCut
from .weights import UnloadedWeights

# They are looked for in this order. Reasoning is set apart first, since it may hold a stop string.
FAULTS: list[type[Fault]] = [
    UnloadedWeights,
    MissingChatTemplate,
    NoShotFits,
    ReasoningInText,
    TextAfterEnd,
    ChangedModel,
    RefusedLongPrompts,
    GarbledReplies,
    CutPrompts,
    UncountedCut,
    ReasoningWithoutAnswer,
    UnfinishedReasoning,
]
