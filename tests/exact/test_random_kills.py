"""ANYBOLT_TEST_KILLS=200 makes the long version, and ANYBOLT_TEST_SEED another order."""

import signal
from contextlib import ExitStack

import pytest

from exact.killer import COMPONENTS, KILLS, WORKER, Killer, below

pytestmark = [pytest.mark.external, pytest.mark.timeout(120 + 30 * KILLS)]


@pytest.mark.parametrize("workers", [1, 2])
def test_each_running_total_is_written_once_whatever_is_killed(pystorm_chain, workers):
    chain = pystorm_chain(workers)

    def is_alive():
        assert run.poll() is None, chain.log

    def start_again(victims):
        nonlocal run
        killer.kill(*victims)
        assert run.wait() == -signal.SIGKILL, chain.log
        assert "status 3" not in chain.log
        run = runs.enter_context(chain.started())

    killer = Killer(chain, lambda: [run.pid], is_alive)
    strikes = {name: killer.one_of(pattern) for name, pattern in COMPONENTS.items()}
    strikes["everything"] = lambda: start_again([run.pid, *below(run.pid)])
    # Its orphans live on for a moment, beside the next run. A lone worker dies with it.
    strikes["supervisor"] = lambda: start_again([run.pid])
    if workers > 1:
        strikes["worker"] = strikes["worker again"] = killer.one_of(WORKER)
    with ExitStack() as runs, chain:
        run = runs.enter_context(chain.started())
        killer.go(strikes)
        run.terminate()
        status = run.wait()
    chain.finish()
    print(killer)
    chain.check()
    assert status == 0, chain.log
