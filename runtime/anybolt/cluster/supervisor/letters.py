"""Listing and dropping a running topology's dead letters."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, TypeVar
from weakref import WeakKeyDictionary

from msgspec import Meta

from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.jobs import Job, JobContext, Verb
from anybolt.cluster.supervisor.lots import Lots
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.state import letter_queue
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.errors import StateError
from anybolt.state.letter_survey import MOST_LATEST, Survey
from anybolt.state.letter_tail import LetterCount

_Result = TypeVar("_Result")
_Natural = Annotated[int, Meta(ge=0)]


class Desk:
    """What a supervisor keeps about its dead letters from one request to the next."""

    def __init__(self) -> None:
        self.count = LetterCount()
        self.lots = Lots()
        self._under_way: str | None = None
        self._survey: Survey | None = None
        self._turn = threading.Lock()

    @contextmanager
    def alone(self, what: str) -> Iterator[None]:
        """One request at a time takes letters out of the file."""
        if self._under_way:
            text = f"a {self._under_way} of dead letters is running, so nothing was changed"
            raise ControlError(f"{text}. Try again once it is done")
        self._under_way = what
        try:
            yield None
        finally:
            self._under_way = None

    def ask(
        self, run: JobContext, question: Callable[[Survey], _Result]
    ) -> Generator[float | None, None, _Result]:
        topology = run.pool.topology

        def work() -> _Result:
            with self._turn:
                if self._survey is None or self._survey.topology is not topology:
                    self._survey = Survey(topology)
                return question(self._survey)

        return aside(run, work)


_desks: WeakKeyDictionary[WorkerPool, Desk] = WeakKeyDictionary()


def desk_of(run: JobContext) -> Desk:
    return _desks.get(run.pool) or _desks.setdefault(run.pool, Desk())


def aside(run: JobContext, work: Callable[[], _Result]) -> Generator[float | None, None, _Result]:
    """A file that cannot be used is the request's problem, and no fault of ours."""
    try:
        result: _Result = yield from run.aside(work)
    except StateError as error:
        raise ControlError(str(error)) from None
    return result


def waiting(run: JobContext) -> int:
    """The letters that are in the file now. One that cannot be read counts as empty."""
    with suppress(StateError):
        return desk_of(run).count.read(dead_letter_path(run.pool.topology))
    return 0


class Selecting(Verb):
    bolt: str | None = None
    reason: Annotated[str, Meta(min_length=1)] | None = None

    def _tags(self) -> dict[str, str]:
        given = {"bolt": self.bolt, "reason": self.reason}
        return {name: value for name, value in given.items() if value is not None}


class Summarize(Selecting):
    last: Annotated[int, Meta(ge=0, le=MOST_LATEST)] = 20

    def _steps(self, run: JobContext) -> Job:
        return desk_of(run).ask(run, lambda it: it.summary(self.bolt, self.reason, self.last))


class TurnPage(Selecting):
    place: tuple[_Natural, _Natural] | None = None

    def _steps(self, run: JobContext) -> Job:
        return desk_of(run).ask(run, lambda it: it.page(self.bolt, self.reason, self.place))


class TellPath(Verb):
    def _steps(self, run: JobContext) -> Job:
        yield from ()
        return str(dead_letter_path(run.pool.topology))


class Drop(Selecting):
    def _steps(self, run: JobContext) -> Job:
        with (desk := desk_of(run)).alone("drop"):
            selector = yield from desk.ask(run, lambda it: it.selector(self.bolt, self.reason))
            drop = partial(letter_queue.drop, run.pool.topology, selector)
            count = yield from aside(run, drop)
        run.log.write(
            "info", f"dead letters dropped: {count:,}", kind="drop", count=count, **self._tags()
        )
        return count
