"""A client with one defect is blamed for that defect, and for nothing else."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from anybolt_spec import runner
from anybolt_spec.cases import CASES, grounds
from anybolt_spec.plan import Selection, select
from conformance.faults import FAULTS
from conformance.kit import FAULTY, broken_rules, conform, run_faulty

LARGE_TUPLE = ["client", "--case", "framing/large-tuple"]
# Each costs a whole run of the kit. test_faults.py runs every fault on its own case.
SAMPLED_FAULTS = int(os.environ.get("ANYBOLT_TEST_FAULTS", "10"))


def blamed(results):
    return {each.finding.rule for each in results if each.finding}


def test_every_ground_is_a_case_that_some_other_rests_on():
    used = {name for case in CASES.values() for name in grounds.rests_on(case)}
    for stem in grounds.RESTING_ON:
        assert used & {stem, f"{stem}-bolt", f"{stem}-spout"}, stem


@pytest.mark.parametrize(
    ("fault", "cases", "follower"),
    [
        ("F2", ["F2", "F3"], "framing/large-handshake-spout"),
        ("V1-latin", ["framing/split-character"], "framing/split-character"),
        ("B8", ["bolt/multi-anchor"], "bolt/multi-anchor"),
        ("M5", ["positions/task-ids"], "positions/task-ids"),
    ],
)
def test_a_case_that_rests_on_the_defect_follows_from_it(fault, cases, follower):
    results = run_faulty(fault, cases)
    assert blamed(results) == {fault[:2]}
    (result,) = (each for each in results if each.case == follower)
    (cause,) = (each for each in results if each.case == result.follows)
    assert (result.label, result.is_ok, cause.finding.rule) == ("follows", False, fault[:2])


def test_a_fixed_buffer_is_still_blamed_if_it_is_the_defect():
    assert blamed(run_faulty("F3", ["framing/large-tuple"])) == {"F3"}


def test_the_reports_explain_the_first_cause_once(tmp_path):
    options = ["--case", "F2", "--case", "F3", "--junit", tmp_path / "junit.xml"]
    finished, _ = conform(tmp_path, "client", *options, command=[*FAULTY, "F2"], status=1)
    assert finished.stdout.count("Likely cause") == 1
    assert "Also in       framing/byte-by-byte-spout" in finished.stdout
    assert "fixed buffer" not in finished.stdout
    assert "2 fail, 4 follows" in finished.stdout
    failure = ElementTree.parse(tmp_path / "junit.xml").find("*/*[@name='framing/large-tuple']/*")
    assert failure.get("message").startswith("Follows from: framing/byte-by-byte-bolt")


def test_a_known_failure_does_not_fail_the_run_through_its_cause(tmp_path):
    (tmp_path / "known").write_text("framing/large-tuple")
    options = [*LARGE_TUPLE, "--known-failures", tmp_path / "known"]
    finished, _ = conform(tmp_path, *options, command=[*FAULTY, "F2"])
    assert "2 known" in finished.stdout


@pytest.mark.parametrize("form", [["client"], ["bolt", "--tuple", '["echo", 1]']], ids=str)
def test_a_junk_frame_at_the_end_is_blamed_on_the_end_in_each_form(form, tmp_path):
    options = [*form, "--case", "framing/clean-output-bolt", "--case", "framing/last-words-bolt"]
    finished, results = conform(tmp_path, *options, command=[*FAULTY, "F5-junk"], status=1)
    assert set(broken_rules(results).values()) == {"F5"}
    assert "takes the end of its input for a message" in finished.stdout


def test_a_quote_in_a_log_is_not_taken_for_a_print():
    (result,) = run_faulty("F1-quote", ["messages/log"])
    assert "without a JSON encoder" in result.finding.likely_cause


@pytest.mark.external
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("form", ["client", "bolt", "spout"])
def test_no_fault_is_blamed_on_another_rule_in_a_whole_run(form, tmp_path):
    def check(fault):
        subject = fault.subject(tmp_path)
        jobs = select(subject, Selection([], [fault.dialect], [fault.variant.transport]))
        return blamed(runner.run(subject, jobs, 5, 4).results.values())

    faults = list({fault.name: fault for fault in FAULTS if fault.form == form}.values())
    random.Random(os.environ.get("ANYBOLT_TEST_SEED", "1")).shuffle(faults)
    del faults[SAMPLED_FAULTS:]
    with ThreadPoolExecutor(2) as pool:
        found = dict(zip(faults, pool.map(check, faults)))
    assert {str(fault): rules for fault, rules in found.items() if rules != {fault.rule}} == {}
