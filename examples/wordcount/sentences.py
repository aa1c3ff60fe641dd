from collections import deque
from typing import Any

from anybolt_client import Spout

SENTENCES = [
    "a spout emits a tuple",
    "a bolt anchors what it emits and acks what it got",
    "the acker tells the spout when the whole tree is done",
    "a tuple that fails goes back to the spout",
]


class Sentences(Spout):
    """Emits each sentence with an id, and again if its tree fails."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.waiting = deque(range(len(SENTENCES)))

    def next_tuple(self) -> None:
        if self.waiting:
            number = self.waiting.popleft()
            self.emit([SENTENCES[number]], tup_id=number)
        else:
            self.done()

    def fail(self, tup_id: int) -> None:
        self.waiting.append(tup_id)


Sentences().run()
