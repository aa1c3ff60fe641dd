"""Asking topologies how they are, in bounded time."""

import threading
import time

from anybolt.cluster.control.health import NO_ANSWER, SUSPENDED, Health
from anybolt.cluster.control.home import known_names
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import ControlError, NotRunningError, SuspendedError

_PATIENCE_SECS = 10.0


def check_up(ray: str | None, only: str | None = None) -> dict[str, Overview | Health]:
    """By name, for those that are running. A Health says why there is no overview."""
    if ray:
        from anybolt.cluster.on_ray import client

        names = client.names(ray)
    else:
        names = known_names()
    answers: dict[str, Overview | Health | None] = {
        name: NO_ANSWER for name in names if only in (None, name)
    }

    def ask(name: str) -> None:
        try:
            with connect(name, ray) as control:
                answers[name] = control.overview()
        except NotRunningError:
            answers[name] = None
        except SuspendedError:
            answers[name] = SUSPENDED
        except ControlError as error:
            answers[name] = Health(NO_ANSWER.verdict, str(error))

    # An executor's threads would be waited for at exit.
    threads = [threading.Thread(target=ask, args=[name], daemon=True) for name in answers]
    deadline = time.monotonic() + _PATIENCE_SECS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return {name: answer for name, answer in answers.items() if answer}


def health_of(answer: Overview | Health) -> Health:
    return answer if isinstance(answer, Health) else answer.health
