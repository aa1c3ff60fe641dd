"""Listing and dropping a running topology's dead letters."""

from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Annotated, TypeVar

from msgspec import Meta

from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.jobs import Job, JobContext, Verb
from anybolt.state import letter_queue
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.errors import StateError
from anybolt.state.letter_survey import MOST_LATEST, Survey

_Result = TypeVar("_Result")
_Natural = Annotated[int, Meta(ge=0)]


def ask(
    run: JobContext, question: Callable[[Survey], _Result]
) -> Generator[float | None, None, _Result]:
    return aside(run, partial(run.letters.answer, run.pool.topology, question))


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
        return run.letters.count.read(dead_letter_path(run.pool.topology))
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
        return ask(run, lambda it: it.summary(self.bolt, self.reason, self.last))


class TurnPage(Selecting):
    place: tuple[_Natural, _Natural] | None = None

    def _steps(self, run: JobContext) -> Job:
        return ask(run, lambda it: it.page(self.bolt, self.reason, self.place))


class TellPath(Verb):
    def _steps(self, run: JobContext) -> Job:
        yield from ()
        return str(dead_letter_path(run.pool.topology))


class Drop(Selecting):
    def _steps(self, run: JobContext) -> Job:
        with run.letters.alone("drop"):
            selector = yield from ask(run, lambda it: it.selector(self.bolt, self.reason))
            drop = partial(letter_queue.drop, run.pool.topology, selector)
            count = yield from aside(run, drop)
        run.log.write(
            "info", f"dead letters dropped: {count:,}", kind="drop", count=count, **self._tags()
        )
        return count
