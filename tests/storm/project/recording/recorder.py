"""A bare multilang spout or bolt that writes down every message from its host."""

import json
import os
import sys
from pathlib import Path

IDS = [7, "seven", 2**40, 1.5, ["a", 1], {"k": "v"}]
VALUE = [None, True, -1, 2**70, 0.1, "é😀\n/", {"a": {"b": []}}]


def messages():
    for line in sys.stdin:
        assert next(sys.stdin) == "end\n"
        yield json.loads(line)


def send(**message):
    print(json.dumps(message), "end", sep="\n", flush=True)


def record(message):
    with Path(handshake["conf"]["out"], context["componentid"]).open("a") as file:
        file.write(json.dumps(message) + "\n")


def spout(message):
    if message["command"] == "next" and todo:
        send(command="emit", tuple=[len(todo), VALUE], id=todo.pop())
        if not todo:
            send(command="emit", tuple=["doomed"], stream="side", id="doomed")
    send(command="sync")


def bolt(message):
    if message["stream"] == "__heartbeat":
        send(command="sync")
    elif message["tuple"] == ["doomed"]:
        send(command="fail", id=message["id"])
    elif message["stream"] != "__tick":
        for stream in context["streams"]:
            send(command="emit", tuple=[1], stream=stream, anchors=[message["id"]])
        send(command="ack", id=message["id"])


incoming, todo = messages(), list(IDS)
handshake = next(incoming)
context = handshake["context"]
Path(handshake["pidDir"], str(os.getpid())).touch()
record({"handshake": handshake, "greeting": os.environ.get("GREETING")})
send(pid=os.getpid())
for message in incoming:
    if type(message) is list:
        record(message)
        continue
    if message.get("command") != "next" or todo:
        record(message)
    {"spout": spout, "bolt": bolt}[sys.argv[1]](message)
