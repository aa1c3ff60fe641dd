"""The word count on pystorm, or on streamparse, whose runner imports these classes."""

import os
from importlib import import_module

import words

library = import_module(os.environ["LIBRARY"])


class Lines(library.Spout):
    def next_tuple(self):
        if words.todo:
            number = words.todo.pop()
            self.emit([words.LINES[number]], tup_id=number, need_task_ids=number % 2 == 0)

    def ack(self, number):
        words.record("ack", number)

    def fail(self, number):
        words.record("fail", number)


class Split(library.Bolt):
    def process(self, tup):
        if words.fails_this_time(tup.values.line):
            self.fail(tup)  # and pystorm then acks it
            return
        for word in tup.values.line.split():
            assert len(self.emit([word], need_task_ids=True)) == 1


class Count(library.Bolt):
    def process(self, tup):
        self.emit(words.count(tup.values.word))


class Raising(library.Bolt):
    def process(self, tup):
        if tup.values.line == "5" and not os.path.exists("raised"):
            open("raised", "w").close()
            raise ValueError("five is bad")
        self.emit(tup.values)


class Relay(library.Bolt):
    def process(self, tup):
        self.emit(tup.values)


class Batching(library.BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([len(tups)])


if __name__ == "__main__":
    globals()[words.ROLE](serializer=os.environ.get("ANYBOLT_DIALECT", "json")).run()
