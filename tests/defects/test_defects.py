"""For a client with one defect, a run or else the kit names the rule, and blames nothing else."""

import re
import signal

import pytest

from anybolt.worker.faults import in_unfinished
from anybolt_spec.wire.classic import missing_end
from conformance.kit import broken_rules, conform
from defects.table import DEFECTS, install, write_client
from support import wait_until

SEEN_IN_A_RUN = [name for name, it in DEFECTS.items() if it.run_says]
LEFT_TO_THE_KIT = [name for name, it in DEFECTS.items() if not it.run_says]
GUESSES = ("printed to stdout", "hung in", "in its set-up", "send_activate", "direct_task_ids")


def rules_in(log):
    return set(re.findall(r"(?:rule|or) ([A-Z]\d+)\b", log))


def log_until(project, *texts):
    with project.started() as run:
        wait_until(lambda: all(it in project.log for it in texts) or run.poll() is not None)
    return project.log


def test_the_sound_client_is_blamed_for_nothing(project):
    install(project, "bolt")
    project.spout("more", command=write_client(project.folder, "spout"), fields=["line"])
    project.topology["bolts"]["subject"]["inputs"].append({"from": "more"})
    log = project.run("--until-idle", 0.1)
    assert 'the first word is "say"' in log
    assert not re.search("warning|error|rule|conform", log)


@pytest.mark.parametrize("name", SEEN_IN_A_RUN)
def test_a_run_names_the_rule(project, name):
    defect = DEFECTS[name]
    install(project, defect.role, defect)
    project.configure(**defect.settings or {})
    log = log_until(project, defect.run_says, f" conform {defect.role} ")
    assert defect.run_says in log
    assert rules_in(log) == {defect.rule, *defect.implies}
    assert f"rule {defect.rule} of SPEC.md: " in log
    assert log.count(f" conform {defect.role} ") == 1
    assert [it for it in GUESSES if it in log and it not in defect.run_says] == []


@pytest.mark.parametrize("name", LEFT_TO_THE_KIT)
def test_the_kit_names_the_rule(tmp_path, name):
    defect = DEFECTS[name]
    command = write_client(tmp_path, defect.role, defect)
    options = ["--tuple", '["a b"]']
    _, results = conform(tmp_path, "bolt", *options, command=command, cwd=tmp_path, status=1)
    assert set(broken_rules(results).values()) == {defect.rule}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("writes no `end` line after a log", "is not followed by a line feed, `end`"),
        ("writes a dictionary and not JSON", "without a JSON encoder"),
        ("never acks", "no such answer"),
    ],
)
def test_the_kit_tells_the_same_story_as_the_run(tmp_path, name, words):
    command = write_client(tmp_path, "bolt", DEFECTS[name])
    options = ["--tuple", '["a b"]', "--case", "bolt/settles"]
    patience = {"timeout": 2} if DEFECTS[name].settings else {}
    _, results = conform(
        tmp_path, "bolt", *options, command=command, cwd=tmp_path, status=1, **patience
    )
    (finding,) = [it["finding"] for it in results if it["finding"]]
    assert finding["rule"] == DEFECTS[name].rule
    assert words in finding["came"] + finding["likely_cause"]


def test_activate_is_hinted_at_early_and_a_spout_that_is_only_slow_is_not_blamed(project):
    """With the default time-outs. Each spout waits for a file, so the test says how slow it is."""
    wait = "while not os.path.exists('go'): time.sleep(0.02)"
    answer = "for _ in iter(raw.read, None): raw.sync()"
    spouts = {
        "deaf": "raw.handshake(); raw.read(); raw.read()",
        "activating": f"raw.handshake(); raw.read()\n{wait}\nraw.sync()\n{answer}",
        "loading": f"raw.handshake()\n{wait}\n{answer}",
    }
    for name, code in spouts.items():
        project.spout(name, code, fields=["n"])
    hint = ": has not answered `activate` for 3 s. If it is only slow, all is well"
    with project.started():
        wait_until(lambda: project.log.count(hint) == 2)
        (project.folder / "go").touch()
        wait_until(lambda: "activating[1]: has answered after all" in project.log)
    assert f"deaf[2]{hint}" in project.log
    assert not re.search(r"loading\[|restarting|deaf\S+ has answered", project.log)


@pytest.mark.parametrize(
    "code",
    [
        "raw.handshake(); sys.exit('no database')",  # with its first command unread
        "for it in raw.commands(): it['command'] == 'next' and sys.exit('no database')",
    ],
)
def test_a_crash_of_user_code_is_blamed_on_no_rule(project, code):
    project.spout("subject", code, fields=["n"])
    log = log_until(project, " conform spout ")
    assert "no database" in log
    assert not rules_in(log) and "send_activate" not in log


def test_a_crash_of_user_code_after_an_emit_is_not_blamed_on_task_ids(project):
    bolt = """
        for tup in raw.tuples():
            raw.send({"command": "emit", "tuple": [1]})
            while not isinstance(raw.read(), list): pass
            sys.exit("no database")
    """
    project.numbers(1)
    project.bolt("subject", bolt, fields=["n"])
    log = log_until(project, " conform bolt ")
    assert "no database" in log and not rules_in(log)


def test_a_bolt_that_has_acked_since_its_emit_is_not_said_to_wait_for_task_ids(project):
    bolt = """
        for tup in raw.tuples():
            raw.send({"command": "emit", "tuple": [1], "need_task_ids": False})
            raw.ack(tup)
            while raw.read(): pass
    """
    project.numbers(1)
    project.bolt("subject", bolt, fields=["n"], config={"topology.subprocess.timeout.secs": 0.5})
    log = log_until(project, " conform bolt ")
    assert "hung in" in log and not rules_in(log)


def test_a_stop_does_not_clear_a_spout_that_ignores_ack_and_shows_one_that_ignores_it(project):
    spout = """
        raw.handshake()
        for command in iter(raw.read, None):
            if command["command"] == "activate":
                raw.emit(0, id=0)
            if command["command"] != "{}":
                raw.sync()
    """
    patience = {"topology.subprocess.timeout.secs": 8}
    project.spout("deaf", spout.format("ack"), fields=["n"], config=patience)
    # With its one tuple pending it is sent no `next`, which could be the command that it ignores.
    full = {"topology.max.spout.pending": 1}
    project.spout("busy", spout.format("deactivate"), fields=["n"], config=full)
    project.bolt("tail", "for tup in raw.tuples(): raw.ack(tup)", inputs=[{"from": "deaf"}])
    project.bolt("holder", "for tup in raw.tuples(): pass", inputs=[{"from": "busy"}])
    with project.started() as run:
        wait_until(lambda: "has not answered its first `ack`" in project.log)
        run.send_signal(signal.SIGINT)
        wait_until(lambda: "`ack` or `deactivate`" in project.log)
        wait_until(lambda: "busy[1]: has not answered `deactivate`" in project.log)
    assert "after all" not in project.log


def test_a_missing_sync_is_blamed_on_the_first_fail_though_an_ack_came_with_it(project):
    spout = """
        raw.handshake()
        for command in iter(raw.read, None):
            if command["command"] == "activate":
                raw.emit(0, id=0)
                raw.emit(1, id=1)
            if command["command"] != "fail":
                raw.sync()
    """
    project.spout("subject", spout, fields=["n"], config={"topology.subprocess.timeout.secs": 0.5})
    project.bolt("odd", "for it in raw.tuples(): (raw.fail if it['tuple'][0] else raw.ack)(it)")
    assert "has not answered its first `fail`" in log_until(project, "its first `fail`")


@pytest.mark.parametrize(
    ("dialect", "unfinished", "rules"),
    [
        ("json", b'{"command": "sync"}\nend', ("F1",)),
        ("json", b'{"command": "sync"}\nEND\n', ("F1",)),
        ("json", b'hello\n{"command": "emit", "tu', ("F4",)),
        ("json", b"a print {with braces}\n", None),
        ("batch", b"\0\0\0\x09\x82", ("F4",)),
        ("batch", b"", None),
    ],
)
def test_half_a_message_is_told_from_a_missing_end_and_from_a_print(dialect, unfinished, rules):
    fault = in_unfinished(dialect, unfinished)
    assert (fault and fault.rules) == rules


def test_the_kit_does_not_take_a_misspelt_end_for_a_print():
    assert missing_end(bytearray(b'{"pid": 7}\nEND\n'))
    assert not missing_end(bytearray(b'{"pid": 7}\nhello\n'))


def test_an_ack_that_comes_after_the_time_out_is_no_second_verdict(project):
    project.configure(message_timeout_secs=0.3)
    late = """
        for tup in raw.tuples():
            while "timed out" not in open("log").read():
                time.sleep(0.02)
            raw.ack(tup)
            raw.ack(tup)
    """
    project.numbers(1)
    project.bolt("late", late)
    assert not rules_in(log_until(project, "The first verdict stands"))
