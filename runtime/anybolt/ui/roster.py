"""The topologies that are running, and what each says when asked how it is."""

import asyncio
import time
from functools import partial

from anybolt.cluster.control.control import Control
from anybolt.cluster.control.health import NO_ANSWER, SUSPENDED, Health
from anybolt.cluster.control.home import known_names
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import ControlError, NotRunningError, SuspendedError
from anybolt.ui.questions import NoAnswerError, Questions

_COMMAND_SECS = 10.0

Answers = dict[str, Overview | Health]  # by name; a Health says why there is no overview


class Roster:
    """Every running topology, or only the one that is named."""

    def __init__(self, only: str | None, ray: str | None) -> None:
        self.only = only
        self._ray = ray
        self._questions = Questions()

    def connect(self, name: str) -> Control:
        """It blocks."""
        if self.only not in (None, name):
            raise NotRunningError(f"this dashboard shows only {self.only!r}")
        return connect(name, self._ray)

    async def call(self, seconds: float, only: str | None = None) -> Answers:
        """Ask all at once, and return in time. Raises ControlError if they cannot be listed."""
        deadline = time.monotonic() + seconds
        try:
            known = await self._questions.ask(None, self.names, seconds)
        except NoAnswerError:
            raise NoAnswerError("the list of topologies did not come in time") from None
        names = [it for it in known if self.only in (None, it) and only in (None, it)]
        left = max(deadline - time.monotonic(), 0)
        answers = await asyncio.gather(*[self._ask(name, left) for name in names])
        return {name: answer for name, answer in zip(names, answers) if answer}

    async def _ask(self, name: str, seconds: float) -> Overview | Health | None:
        try:
            return await self._questions.ask(name, partial(self._overview, name), seconds)
        except NotRunningError:
            return None
        except SuspendedError:
            return SUSPENDED
        except NoAnswerError:
            return NO_ANSWER
        except ControlError as error:
            return Health(NO_ANSWER.verdict, str(error))

    def names(self) -> list[str]:
        if not self._ray:
            return known_names()
        from anybolt.cluster.on_ray import client

        return client.names(self._ray)

    def _overview(self, name: str) -> Overview:
        with self.connect(name) as control:
            return control.overview()


def call_once(ray: str | None, only: str | None = None) -> Answers:
    """For a command."""
    roster = Roster(only, ray)
    if ray:  # joining a cluster may take a while, and is no fault of a topology's
        roster.names()
    return asyncio.run(roster.call(_COMMAND_SECS))
