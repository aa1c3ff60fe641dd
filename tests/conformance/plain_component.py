"""A component as people write one by hand, with no library: `plain_component.py ROLE FAULT`."""

import json
import os
import sys
from collections import deque
from pathlib import Path

ROLE, FAULT = sys.argv[1:]
waiting = deque()


def read():
    lines = []
    for line in sys.stdin:
        if line == "end\n":
            return json.loads("".join(lines))
        lines.append(line)
    sys.exit()


def send(**message):
    os.write(1, f"{json.dumps(message)}\nend\n".encode())


def emit(**message):
    send(command="emit", **message)
    while FAULT != "expects-no-task-ids" and not isinstance(other := read(), list):
        if FAULT == "misreads-task-ids":
            return
        waiting.append(other)


def bolt(message):
    if message["stream"] == "__heartbeat":
        send(command="sync")
    elif message["stream"] != "__tick":
        if FAULT == "prints":
            print("got a tuple")
        for word in message["tuple"][0].split():
            emit(tuple=[word], anchors=[message["id"]])
        send(command="ack", id=message["id"])
        if FAULT == "exits":
            sys.exit()


def spout(message):
    if FAULT == "syncs-first":
        send(command="sync")
    if message["command"] == "next":
        emit(tuple=["a"], id=1)
        if FAULT == "exits":
            sys.exit()
    if FAULT != "syncs-first":
        send(command="sync")


Path(read()["pidDir"], str(os.getpid())).touch()
send(pid=os.getpid())
while True:
    (bolt if ROLE == "bolt" else spout)(waiting.popleft() if waiting else read())
