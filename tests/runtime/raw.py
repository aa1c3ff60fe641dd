"""A bare multilang client, for components that misbehave in ways that our clients prevent."""

import json
import os
import sys
from collections import deque

_early = deque()


def _read():
    lines = []
    while (line := sys.stdin.readline()) != "end\n":
        if not line:
            sys.exit(0)
        lines.append(line)
    return json.loads("".join(lines))


def read():
    return _early.popleft() if _early else _read()


def send(*messages):
    sys.stdout.write("".join(json.dumps(message) + "\nend\n" for message in messages))
    sys.stdout.flush()


def handshake():
    offered = read()
    send({"pid": os.getpid()})
    return offered


def emit(*values, **keys):
    send({"command": "emit", "tuple": values, "need_task_ids": False} | keys)


def emit_for_task_ids(*values, **keys):
    send({"command": "emit", "tuple": values} | keys)
    while isinstance(message := _read(), dict):
        _early.append(message)
    return message


def ack(tup):
    send({"command": "ack", "id": tup["id"]})


def fail(tup):
    send({"command": "fail", "id": tup["id"]})


def sync():
    send({"command": "sync"})


def tuples(greet=True):
    """Data and ticks. Heartbeats are answered on the way."""
    if greet:
        handshake()
    while True:
        if (tup := read())["stream"] == "__heartbeat":
            sync()
        else:
            yield tup


def commands():
    """A spout's commands. Each is answered once the loop's body has run."""
    handshake()
    while True:
        yield read()
        sync()


def record(name, value):
    with open(name, "a") as file:
        file.write(json.dumps(value) + "\n")


def first_time(name):
    try:
        os.close(os.open(name, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True
