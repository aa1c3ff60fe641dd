"""The manual's word count, and ways to feed it and to read its state."""

import json
import re

from runtime.project import Project
from support import REPO, anybolt

MANUAL = (REPO / "docs/state.md").read_text()
PROGRAMS = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.S))
BY_WORD = {"from": "words", "grouping": "fields", "by": ["word"]}


def word_count(folder, program="count.py"):
    project = Project(folder)
    project.topology["state"] = "state"
    (folder / "in.jsonl").touch()
    options = {"with": {"path": "in.jsonl", "format": "jsonl"}}
    project.spout("words", use="read_file", fields=["word", "file", "offset"], **options)
    keys = {"fields": ["word", "total"], "tasks": 4, "stateless": True}
    project.bolt("count", PROGRAMS[program], inputs=[BY_WORD], **keys)
    project.sink()
    return project


def append(path, records):
    with open(path, "a") as file:
        file.write("".join(json.dumps(record) + "\n" for record in records))


def feed(project, words):
    append(project.folder / "in.jsonl", ({"word": word} for word in words))


def follow(project, on=True):
    for spout in project.topology["spouts"].values():
        spout["with"]["follow"] = on


def dump(directory, *options):
    text = anybolt("state", "dump", directory, *options).stdout
    return [json.loads(line) for line in text.split("\n")[1:-2]]


def totals(directory, component="count"):
    lines = [line for line in dump(directory, "-c", component) if type(line.get("key")) is str]
    found = {line["key"]: line["value"] for line in lines}
    assert len(found) == len(lines), "two tasks hold one key"
    return found
