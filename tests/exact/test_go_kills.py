"""The bolts of `anybolt init --lang go`. ANYBOLT_TEST_KILLS=50 makes the long version."""

import signal
from contextlib import ExitStack

import pytest

from exact.killer import KILLS, Killer, below
from exact.word_chain import WordChain
from support import anybolt

pytestmark = [pytest.mark.external, pytest.mark.timeout(300 + 30 * KILLS)]


def test_each_running_total_is_written_once_whatever_is_killed(tmp_path):
    anybolt("init", tmp_path / "words", "--lang", "go")
    chain = WordChain(tmp_path, backlog=40_000, go="words:split")
    count = chain.topology["bolts"]["count"]
    del count["python"]
    count["go"] = "words:count"
    (source := tmp_path / "words/words.go").write_text(
        source.read_text().replace('anybolt:"count"', 'anybolt:"total"')
    )

    def is_alive():
        assert run.poll() is None, chain.log

    def everything():
        nonlocal run
        killer.kill(run.pid, *below(run.pid))
        assert run.wait() == -signal.SIGKILL, chain.log
        assert "status 3" not in chain.log
        run = runs.enter_context(chain.started())

    killer = Killer(chain, lambda: [run.pid], is_alive)
    strikes = {name: killer.one_of(rf"/words {name}$") for name in ("split", "count")}
    with ExitStack() as runs, chain:
        run = runs.enter_context(chain.started())
        killer.go(strikes | {"everything": everything})
        anybolt("rebalance", "t", "-e", "count=5")  # one more than its tasks
        chain.await_flow(is_alive)
        run.terminate()
        status = run.wait()
    assert "keys of 'count' from 5 tasks to 4" in chain.finish()
    print(killer)
    chain.check()
    assert status == 0, chain.log
