import words
from pyleus.storm import Bolt, SimpleBolt, Spout


class Lines(Spout):
    def next_tuple(self):
        if words.todo:
            number = words.todo.pop()
            self.emit([words.LINES[number]], tup_id=number)

    def ack(self, number):
        words.record("ack", number)

    def fail(self, number):
        words.record("fail", number)


class Split(Bolt):
    def process_tuple(self, tup):
        if words.fails_this_time(tup.values[0]):
            self.fail(tup)
            return
        for word in tup.values[0].split():
            self.emit([word], anchors=[tup])
        self.ack(tup)


class Count(SimpleBolt):
    def process_tuple(self, tup):
        self.emit(words.count(tup.values[0]), anchors=[tup])


class Direct(SimpleBolt):
    def process_tuple(self, tup):
        self.emit(tup.values, anchors=[tup], direct_task=3)


globals()[words.ROLE]().run()
