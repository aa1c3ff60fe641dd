"""Tuples like those of `source.py`, made so cheaply that the next bolt is what is timed.

It speaks the batch dialect itself, since it repeats the packed bytes of all values but the number.
"""

import json
import os
import sys
from importlib import import_module

import msgpack

from anybolt_bridge.framing import JSON_END, BatchFrames, length_prefixed


def send(kind: str, **keys: object) -> None:
    sys.stdout.buffer.write(length_prefixed(msgpack.packb({"type": kind, **keys})))


del os.environ["ANYBOLT_STDIO"]  # or the client, which that file imports, would take the pipes
source = import_module("source")

hello = json.loads(sys.stdin.buffer.readline())
sys.stdin.buffer.readline()
reply = {"pid": os.getpid(), "anybolt": {"version": 1, "dialect": "batch"}}
sys.stdout.buffer.write(json.dumps(reply).encode() + JSON_END)
sys.stdout.flush()

task, total = hello["context"]["taskid"], hello["conf"]["bench.count"]
extras = source.SHAPES[hello["conf"]["bench.shape"]]
constants = list(map(msgpack.packb, [source.KEYS[1], *extras]))
frames, emitted = BatchFrames(sys.maxsize), 0
while data := sys.stdin.buffer.read1():
    for request in map(msgpack.unpackb, frames.feed(data)):
        if request["type"] == "next" and (count := min(request["count"], total - emitted)):
            header = msgpack.Packer().pack_array_header(count)
            columns = [msgpack.packb([*range(emitted, emitted + count)])]
            columns += [header + it * count for it in constants]
            send(
                "emit", task=task, stream="default", count=count, columns=columns, first=emitted + 1
            )
            emitted += count
        elif request["type"] == "next":
            send("done", task=task)
        send("sync", count=1)
    sys.stdout.flush()
