"""Hand-written components, checked from outside with no option to help."""

import sys
from pathlib import Path

import pytest

from anybolt_spec import runner
from anybolt_spec.plan import Selection, select
from anybolt_spec.subject import Component, Manifest, Subject
from conformance.kit import FAULTY, PATIENT, broken_rules, conform

PLAIN = [sys.executable, "-S", Path(__file__).with_name("plain_component.py")]


def check(folder, role, fault, *options, **settings):
    sample = ["--tuple", '["a b"]'] if role == "bolt" else []
    return conform(folder, role, *sample, *options, command=[*PLAIN, role, fault], **settings)[1]


@pytest.mark.parametrize("role", ["bolt", "spout"])
def test_a_sound_one_passes(role, tmp_path):
    assert {each["status"] for each in check(tmp_path, role, "none")} == {"pass"}


def test_a_print_that_stays_in_a_buffer_until_the_exit_is_found(tmp_path):
    results = check(tmp_path, "bolt", "prints", "--case", "F1", status=1)
    assert broken_rules(results) == {"framing/clean-output-bolt": "F1"}


def test_a_spout_that_syncs_before_it_emits_fails(tmp_path):
    results = check(tmp_path, "spout", "syncs-first", "--case", "spout/emits-then-sync", status=1)
    assert broken_rules(results) == {"spout/emits-then-sync": "S1"}


@pytest.mark.parametrize(
    ("role", "fault", "case", "rule"),
    [
        ("bolt", "expects-no-task-ids", "bolt/settles", "M3"),
        ("spout", "expects-no-task-ids", "spout/next", "M3"),
        ("spout", "misreads-task-ids", "spout/long-run", "M3"),
        ("bolt", "exits", "bolt/settles", "B3"),
        ("spout", "exits", "spout/next", "S1"),
    ],
)
def test_an_exit_is_blamed_on_task_ids_only_if_they_cause_it(role, fault, case, rule, tmp_path):
    assert broken_rules(check(tmp_path, role, fault, "--case", case, status=1)) == {case: rule}


def test_a_spout_that_is_slow_gets_a_shorter_long_run(monkeypatch):
    monkeypatch.setattr("anybolt_spec.cases.spout.LONG_RUN_SECS", 0)
    subject = Subject([*PLAIN, "spout", "none"], Manifest(roles=("spout",)), Component())
    jobs = select(subject, Selection(["spout/long-run"]))
    (result,) = runner.run(subject, jobs, PATIENT, 1).results.values()
    assert result.status == "pass"
    assert sum('"next"' in line.text for line in result.transcript) == 5


@pytest.mark.parametrize("way", [["--offer"], ["--dialect", "batch"]], ids=["json", "batch"])
def test_a_spout_that_keeps_a_position_is_offered_the_steps_that_it_needs(way, tmp_path):
    command = ["env", "ANYBOLT_TEST_ROLE=position-spout", *FAULTY, "none"]
    conf = ["--conf", 'test.steps=[["reject", "a", 1], ["reject", "b", 2], ["emit", ["c"], null]]']
    _, results = conform(tmp_path, "spout", *way, *conf, "--case", "S1", command=command)
    assert {each["status"] for each in results} == {"pass"}
    assert "the kit says so" not in str(results)  # the reason that comes with a `fail`


def test_one_that_is_taken_for_the_test_program_is_pointed_to_the_right_command(tmp_path):
    command = [*PLAIN, "bolt", "exits"]
    _, results = conform(tmp_path, "client", "--case", "bolt/settles", command=command, status=1)
    [finding] = [each["finding"] for each in results if each["finding"]]
    assert "use `conform bolt`" in str(finding)
