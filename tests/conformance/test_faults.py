"""A client that breaks one rule is caught on that rule, in every form that can see it."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from anybolt_spec import runner
from anybolt_spec.cases import CASE_SET, CASES, OUTSIDE
from anybolt_spec.errors import Declined
from anybolt_spec.rules import LIKELY_CAUSES, RULES
from anybolt_spec.subject import Manifest, Subject
from conformance.faults import FAULTS
from conformance.kit import PATIENT, run_faulty
from support import REPO

# The kit waits three times as long for a process to start.
SILENT_AT_START = ("F4-always", "Z1-never")


@pytest.fixture(scope="module")
def run_case(tmp_path_factory):
    """Run only the fault's case, which costs one process. test_causes.py makes whole runs."""
    with runner.open_bench(Subject([], Manifest()), PATIENT) as bench:

        def run(fault, timeout=PATIENT):
            subject = fault.subject(tmp_path_factory.mktemp("sinks"))
            own = replace(bench, subject=subject, timeout=timeout)
            return runner.run_case(own, *fault.job(subject))

        yield run


def assert_caught(fault, result):
    status = "fail" if RULES[fault.rule].is_must else "warn"
    assert (result.status, result.finding and result.finding.rule) == (status, fault.rule), fault


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if not fault.waits], ids=str)
def test_a_fault_is_reported_under_its_own_rule(fault, run_case):
    assert_caught(fault, run_case(fault))


def test_a_fault_that_shows_as_silence_is_reported_under_its_own_rule(run_case):
    def run(fault):
        return run_case(fault, 3 if fault.name in SILENT_AT_START else 6)

    faults = [fault for fault in FAULTS if fault.waits]
    with ThreadPoolExecutor(len(faults)) as pool:
        for fault, result in zip(faults, pool.map(run, faults)):
            assert_caught(fault, result)


def test_the_docs_table_of_rules_by_forms_has_just_what_a_fault_shows():
    page = (REPO / "docs" / "conformance.md").read_text()
    table = page.partition("## What each form sees")[2].partition("\n## ")[0]
    listed = {}
    for rules, *cells in re.findall(
        r"^\| ([A-Z]\d[^|]*) \|([^|]*)\|([^|]*)\|([^|]*)\|", table, re.M
    ):
        for rule in rules.split(", "):
            assert rule not in listed
            forms = zip(("client", "bolt", "spout"), cells)
            listed[rule] = {form for form, cell in forms if cell.strip() in ("yes", "in part")}
    assert listed == {rule: {it.form for it in FAULTS if it.rule == rule} for rule in RULES}


def test_every_rule_has_a_case_and_a_likely_cause():
    assert {case.rule for case in CASES.values()} == set(LIKELY_CAUSES) == set(RULES)


def test_all_that_set_2_adds_has_a_client_that_fails_it():
    in_programs = {fault.case for fault in FAULTS if not fault.component}
    assert {name for name, case in CASES.items() if case.since == 2} <= in_programs
    assert set(OUTSIDE) <= {fault.case for fault in FAULTS if fault.component}


def test_every_must_in_the_spec_is_in_a_numbered_rule():
    spec = (REPO / "protocol_spec" / "SPEC.md").read_text()
    for word in ("MUST", "SHOULD"):
        assert spec.count(word) == sum(rule.text.count(word) for rule in RULES.values())


@pytest.mark.parametrize(
    ("dialect", "transport", "cases"),
    [
        ("json", "stdio", []),
        ("batch", "stdio", []),
        ("msgpack", "stdio", ["F5"]),
        ("json", "zmq", ["zeromq"]),
    ],
)
def test_with_no_fault_the_same_client_passes(dialect, transport, cases):
    results = run_faulty("none", cases, dialect, transport)
    assert [each for each in results if each.status != "pass"] == []


def test_with_no_fault_the_same_components_pass(run_case):
    sound = {replace(it, name="none") for it in FAULTS if it.component and it.case in OUTSIDE}
    assert [it for it in sound if run_case(it).status != "pass"] == []


def test_a_case_does_not_apply_to_a_component_that_declines_its_extension(run_case):
    fault = next(it for it in FAULTS if (it.case, it.component) == ("sinks/gap", "sink"))
    with pytest.raises(Declined, match="sinks"):
        run_case(replace(fault, component="bolt"))


def test_a_published_case_set_keeps_its_cases():
    """CI jobs pin a set, and known-failures files hold its names. New cases go in a new set."""
    for number in range(1, CASE_SET + 1):
        listed = Path(__file__).with_name(f"case-set-{number}.txt").read_text().split()
        assert sorted(name for name, case in CASES.items() if case.since <= number) == listed
