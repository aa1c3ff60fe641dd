"""The quick ways to make, write and read dead letters give what the plain ones do."""

import json
import random
from itertools import count

import numpy as np

from anybolt.core.arrays import runs
from anybolt.core.executors.groups import in_groups
from anybolt.core.records import DeadLetters, Envelope, InFlight
from anybolt.state.dead_letters import as_lines
from anybolt.state.json_rows import as_json, from_json, joined
from anybolt.state.letter import parse
from anybolt_bridge.columns import Column, PackedRows, Rows

KINDS = [
    ["", "a", 'é"\n', "\U0001f600" * 40],
    [0, -1, 300, 2**63, 2**64, -(2**70), 0.1, 1e22, -0.0, 5e-324],
    [None, True, "\ud800", 1, float("inf"), b"\xff", [1, {"a": None}], {1: 2}],
]


def test_groups_keep_their_order_and_only_those_of_one_family_are_joined():
    rng = np.random.default_rng(1)
    for trial in range(500):
        labels = rng.integers(0, 6, rng.integers(1, 12))
        families, rows = rng.integers(0, 3, 6)[labels], rng.integers(1, 3, len(labels)).cumsum()
        plain = [np.flatnonzero(labels == it) for it in set(labels)]
        if is_numbered := trial % 2:
            plain = [rows.searchsorted(run) for at in plain for run in runs(rows[at])]
        expected = []
        for at in sorted(it.tolist() for it in plain):
            if expected and 0 < families[at[0]] == families[expected[-1][0]]:
                expected[-1] += at
            else:
                expected.append(at)
        found = in_groups(labels, families, rows if is_numbered else None)
        assert [it.tolist() for it in found] == expected


def test_lines_are_plain_json_and_come_back_as_the_same_rows():
    rng = random.Random(1)
    for _ in range(300):
        size, width, rejected = rng.randint(1, 4), rng.randint(0, 3), rng.random() < 0.3
        columns = [Column(values=rng.choices(rng.choice(KINDS), k=size)) for _ in range(width)]
        rows, reasons = PackedRows.of(Rows(size, columns, 0)), rng.choices(KINDS[0], k=size)
        envelope = Envelope(("a", 0), "s", tuple("xyz"[:width]), ("b", 1))
        letters = DeadLetters(envelope, rows, reasons, rejected)
        lines = as_lines([letters], map(str, count())).splitlines()
        head = {"bolt": "b", "task": 1, "from": "a", "stream": "s", "fields": envelope.fields}
        for at, (line, row) in enumerate(zip(lines, as_json(rows), strict=True)):
            tail = {"reason": reasons[at], "time": parse(line).time}
            tail |= {"rejected": True} if rejected else {}
            assert line.decode() == json.dumps(head | row | tail | {"id": str(at)})
        back = joined(InFlight(envelope, from_json(it.values, [])) for it in map(parse, lines))
        tuples = [row for each in back for row in each.rows.unpacked().tuples()]
        assert repr(tuples) == repr(list(rows.unpacked().tuples()))
