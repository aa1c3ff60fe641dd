"""The tuples of `source.py`, at a small part of its cost, so that the next bolt is what is timed.

It speaks the batch dialect itself, since it repeats the packed bytes of the values that never vary.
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
extras = [msgpack.packb(value) for value in source.SHAPES[hello["conf"]["bench.shape"]]]
frames, emitted = BatchFrames(sys.maxsize), 0
while data := sys.stdin.buffer.read1():
    for request in map(msgpack.unpackb, frames.feed(data)):
        if request["type"] == "next" and (count := min(request["count"], total - emitted)):
            start, header = (
                emitted % (len(source.KEYS) // 2),
                msgpack.Packer().pack_array_header(count),
            )
            varying = [*range(emitted, emitted + count)], source.KEYS[start : start + count]
            columns = [*map(msgpack.packb, varying), *(header + it * count for it in extras)]
            send(
                "emit", task=task, stream="default", count=count, columns=columns, first=emitted + 1
            )
            emitted += count
        elif request["type"] == "next":
            send("done", task=task)
        send("sync", count=1)
    sys.stdout.flush()
