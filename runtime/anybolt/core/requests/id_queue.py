"""Requests with one id take turns, since a coordinated bolt tells them apart only by their ids."""

from collections import deque

import numpy as np

from anybolt.core.requests.requests import Requests
from anybolt_bridge.errors import BadValueError

_Id = tuple[str, bytes]


class RequestIdQueue:
    def __init__(self) -> None:
        self._open: dict[_Id, deque[Requests]] = {}  # for each, the requests that wait for it

    def enter(self, requests: Requests) -> Requests:
        """Return those whose id is free. `leave` gives the others their turn."""
        going = []
        for row, id_ in enumerate(packed_ids(requests)):
            if id_ in self._open:
                self._open[id_].append(requests.take(slice(row, row + 1)))
            else:
                self._open[id_] = deque()
                going.append(row)
        requests.spout.source.count_waiting_turn(requests.count - len(going))
        return requests.take(np.array(going, np.intp))

    def leave(self, requests: Requests) -> list[Requests]:
        """This try of each is over. Return the requests that go next."""
        going = []
        for id_ in packed_ids(requests):
            if waiting := self._open.get(id_):
                going.append(waiting.popleft())
            else:
                self._open.pop(id_, None)
        return _no_longer_waiting(going)

    def clear(self) -> list[Requests]:
        waiting = [request for requests in self._open.values() for request in requests]
        self._open.clear()
        return _no_longer_waiting(waiting)


def _no_longer_waiting(requests: list[Requests]) -> list[Requests]:
    for request in requests:
        request.spout.source.count_waiting_turn(-1)
    return requests


def packed_ids(requests: Requests) -> list[_Id]:
    return [(requests.spout.name, _packed_id(requests, row)) for row in range(requests.count)]


def _packed_id(requests: Requests, row: int) -> bytes:
    try:
        return b"".join(it.take(slice(row, row + 1)).packed() for it in requests.rows.columns[:1])
    except BadValueError:  # an id that msgpack cannot carry; all such share one turn, which is safe
        return b""
