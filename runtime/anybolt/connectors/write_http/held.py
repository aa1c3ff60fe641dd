"""The tuples that the sink holds, and the verdicts that they earn as requests end. No I/O."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from anybolt.connectors.write_http.planner import Planner, Request, Stage
from anybolt_client import Batch

Rows = list[bytes] | Exception  # a JSON object for each tuple, or why one tuple has none

_BEHIND = "an earlier tuple has not been accepted"
_GATHERING_SECS = 0.5  # between failures of refused tuples, since all later ones then come again


class Verdict(NamedTuple):
    tuples: Batch
    kind: str | None = None  # as for `Bolt.fail`. None is an ack
    reason: str = ""


class Held:
    """Gives verdicts in the order in which the tuples came, though answers come in any."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._batches: deque[tuple[int, Batch]] = deque()  # each with its first tuple's number
        self._cursor = 0  # tuples of the first batch that have had their verdict

    def __bool__(self) -> bool:
        return bool(self._batches)

    def batches(self) -> list[Batch]:
        return [batch for _, batch in self._batches]

    def add(self, batch: Batch, rows: Rows) -> list[Verdict]:
        raise NotImplementedError

    def settle(self, now: float) -> list[Verdict]:
        """The verdicts that are due. Of two on one tuple, the first stands."""
        raise NotImplementedError

    def give_back(self, reason: str, now: float) -> list[Verdict]:
        """A verdict on every tuple, since there is an outage."""
        raise NotImplementedError

    def tidy(self, now: float) -> None:
        """Tell the planner what it can forget."""
        raise NotImplementedError

    def _plan(self, number: int, rows: Rows) -> None:
        if isinstance(rows, Exception):
            self._planner.add_unsendable(number, str(rows))
        else:
            self._planner.add(number, rows)

    def _take_accepted(self, known: int = 0) -> Iterator[tuple[int, Verdict]]:
        """Acks from the front, each with its last number. All up to `known` count as accepted."""
        while self._batches:
            number, batch = self._batches[0]
            start, size = self._cursor, len(batch)
            at = max(start, known + 1 - number)
            while at < size and (it := self._planner.request_of(number + at)):
                if it.stage is not Stage.ACCEPTED:
                    break
                at = it.last + 1 - number
            if (at := min(at, size)) > start:
                yield number + at - 1, Verdict(batch[start:at])
            self._cursor = at % size
            if at < size:
                return
            self._batches.popleft()

    def _first_refusal(self) -> str | None:
        request = self._planner.request_of(self._batches[0][0] + self._cursor) if self else None
        return request.refusal if request else None

    def _take_all(self) -> Iterator[tuple[Batch, int, int, int, Request]]:
        """Each batch's number, and where its tuples of one request start and stop."""
        while self._batches:
            (number, batch), at, self._cursor = self._batches.popleft(), self._cursor, 0
            while at < len(batch) and (request := self._planner.request_of(number + at)):
                start, at = at, min(request.last + 1 - number, len(batch))
                yield batch, number, start, at, request


class Numbered(Held):
    """With `state:`. No tuple is acked past one that fails, so all behind that go back too.

    Their requests go on meanwhile, and the tuples find them again by their numbers.
    """

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._acked = planner.done  # each tuple up to this is accepted, or a stored dead letter
        self._gathering_until = 0.0

    def add(self, batch: Batch, rows: Rows) -> list[Verdict]:
        number, after = batch.number, batch.after
        assert number is not None and after is not None
        newest = self._batches[-1][0] + len(self._batches[-1][1]) - 1 if self else 0
        if after > max(newest, self._acked):
            return [Verdict(batch, "retry", _BEHIND)]
        if after < newest:
            self._batches.clear()  # they timed out, so the worker has started over
            self._cursor = 0
        if number > after + 1:
            self._planner.skip(after + 1, number - 1)
        self._plan(number, rows)
        self._batches.append((number, batch))
        return []

    def settle(self, now: float) -> list[Verdict]:
        verdicts = self._acks()
        is_gathering = self._planner.is_busy and now < self._gathering_until
        if not is_gathering and self._first_refusal() is not None:
            verdicts += self._fail("retry", _BEHIND)
            self._gathering_until = now + _GATHERING_SECS
        return verdicts

    def give_back(self, reason: str, now: float) -> list[Verdict]:
        return self._acks() + self._fail("unavailable", reason)

    def tidy(self, now: float) -> None:
        self._planner.forget(self._acked)

    def _acks(self) -> list[Verdict]:
        verdicts = []
        for last, verdict in self._take_accepted(self._acked):
            self._acked = max(self._acked, last)
            verdicts.append(verdict)
        return verdicts

    def _fail(self, kind: str, reason: str) -> list[Verdict]:
        """All that are refused so far go together, so that one checkpoint stores their letters."""
        rest = [Verdict(batch, kind, reason) for batch in self.batches()]
        refused = [
            Verdict(batch[start:stop], "never", request.refusal)
            for batch, _, start, stop, request in self._take_all()
            if request.refusal is not None
        ]
        return refused + rest


class _Vacancy(NamedTuple):
    """A row whose tuple has gone back. It may go to another task, or nowhere."""

    number: int
    expires_at: float


class Unnumbered(Held):
    """Without `state:`. Tuples are numbered here, and one that goes back comes again as if new.

    So if its request has been tried, the next tuple with the same values takes its place. Of two
    equal tuples it may be the other, but each is still sent once.
    """

    def __init__(self, planner: Planner, patience: float) -> None:
        super().__init__(planner)
        self._patience = patience
        self._next = 1
        self._vacant: dict[bytes, list[_Vacancy]] = {}  # by row
        self._calm = 0.0  # a clock that stops in an outage, when few tuples can come again
        self._calm_read_at = 0.0

    def add(self, batch: Batch, rows: Rows) -> list[Verdict]:
        start = 0
        if self._vacant and not isinstance(rows, Exception):
            for at, row in enumerate(rows):
                if vacancies := self._vacant.get(row):
                    self._add_new(batch[start:at], rows[start:at])
                    self._batches.append((vacancies.pop(0).number, batch[at : at + 1]))
                    start = at + 1
                    if not vacancies:
                        del self._vacant[row]
            batch, rows = batch[start:], rows[start:]
        self._add_new(batch, rows)
        return []

    def settle(self, now: float) -> list[Verdict]:
        verdicts = []
        while True:
            verdicts += [verdict for _, verdict in self._take_accepted()]
            if (refusal := self._first_refusal()) is None:
                return verdicts
            batch = self._batches[0][1]
            verdicts.append(Verdict(batch[self._cursor : self._cursor + 1], "never", refusal))
            self._cursor = (self._cursor + 1) % len(batch)
            if not self._cursor:
                self._batches.popleft()

    def give_back(self, reason: str, now: float) -> list[Verdict]:
        verdicts, rest = [], [Verdict(batch, "unavailable", reason) for batch in self.batches()]
        rows_of: dict[Request, list[bytes]] = {}
        for batch, number, start, stop, request in self._take_all():
            if request.stage is Stage.ACCEPTED:
                verdicts.append(Verdict(batch[start:stop]))
            elif request.refusal is not None:
                verdicts.append(Verdict(batch[start:stop], "never", request.refusal))
            elif request.is_tried:
                rows = rows_of.get(request) or rows_of.setdefault(request, request.rows())
                for it in range(number + start, number + stop):
                    vacancy = _Vacancy(it, self._calm + self._patience)
                    self._vacant.setdefault(rows[it - request.first], []).append(vacancy)
        self._planner.drop_untried()
        self._calm_read_at = now
        return verdicts + rest

    def tidy(self, now: float) -> None:
        numbers = [it.number for vacancies in self._vacant.values() for it in vacancies]
        requests = filter(None, map(self._planner.request_of, numbers))
        if all(it.stage in (Stage.ACCEPTED, Stage.REFUSED) for it in requests):
            self._calm += now - self._calm_read_at
        self._calm_read_at = now
        self._vacant = {
            row: kept
            for row, vacancies in self._vacant.items()
            if (kept := [it for it in vacancies if it.expires_at >= self._calm])
        }
        needed = min([*numbers, *(number for number, _ in self._batches), self._next])
        self._planner.forget(needed - 1)

    def _add_new(self, batch: Batch, rows: Rows) -> None:
        if len(batch):
            self._plan(self._next, rows)
            self._batches.append((self._next, batch))
            self._next += len(batch)
