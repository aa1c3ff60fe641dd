"""Outliving a TERM that goes to every process at once, so that the host can stop in order."""

import os
import signal
import threading
from collections.abc import Callable
from functools import partial


def outlive_term(host_has_hung_up: Callable[[], bool]) -> None:
    """Unless user code deals with TERM. The host hangs up before it sends one of its own."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return

    # Programs that this one runs would inherit SIG_IGN. They do not inherit a handler.
    def on_term(number: int, frame: object) -> None:
        if host_has_hung_up():
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # A forked child does, and `multiprocessing` ends its workers with TERM, perhaps at once.
    def restore_in_child() -> None:
        if signal.getsignal(signal.SIGTERM) is on_term:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    signal.signal(signal.SIGTERM, on_term)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore_in_child)
