"""Storm's own storm.py under pystorm's names, so that one set of components runs on both."""

import storm


class Bolt(storm.BasicBolt):
    emit = staticmethod(storm.emit)


class Spout(storm.Spout):
    def nextTuple(self) -> None:
        self.next_tuple()

    def emit(self, values: list[object], tup_id: object = None, stream: str | None = None) -> None:
        storm.emit(values, stream=stream, id=tup_id)
