"""The first signal drains a run, and the second stops it at once."""

import signal

from anybolt.cluster.supervisor.supervisor import Supervisor


def stop_on_signals(supervisor: Supervisor) -> None:
    def drain(number: int, frame: object) -> None:
        for each in stopping:
            signal.signal(each, lambda *_: supervisor.abort("stopped at once by a second signal"))
        supervisor.stop()

    stopping = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        stopping.append(signal.SIGHUP)
    for each in stopping:
        signal.signal(each, drain)
