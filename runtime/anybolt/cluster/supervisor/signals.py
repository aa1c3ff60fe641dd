"""The first signal drains a run, and a later one stops it at once."""

import atexit
import signal
import time

from anybolt.cluster.supervisor.supervisor import Supervisor

# `timeout` signals its child and then its whole group, and systemd may follow TERM with HUP.
_SAME_REQUEST_SECS = 0.5
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop_on_signals(supervisor: Supervisor) -> None:
    first_at: float | None = None

    def stop(number: int, frame: object) -> None:
        nonlocal first_at
        if first_at is None:
            first_at = time.monotonic()
            supervisor.stop()
        elif time.monotonic() - first_at > _SAME_REQUEST_SECS:
            supervisor.abort("stopped at once by a second signal")

    for each in STOPPING:
        if each == signal.SIGHUP and signal.getsignal(each) == signal.SIG_IGN:  # as under nohup
            continue
        signal.signal(each, stop)
        # Python drops its handlers as it exits, and a late signal would replace the run's status.
        atexit.register(signal.signal, each, signal.SIG_IGN)
