"""Data files for tests, made from the bundled sample."""

import io
import json
import shutil
import tarfile
from pathlib import Path

from seekqa.data import sources
from seekqa.data.corpora import CORPORA
from seekqa.data.locations import SAMPLE_FOLDER

DEV, VAL, TRAIN = "qasper-dev-v0.3.json", "val_v0.2.json", "train_v0.2.json"
# Model-written, after the ways in which chat models word their replies.
REPLY_STYLES = json.loads((Path(__file__).parents[1] / "cases" / "reply_styles.json").read_bytes())


def styled(style, answer):
    return style.replace("{}", answer)  # other braces are literal


def load(corpus, split, data):
    loaded = sources.load(CORPORA[corpus], split, data)
    return loaded.records, loaded.file


def sample(name):
    return json.loads((SAMPLE_FOLDER / name).read_bytes())


def data_folder(folder, files=None):
    """A copy of the sample, with some files replaced, or removed where the content is None."""
    shutil.copytree(SAMPLE_FOLDER, folder)
    for name, content in (files or {}).items():
        (folder / name).unlink()
        if content is not None:
            (folder / name).write_text(json.dumps(content))
    return folder


def long_data(folder, sentences=600):
    """The sample with text added to the end of every paper and passage."""
    filler = " ".join(f"Note {i} cites a café in 東京 🙂." for i in range(sentences))
    papers, dialogues = sample(DEV), sample(VAL)
    for paper in papers.values():
        paper["full_text"].append({"section_name": "Appendix", "paragraphs": [filler]})
    for entry in dialogues["data"]:
        [body] = entry["paragraphs"]
        body["context"] = body["context"].replace(" CANNOTANSWER", f" {filler} CANNOTANSWER")
    return data_folder(folder, {DEV: papers, VAL: dialogues})


def tgz(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def columns(rows):
    return {key: [row[key] for row in rows] for key in rows[0]}


def hub_papers(name=DEV):
    return [
        paper
        | {
            "id": key,
            "full_text": columns(paper["full_text"]),
            "qas": columns([q | {"answers": columns(q["answers"])} for q in paper["qas"]]),
        }
        for key, paper in sample(name).items()
    ]


def hub_dialogues(name=VAL):
    return [
        {
            "dialogue_id": body["id"],
            "wikipedia_page_title": entry["title"],
            "background": entry["background"],
            "section_title": entry["section_title"],
            "context": body["context"],
            "turn_ids": [q["id"] for q in body["qas"]],
            "questions": [q["question"] for q in body["qas"]],
            "answers": {"texts": [[a["text"] for a in q["answers"]] for q in body["qas"]]},
            "orig_answers": {"texts": [q["orig_answer"]["text"] for q in body["qas"]]},
        }
        for entry in sample(name)["data"]
        for body in entry["paragraphs"]
    ]
