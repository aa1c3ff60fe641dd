"""Awkward values between every pair of dialects, in Python and in Node."""

import itertools
import json

import pytest

import third_party

PROGRAMS = {"python": {"python": "awkward.py"}, "node": {"command": "node awkward.js"}}
ENDS = [
    f"{language}-{dialect}" for language in PROGRAMS for dialect in ("json", "msgpack", "batch")
]
NOT_IN_JSON = ["bytes", "nan", "infinity", "number keys", "point", "buried"]
NOT_IN_MSGPACK = ["surrogate"]
NAMES = ["emoji", "big", "floats", "nested", *NOT_IN_JSON, *NOT_IN_MSGPACK]
FIELDS = ["name", "payload"]


def component(end, role):
    language, dialect = end.split("-")
    return PROGRAMS[language] | {"dialect": dialect, "env": {"ROLE": role}}


def order(project, orders):
    """A spout whose tuples each tell a sender which value to send, and on which stream."""
    (project.folder / "orders.json").write_text(json.dumps(orders))
    code = """
        import json
        class Orders(Spout):
            def initialize(self, conf, context):
                self.todo = json.load(open("orders.json"))
            def next_tuple(self):
                if not self.todo:
                    return self.done()
                sender, *values = order = self.todo.pop()
                self.emit(values, stream=sender, tup_id=order)
        Orders().run()
    """
    project.configure(serializations={"point": 20}, max_retries=1, message_timeout_secs=150)
    project.spout("orders", code, streams={it[0]: ["receiver", "name"] for it in orders})


def carries(end, name):
    return name not in (NOT_IN_JSON if end.endswith("json") else NOT_IN_MSGPACK)


def test_each_value_arrives_unchanged_or_fails_naming_its_field(project):
    senders, receivers = ([f"{side} {end}" for end in ENDS] for side in ("from", "to"))
    orders = list(itertools.product(senders, receivers, NAMES))
    order(project, orders)
    for end, sender in zip(ENDS, senders):
        inputs, streams = [{"from": "orders", "stream": sender}], dict.fromkeys(receivers, FIELDS)
        project.bolt(sender, inputs=inputs, streams=streams, **component(end, "Sender"))
    for end, receiver in zip(ENDS, receivers):
        inputs = [{"from": sender, "stream": receiver} for sender in senders]
        project.bolt(receiver, inputs=inputs, **component(end, "Judge"))
    project.run(status=1)

    possible = {it for it in orders if carries(it[0], it[2]) and carries(it[1], it[2])}
    assert sorted(project.records("arrivals")) == sorted([*it, True] for it in possible)
    letters = project.records("t.dead.jsonl")
    # A value that cannot be sent fails its order, and one that cannot be received fails itself.
    refused = [
        (it["bolt"], *it["tuple"])
        if it["from"] == "orders"
        else (it["from"], it["bolt"], it["tuple"][0])
        for it in letters
    ]
    assert sorted(refused) == sorted(set(orders) - possible)
    assert [it for it in letters if "payload" not in it["reason"]] == []


def check_custom_types_pass_through(project, relays):
    senders, names = ["python-batch", "node-msgpack"], ["point", "buried", "big"]
    order(project, list(itertools.product(senders, ["default"], names)))
    for end in senders:
        inputs = [{"from": "orders", "stream": end}]
        project.bolt(end, inputs=inputs, fields=FIELDS, **component(end, "Sender"))
    inputs = [{"from": sender} for sender in senders]
    for at, keys in enumerate(relays):
        project.bolt(f"relay{at}", inputs=inputs, fields=FIELDS, **keys)
        inputs = [{"from": f"relay{at}"}]
    for language in PROGRAMS:
        project.bolt(language, inputs=inputs, **component(f"{language}-batch", "Judge"))
    project.run()
    expected = [[language, name, True] for language in PROGRAMS for name in names] * len(senders)
    assert sorted(it[1:] for it in project.records("arrivals")) == sorted(expected)


def test_a_custom_type_passes_through_our_clients_with_no_codec(project):
    relays = [component(end, "Relay") for end in ENDS if not end.endswith("json")]
    check_custom_types_pass_through(project, relays)


@pytest.mark.external
def test_a_custom_type_passes_through_pystorm(project):
    (project.folder / "lines.txt").touch()
    pystorm = {
        "command": [str(third_party.pystorm_python()), "with_pystorm.py"],
        "env": {"ROLE": "Relay", "LIBRARY": "pystorm"},
        "dialect": "msgpack",
    }
    check_custom_types_pass_through(project, [pystorm])
