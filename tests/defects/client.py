"""A small, correct multilang client. Its argument says whether it is the `bolt` or the `spout`.

The bolt emits the words of a line. The spout emits two lines. `table.py` breaks it in many ways.
"""

import json
import os
import sys

END = b"\nend\n"
LINES = ['say "héllo"', "and goodbye"]


class Wire:
    def __init__(self):
        self.unread, self.early = b"", []

    def receive(self):
        while END not in self.unread:
            self.unread += os.read(0, 1 << 20) or sys.exit()
        text, _, self.unread = self.unread.partition(END)
        return json.loads(text.decode())

    def read(self):
        return self.early.pop(0) if self.early else self.receive()

    def write(self, text):
        sys.stdout.buffer.write(text.encode() + END)
        sys.stdout.buffer.flush()

    def send(self, command, **keys):
        self.write(json.dumps({"command": command, **keys}, ensure_ascii=False))

    def log(self, text):
        self.send("log", msg=text)

    def emit(self, values, **keys):
        self.send("emit", tuple=values, **keys)
        while "task" not in keys and isinstance(message := self.receive(), dict):
            self.early.append(message)


def bolt(wire, tup, handshake):
    if tup["stream"] == "__heartbeat":
        wire.send("sync")
    elif tup["stream"] != "__tick":
        words = tup["tuple"][0].split()
        wire.log(f'the first word is "{words[0][:20]}"')
        for word in words:
            wire.emit([word], anchors=[tup["id"]])
        task = max(map(int, handshake["context"]["task->component"]))
        wire.emit([len(words)], anchors=[tup["id"]], stream="direct", task=task)
        wire.send("ack", id=tup["id"])


def spout(wire, message, handshake):
    command = message["command"]
    if command == "next" and LINES:
        wire.emit([LINES.pop(0)], id=len(LINES))
    wire.send("sync")


def main():
    wire = Wire()
    handshake = wire.read()
    open(os.path.join(handshake["pidDir"], str(os.getpid())), "w").close()
    wire.write(json.dumps({"pid": os.getpid()}))
    handle = {"bolt": bolt, "spout": spout}[sys.argv[1]]
    while True:
        handle(wire, wire.read(), handshake)


if __name__ == "__main__":
    main()
