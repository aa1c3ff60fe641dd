import words

import storm


class Lines(storm.Spout):
    def nextTuple(self):
        if words.todo:
            number = words.todo.pop()
            storm.emit([words.LINES[number]], id=number)

    def ack(self, number):
        words.record("ack", number)

    def fail(self, number):
        words.record("fail", number)


class Split(storm.BasicBolt):
    def process(self, tup):
        if words.fails_this_time(tup.values[0]):
            raise ValueError("once")
        for word in tup.values[0].split():
            storm.emit([word])


class Count(storm.BasicBolt):
    def process(self, tup):
        storm.emit(words.count(tup.values[0]))


class Direct(storm.BasicBolt):
    def process(self, tup):
        storm.emit(tup.values, directTask=3)


globals()[words.ROLE]().run()
