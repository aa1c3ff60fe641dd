"""The first signal drains a run, and the second stops it at once."""

import signal

from anybolt.cluster.supervisor.supervisor import Run


def stop_on_signals(run: Run) -> None:
    def drain(number: int, frame: object) -> None:
        for each in stopping:
            signal.signal(each, lambda *_: run.abort("stopped at once by a second signal"))
        run.stop()

    stopping = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        stopping.append(signal.SIGHUP)
    for each in stopping:
        signal.signal(each, drain)
