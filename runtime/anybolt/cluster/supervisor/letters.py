"""Looking at a running topology's dead letters."""

import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Annotated, TypeVar
from weakref import WeakKeyDictionary

from msgspec import Meta

from anybolt.cluster.supervisor.background import in_background
from anybolt.cluster.supervisor.jobs import Job, JobContext, Verb
from anybolt.cluster.supervisor.pool import WorkerPool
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
        self.under_way: str | None = None  # "redrive" or "drop"
        self._survey: Survey | None = None
        self._turn = threading.Lock()

    def ask(
        self, run: JobContext, question: Callable[[Survey], _Result]
    ) -> Generator[None, None, _Result]:
        topology = run.pool.topology

        def work() -> _Result:
            with self._turn:
                if self._survey is None or self._survey.topology is not topology:
                    self._survey = Survey(topology)
                return question(self._survey)

        return in_background(run.poller, work)


_desks: WeakKeyDictionary[WorkerPool, Desk] = WeakKeyDictionary()


def desk_of(run: JobContext) -> Desk:
    return _desks.get(run.pool) or _desks.setdefault(run.pool, Desk())


def waiting(run: JobContext) -> int:
    """The letters that are in the file now. One that cannot be read counts as empty."""
    with suppress(StateError):
        return desk_of(run).count.read(dead_letter_path(run.pool.topology))
    return 0


class Selecting(Verb):
    bolt: str | None = None
    reason: Annotated[str, Meta(min_length=1)] | None = None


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
