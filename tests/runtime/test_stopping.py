"""Stopping by a signal: repeated, or sent to every process at once as systemd does."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest

import anybolt
from runtime.project import children_of, is_running, send_signal
from scripted_host import ScriptedHost
from support import ANYBOLT, REPO, wait_until

PYTHON_TOTAL = """
    class Total(Bolt):
        count = 0
        def process(self, tup):
            self.count += 1
            if self.count == 3:
                record(self.component_name + ".ready", 1)
        def cleanup(self):
            self.emit([f"{self.component_name} {self.count}"])
    Total().run()
"""
NODE_TOTAL = """
    const { Bolt } = require("anybolt-client");
    let count = 0;
    class Total extends Bolt {
      process() {
        if (++count === 3) require("fs").writeFileSync(process.argv[2] + ".ready", "");
      }
      cleanup() {
        this.emit([`${process.argv[2]} ${count}`]);
      }
    }
    Total.run();
"""
SHELL_TOTAL = """
    source anybolt.sh
    count=0
    process() { ((++count < 3)) || : >shell.ready; }
    cleanup() { anybolt_emit "shell $count"; }
    anybolt_run_bolt
"""
# As a command, it blocks the first time. It is ready once nothing is left to start.
STALL = "sh -c 'mkdir $0.once 2>/dev/null || exit 0; : >$0.ready; exec sleep 600'"


def family(pid):
    return [pid, *(it for child in children_of(pid) for it in family(child))]


def term_all(pid):
    send_signal(pid, signal.SIGSTOP)  # or the run could end in order before the rest get theirs
    for each in (pids := family(pid)):
        send_signal(each, signal.SIGTERM)
    send_signal(pid, signal.SIGCONT)
    return pids


def follow(project):
    project.lines(3)
    project.topology["spouts"]["lines"]["with"]["follow"] = True


def write(project, name, code):
    (project.folder / name).write_text(textwrap.dedent(code))


def add_bolts(project, bolts):
    for name, keys in bolts.items():
        project.bolt(name, fields=["line"], inputs=[{"from": "lines"}], **keys)
    project.sink(inputs=[{"from": name} for name in bolts])


def await_ready(project, *names):
    wait_until(lambda: all((project.folder / f"{name}.ready").exists() for name in names))


def stop_all(project, *names, status):
    with project.started() as run:
        await_ready(project, *names)
        pids = term_all(run.pid)
        assert run.wait() == status, project.log
    wait_until(lambda: not any(map(is_running, pids)))


def test_two_signals_in_a_moment_are_one(project):
    follow(project)
    add_bolts(project, {"total": {"code": PYTHON_TOTAL}})
    with project.started() as run:
        await_ready(project, "total")
        run.send_signal(signal.SIGHUP)  # different ones, which the kernel cannot merge
        run.terminate()
        assert run.wait() == 0, project.log
    assert project.output() == ["total 3"]


@pytest.fixture
def totals(project):
    follow(project)
    write(project, "total.js", NODE_TOTAL)
    write(project, "total.sh", SHELL_TOTAL)
    bolts = {
        "python": {"code": PYTHON_TOTAL},
        "python_zmq": {"code": PYTHON_TOTAL, "transport": "zmq"},
        "node": {"command": "node total.js node"},
        "node_zmq": {"command": "node total.js node_zmq", "transport": "zmq"},
        "shell": {"command": "bash total.sh"},
    }
    add_bolts(project, bolts)
    return sorted(bolts)


def test_our_clients_wait_for_the_orderly_stop(project, totals):
    stop_all(project, *totals, status=0)
    assert sorted(project.output()) == [f"{name} 3" for name in totals]
    assert "restarting" not in project.log


def test_so_do_the_workers_of_a_submitted_topology_with_state(project, totals, anybolt_home):
    project.configure(workers=2)
    project.topology["state"] = "state"
    with anybolt.submit(anybolt.load_topology(project.save())) as control:
        await_ready(project, *totals)
        pids = term_all(control.overview().pid)
    wait_until(lambda: not any(map(is_running, pids)))
    assert "t finished" in (anybolt_home / "logs" / "t.log").read_text()
    assert sorted(project.output()) == [f"{name} 3" for name in totals]


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "python_.py"],
        ["node", "total.js"],
        ["bash", "total.sh"],
        [*ANYBOLT, "wrap", "--mode=map", "cat"],
    ],
    ids=["python", "node", "shell", "wrap"],
)
def test_under_storm_they_die_on_term(project, totals, command):
    env = os.environ | {"PATH": f"{os.environ['PATH']}:{REPO / 'clients' / 'shell'}"}
    host = ScriptedHost(project.folder, command, "storm", env=env)
    host.launch()
    with closing(host):
        host.greet({})
        host.request("heartbeat")
        host.process.terminate()
        assert host.process.wait() == -signal.SIGTERM


def test_a_stuck_client_is_no_orphan_if_the_run_is_killed_after_the_term(project):
    follow(project)
    write(project, "stuck.js", NODE_TOTAL.replace("++count === 3) ", "1) for (;;) "))
    add_bolts(project, {"stuck": {"command": "node stuck.js stuck"}})
    with project.started() as run:
        await_ready(project, "stuck")
        pids = term_all(run.pid)
        run.kill()
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_clients_children_still_die_on_term(project):
    parent = """
        import multiprocessing
        class Parent(Bolt):
            def process(self, tup):
                forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
                forked.start()
                forked.terminate()
                forked.join()
                self.emit([forked.exitcode])
                self.emit([subprocess.call(["sh", "-c", "kill $$"])])
        Parent().run()
    """
    in_shell = """
        source anybolt.sh
        process() { sh -c 'kill $$'; anybolt_emit_with --number $((128 - $?)); }
        anybolt_run_bolt
    """
    write(project, "parent.sh", in_shell)
    project.configure(workers=2)
    project.lines(1)
    bolts = {
        "python": {"code": parent},
        "shell": {"command": "bash parent.sh"},
        "script": {"script": "sh -c 'kill $$'; echo $((128 - $?))", "mode": "each"},
    }
    add_bolts(project, bolts)
    project.run()
    assert list(map(int, project.output())) == [-signal.SIGTERM] * 4


def test_a_client_that_the_user_attached_dies_on_term(project):
    follow(project)
    add_bolts(project, {"total": {"code": PYTHON_TOTAL}})
    bolt = project.topology["bolts"]["total"]
    program, bolt["attach"] = bolt.pop("python"), "ipc://total.sock"
    env = os.environ | {"ANYBOLT_ENDPOINT": "ipc://total.sock"}
    with (
        project.started(),
        subprocess.Popen([sys.executable, program], cwd=project.folder, env=env) as client,
    ):
        await_ready(project, "total")
        client.terminate()
        assert client.wait() == -signal.SIGTERM


def test_other_clients_are_named_with_status_3(project):
    spout = """
        todo = [1]
        for turn in raw.commands():
            if turn["command"] == "next" and todo:
                raw.emit(todo.pop(), id=1)
            elif turn["command"] == "ack":
                record("source.ready", 1)
    """
    project.spout("source", spout, fields=["n"])
    project.bolt("other", "for tup in raw.tuples(): raw.ack(tup)")
    stop_all(project, "source", status=3)
    summary = project.log.partition("ended with status 3")[2]
    assert "'source'" in summary and "'other'" in summary


def test_so_is_one_that_is_killed_as_it_cleans_up(project):
    classic = """
        try:
            for tup in raw.tuples():
                raw.ack(tup)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)
    """
    project.lines(1)
    project.bolt("other", classic)
    assert "error: bolt 'other'" in project.run(status=3)


def test_a_shell_handler_does_not_go_on_with_what_a_killed_program_printed(project):
    def bolt(name, options):
        code = f"""
            set {options}
            source anybolt.sh
            process() {{
              value=$(printf "$1"; {STALL} {name} && printf " whole")
              anybolt_emit "$value"
            }}
            anybolt_run_bolt
        """
        write(project, f"{name}.sh", code)
        return {"command": f"bash {name}.sh"}

    follow(project)
    lax = bolt("lax", "-u") | {"stateless": True}
    add_bolts(project, {"strict": bolt("strict", "-e"), "lax": lax})
    stop_all(project, "strict", "lax", status=0)
    assert sorted(project.output()) == sorted([f"{n} whole" for n in range(3)] * 2)
    assert project.log.count("restarting it") == 1


def test_a_shell_spout_that_sleeps_waits_for_the_orderly_stop(project):
    spout = f"""
        set -e
        source anybolt.sh
        count=0
        next_tuple() {{
          ((count)) || anybolt_emit_with --id 1 --number $((++count))
          {STALL} sleeper
        }}
        cleanup() {{ anybolt_emit_with --number "-$count"; }}
        anybolt_run_spout
    """
    write(project, "sleeper.sh", spout)
    project.spout("sleeper", command="bash sleeper.sh", fields=["n"])
    project.sink()
    stop_all(project, "sleeper", status=0)
    assert project.output() == [1, -1]


def test_a_script_that_was_cut_short_runs_again_even_if_it_exits_with_0(project):
    def script(name):
        each_line = f'{STALL} {name}; echo "$line whole"'
        return f"trap 'echo part; exit 0' TERM; while read -r line; do {each_line}; done"

    follow(project)
    project.configure(max_retries=0)
    modes = ("batch", "each", "map")
    bolts = {it: {"script": script(it), "mode": it, "timeout": 600} for it in modes}
    bolts["batch"]["start_ahead"] = True
    add_bolts(project, bolts)
    stop_all(project, *modes, status=0)
    assert sorted(project.output()) == sorted([f"{n} whole" for n in range(3)] * 3)


def test_a_stream_script_that_was_cut_short_is_named_with_status_3(project):
    def script(name, trap):
        reads_all = f"sh -c 'read a; read b; : >{name}.ready; exec sort'"
        return {"script": f"trap '{trap}' TERM; {reads_all}", "mode": "stream"}

    # A line that is not acked yet goes to a new process, and is not lost. So the second comes only
    # once the first is acked.
    follow(project)
    project.configure(max_spout_pending=1)
    traps = {"killed": "-", "polite": "exit 0", "slow": "cat; echo part; exit 0"}
    add_bolts(project, {name: script(name, trap) for name, trap in traps.items()})
    stop_all(project, *traps, status=3)
    summary = project.log.partition("ended with status 3")[2]
    assert [name for name in traps if f"bolt '{name}'" not in summary] == [], project.log
    assert "KillMode=mixed" in summary and "stateless" not in summary  # that would only hide it


@pytest.mark.parametrize("to_all", [False, True])
def test_a_script_spout_gets_one_term_and_its_last_lines_are_delivered(project, to_all):
    wait = "sh -c ': >%s.ready; exec sleep 600'"
    polite = "trap 'echo last; sleep 1.2; printf words; exit 0' TERM; echo first"
    write(project, "polite.sh", f"{polite}; {wait % 'polite'}")
    project.spout("polite", script=["sh", "polite.sh"])
    project.spout("plain", script=f"printf 'once\\ntorn'; {wait % 'plain'}")
    project.sink(inputs=[{"from": "polite"}, {"from": "plain"}])
    with project.started() as run:
        await_ready(project, "polite", "plain")
        wait_until(lambda: len(project.output()) == 2)
        term_all(run.pid) if to_all else run.terminate()
        assert run.wait() == 0, project.log
    assert sorted(project.output()) == ["first", "last", "once", "words"]
    assert "'torn' is left out" in project.log


def test_a_script_spout_does_not_run_before_the_topology_does(project):
    """A stop at that stage asks for no tuples, so what the script had printed would be lost."""
    project.configure(subprocess_start_timeout_secs=1)
    project.spout("early", script="echo line; : >ran")
    project.bolt("never_up", command="sleep 600")
    project.run(status=1)
    assert not (project.folder / "ran").exists()


def test_lines_that_a_slow_bolt_had_held_back_are_delivered_too(project):
    project.configure(max_spout_pending=1)
    project.spout("quick", script="seq 5000; : >quick.ready; exec sleep 600")
    project.sink()
    with project.started() as run:
        await_ready(project, "quick")
        wait_until(project.output)
        run.terminate()
        assert run.wait() == 0, project.log
    assert project.output() == [str(n) for n in range(1, 5001)]


def test_a_script_spout_that_ignores_term_is_killed(project):
    config = {"topology.subprocess.timeout.secs": 4}
    project.spout("deaf", script="trap '' TERM; echo $$; exec sleep 600", config=config)
    project.sink()
    with project.started() as run:
        (pid,) = wait_until(project.output)
        run.terminate()
        assert run.wait() == 0, project.log
    assert "after TERM, and was killed" in project.log and not is_running(pid)
