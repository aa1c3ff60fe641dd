"""Senders that retry, while the spout, a worker and the whole run are killed."""

import os
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.client import HTTPException

from exact.killer import SEED, WORKER, below
from read_http.serving import Sender, free_port, taking
from runtime.project import send_signal
from support import wait_until

RUNS = int(os.environ.get("ANYBOLT_TEST_KILLS", 6)) // 3
SPOUT = r"-m anybolt\.connectors\.read_http\.spout"
SIZE = 5


class Senders:
    """The first sends no keys, so its events may count twice."""

    def __init__(self, web):
        self._web, self._rng = web, random.Random(SEED)
        self.ending = threading.Event()
        self.answered, self.retries = [], 0

    def send(self, sender):
        sent = []
        while not self.ending.is_set():
            name = f"{sender} {len(sent)}"
            body = [{"n": f"{name} {row}"} for row in range(SIZE)]
            sent.append((body, name if sender else None))
            wait_until(partial(self._attempt, *sent[-1]))
            self.answered.append(name)
            if sender:  # as if the answer had been lost
                earlier = self._rng.choice(sent)
                wait_until(partial(self._attempt, *earlier))

    def _attempt(self, body, key):
        with suppress(OSError, HTTPException):
            if (status := self._web.post(body, key).status) == 200:
                return True
            assert status in (429, 503, 504)
        self.retries += 1
        return False

    def await_flow(self, run):
        enough = len(self.answered) + 30
        wait_until(lambda: len(self.answered) > enough or run.poll() is not None)


def test_each_request_with_a_key_counts_once_and_none_that_was_answered_is_lost(tmp_path):
    rng, port = random.Random(SEED), free_port()
    project = taking(tmp_path, state=True, gate=True, port=port)
    project.configure(workers=2)
    senders = Senders(Sender(port))

    def kill_when_flowing(run, pattern):
        senders.await_flow(run)
        time.sleep(rng.uniform(0, 0.05))  # It only varies the moment.
        assert run.poll() is None, project.log
        found = [pid for pid, line in below(run.pid).items() if re.search(pattern, line)]
        for pid in [rng.choice(found)] if pattern else [run.pid, *found]:
            send_signal(pid)

    with ThreadPoolExecutor(6) as pool:
        try:
            sending = [pool.submit(senders.send, sender) for sender in range(6)]
            for _ in range(RUNS):
                with project.started() as run:
                    for pattern in (SPOUT, WORKER, ""):
                        kill_when_flowing(run, pattern)
        finally:
            senders.ending.set()
        with project.started() as run:
            for it in sending:
                it.result()
            run.terminate()
            assert run.wait(90) == 0, project.log
    counts = Counter(project.output())
    assert set(counts) == {f"{name} {row}" for name in senders.answered for row in range(SIZE)}
    assert {count for event, count in counts.items() if not event.startswith("0 ")} == {1}
    assert all(count == counts[f"{event[:-1]}0"] for event, count in counts.items())
    assert senders.retries
