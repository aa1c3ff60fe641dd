"""What a supervisor does for each method of `Control`."""

import time
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert

from anybolt.cluster.control.journal import LogTail
from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.supervisor.jobs import Job, JobContext, Seconds, Verb
from anybolt.cluster.supervisor.letters import Drop, Summarize, TellPath, TurnPage
from anybolt.cluster.supervisor.overview import TakeOverview
from anybolt.cluster.supervisor.rebalance import Rebalance
from anybolt.cluster.supervisor.redrive import Redrive
from anybolt.cluster.supervisor.reload import Reload
from anybolt.cluster.wire import WithFarewell
from anybolt.core.lifecycle import Stage

_INSPECT_SECS = 5.0  # for a worker that is out of reach


class KillRequest(Struct, forbid_unknown_fields=True):
    """It is no job, since its answer comes only when the run is over."""

    wait: Seconds | None = None


class _Inspect(Verb):
    verb: str
    arguments: Any = None

    def _steps(self, run: JobContext) -> Job:
        calls = run.pool.ask_all("inspect", verb=self.verb, arguments=self.arguments)
        yield from run.answers(calls, _INSPECT_SECS)
        for call in calls:
            if isinstance(call.value, ControlError):
                raise call.value
        return [call.value for call in calls if call.answered]


class _Logs(Verb):
    last: Annotated[int, Meta(ge=0)] | None = None
    after: int = 0

    def _steps(self, run: JobContext) -> Job:
        yield from ()
        return run.log.recent(self.last, self.after)


class Follow(Verb):
    after: int = 0

    def _steps(self, run: JobContext) -> Job:
        yield from ()
        lines = run.log.recent(None, self.after)
        following = Follow(lines[-1].number) if lines else self
        return WithFarewell(LogTail(lines), lambda: following.at_end(run))

    def at_end(self, run: JobContext) -> LogTail:
        tail = LogTail(run.log.recent(None, self.after))
        if run.pool.aborted or run.lifecycle.stage is Stage.FINISHED:  # else the supervisor failed
            tail.result = run.pool.result(time.time() - run.started_at)
        return tail


class _SetActive(Verb):
    active: bool

    def _steps(self, run: JobContext) -> Job:
        if run.lifecycle.deactivated is self.active:
            run.lifecycle.set_active(self.active)
            event = "activated" if self.active else "deactivated"
            run.log.write("info", event, kind=event)
        yield from run.await_reports()


_VERBS: dict[str, type[Verb]] = {
    "overview": TakeOverview,
    "inspect": _Inspect,
    "logs": _Logs,
    "follow": Follow,
    "set_active": _SetActive,
    "rebalance": Rebalance,
    "reload": Reload,
    "letters": Summarize,
    "letter_page": TurnPage,
    "letter_path": TellPath,
    "drop_letters": Drop,
    "redrive": Redrive,
}


def parse(verb: object, arguments: object) -> Verb | KillRequest:
    kind: Any = KillRequest if verb == "kill" else _VERBS.get(str(verb))
    if kind is None:
        raise RefusedError(f"there is no request {verb!r}")
    try:
        parsed: Verb | KillRequest = convert(arguments, kind)
    except ValidationError as error:
        raise RefusedError(f"cannot {verb}: {error}") from None
    return parsed
