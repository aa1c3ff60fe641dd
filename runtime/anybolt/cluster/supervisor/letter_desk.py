"""What a supervisor keeps about its dead letters from one request to the next."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.lots import Lots
from anybolt.state.letter_survey import Survey
from anybolt.state.letter_tail import LetterCount
from anybolt.topology.model import Topology

_Answer = TypeVar("_Answer")


class LetterDesk:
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

    def answer(self, topology: Topology, question: Callable[[Survey], _Answer]) -> _Answer:
        """It may read the whole file, so call it on a thread."""
        with self._turn:
            if self._survey is None or self._survey.topology is not topology:
                self._survey = Survey(topology)
            return question(self._survey)
