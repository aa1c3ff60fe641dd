"""What the word counts in Python share, whatever their client."""

import json
import os
from collections import Counter
from pathlib import Path

ROLE = os.environ["ROLE"]
LINES = Path("lines.txt").read_text("utf-8").splitlines()
todo = list(range(len(LINES)))
totals = Counter()
_doomed = {"doomed line"}


def record(verdict, number):
    with open("verdicts", "a") as file:
        file.write(json.dumps([verdict, number]) + "\n")
    if verdict == "fail":
        todo.append(number)


def fails_this_time(line):
    doomed = line in _doomed
    _doomed.discard(line)
    return doomed


def count(word):
    totals[word] += 1
    return [word, totals[word]]
