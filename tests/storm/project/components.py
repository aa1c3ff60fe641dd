import json
import sys
from collections import Counter

from anybolt_client import Bolt, Spout


def record(component, name, value):
    with open(f"{component.out}/{name}", "a") as file:
        file.write(json.dumps(value) + "\n")


class Lines(Spout):
    def initialize(self, conf, context):
        self.out, self.todo = conf["out"], ["python", "to be or not to be"]

    def next_tuple(self):
        if self.todo:
            self.emit([line := self.todo.pop()], tup_id=line)
        else:
            self.done()

    def ack(self, line):
        record(self, "verdicts", ["ack", line])

    def fail(self, line):
        record(self, "verdicts", ["fail", line])
        self.todo.append(line)


class Guard(Bolt):
    def initialize(self, conf, context):
        self.doomed = {"python!", "script!"}

    def process(self, tup):
        if tup["word"] in self.doomed:
            self.doomed.remove(tup["word"])
            raise ValueError("once")
        self.emit(tup.values)


class Count(Bolt):
    def initialize(self, conf, context):
        self.out, self.totals = conf["out"], Counter()

    def process(self, tup):
        word = tup["word"]
        self.totals[word] += 1
        record(self, "counts", [word, self.totals[word]])


{"spout": Lines, "guard": Guard, "count": Count}[sys.argv[1]]().run()
