"""A question as a row: what `seekqa export` writes, and what a user's function is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..backends.tokens import TokenCounter
from ..data.qasper import Paper
from ..protocols.qasper import passage_ids, passages
from ..protocols.scoring import Doc
from ..records.generation import Generation, stops_of
from ..records.prompt import Prompt
from ..records.request import Row

_DIALOGUE_FIELDS = ("title", "background", "section_title", "passage")


@dataclass(frozen=True)
class RowMaker:
    """Makes one task's rows. It picks each field by name, so that no label can slip in."""

    records: Mapping[str, Any]  # the papers or dialogues, by id
    cluster_field: str
    generation: Generation
    ranking_of: Callable[[Doc], list[str] | None]  # the passages that the settings choose
    counter: TokenCounter | None  # if the user has named a tokenizer

    def row(self, doc: Doc, prompt: Prompt) -> Row:
        """The row of a doc as it is asked, that is within `history_turns` and `budget`."""
        row = {
            "id": doc["id"],
            "cluster": doc[self.cluster_field],
            "question": doc.get("question"),
            "prompt": prompt,
            "max_gen_toks": self.generation["max_gen_toks"],
            "until": stops_of(self.generation),
        }
        if self.counter:
            row["prompt_tokens"] = self.counter.encode(prompt).count
        if "items" in doc:
            row["items"] = doc["items"]
        row |= self._source_of(doc)
        ranking = self.ranking_of(doc)
        if ranking is not None:
            row["context"] = ranking
        return row

    def _source_of(self, doc: Doc) -> Row:
        """What a system needs of the paper or the dialogue to build a prompt of its own."""
        if doc.get("paper_id") in self.records:
            return _paper_fields(self.records[doc["paper_id"]])
        if doc.get("dialogue_id") in self.records:
            dialogue = self.records[doc["dialogue_id"]]
            fields = {key: dialogue[key] for key in _DIALOGUE_FIELDS}
            return fields | {"history": doc.get("history", [])}
        return {}


def _paper_fields(paper: Paper) -> Row:
    section_names = [
        section["name"]
        for section in paper["sections"]
        for paragraph in section["paragraphs"]
        if paragraph.strip()
    ]
    return {
        "title": paper["title"],
        "abstract": paper["abstract"],
        "passage_sections": section_names,
        "passages": passages(paper),
        "passage_ids": passage_ids(paper),
    }
