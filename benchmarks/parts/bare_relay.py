"""The simplest client that passes tuples on: one message for each emit, and one for each ack.

The argument is its dialect, `json` or `batch`. It writes once for each read.
"""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import msgpack

END = b"\nend\n"
pack = msgpack.Packer().pack
Message = dict[str, Any]


def in_json(unread: bytes) -> tuple[list[bytes], bytes]:
    *texts, rest = unread.split(END)
    replies = [reply for text in texts for reply in answer_json(json.loads(text))]
    return [json.dumps(reply).encode() + END for reply in replies], rest


def answer_json(message: Message) -> Iterator[Message]:
    if message["stream"] == "__heartbeat":
        yield {"command": "sync"}
        return
    row = {"tuple": message["tuple"], "anchors": [message["id"]], "need_task_ids": False}
    yield {"command": "emit", **row}
    yield {"command": "ack", "id": message["id"]}


def in_batch(unread: bytes) -> tuple[list[bytes], bytes]:
    frames, at = [], 0
    while (stop := at + 4 + int.from_bytes(unread[at : at + 4])) <= len(unread):
        frames += map(pack, answer_batch(msgpack.unpackb(unread[at + 4 : stop])))
        at = stop
    return [len(frame).to_bytes(4) + frame for frame in frames], unread[at:]


def answer_batch(message: Message) -> Iterator[Message]:
    if message["type"] == "tuples":
        emit = {"type": "emit", "task": message["task"], "stream": "default", "count": 1}
        rows = zip(*map(msgpack.unpackb, message["columns"]))
        for serial, row in enumerate(rows, message["first"]):
            yield {**emit, "base": serial, "columns": [pack([value]) for value in row]}
            yield {"type": "ack", "ranges": [serial, serial + 1]}
    yield {"type": "sync", "count": 1}


def main(dialect: str) -> None:
    unread = b""
    while END not in unread:
        unread += os.read(0, 1 << 16)
    unread = unread.partition(END)[2]
    accepted = {"anybolt": {"version": 1, "dialect": "batch"}} if dialect == "batch" else {}
    replies = [json.dumps({"pid": os.getpid(), **accepted}).encode() + END]
    while True:
        sys.stdout.buffer.write(b"".join(replies))
        sys.stdout.buffer.flush()
        if not (data := os.read(0, 1 << 16)):
            return
        replies, unread = (in_batch if dialect == "batch" else in_json)(unread + data)


main(sys.argv[1])
