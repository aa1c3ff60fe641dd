"""Requests with one id take turns, since a coordinated bolt tells them apart only by their ids."""

from collections import deque

import numpy as np

from anybolt.core.executors.roots import Roots
from anybolt_bridge.errors import BadValueError

_Id = tuple[str, bytes]


class Turns:
    def __init__(self) -> None:
        self._open: dict[_Id, deque[Roots]] = {}  # for each, the requests that wait for it

    def begin(self, requests: Roots) -> Roots:
        """Return those whose turn it is. `end` gives the others theirs."""
        requests.has_turn, going = True, []
        for row, id_ in enumerate(_ids(requests)):
            if id_ in self._open:
                self._open[id_].append(requests.take(slice(row, row + 1)))
                requests.source.waiting_turn += 1
            else:
                self._open[id_] = deque()
                going.append(row)
        return requests.take(np.array(going, np.intp))

    def end(self, requests: Roots) -> list[Roots]:
        """This try of each is over. Return the requests that go next."""
        if not requests.has_turn:
            return []
        requests.has_turn, going = False, []
        for id_ in _ids(requests):
            if waiting := self._open.get(id_):
                going.append(waiting.popleft())
                going[-1].source.waiting_turn -= 1
            else:
                self._open.pop(id_, None)
        return going

    def give_up(self) -> list[Roots]:
        waiting = [request for requests in self._open.values() for request in requests]
        self._open.clear()
        for request in waiting:
            request.source.waiting_turn = 0
        return waiting


def _ids(requests: Roots) -> list[_Id]:
    spout = requests.source.executor.name
    return [(spout, _packed_id(requests, row)) for row in range(requests.count)]


def _packed_id(requests: Roots, row: int) -> bytes:
    try:
        return b"".join(it.take(slice(row, row + 1)).packed() for it in requests.rows.columns[:1])
    except BadValueError:  # only classic clients can carry it; to share a turn is always safe
        return b""
