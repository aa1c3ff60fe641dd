"""Every rule has a case, and a client that breaks only that rule is caught on that rule."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import pytest

from anybolt_spec.cases import CASE_SET, CASES
from anybolt_spec.plan import Selection, select
from anybolt_spec.rules import LIKELY_CAUSES, RULES
from anybolt_spec.subject import Component, Feature, Manifest, Subject
from conformance.kit import FAULTY_MANIFEST, SET_2_FEATURES, run_faulty

# Each fault of faulty_client.py, the case that is to find it, and the dialect if it is not json.
SEEN_AT_ONCE = """
    F1 framing/print-bolt
    F1-nan values/refuses-nan
    F2 framing/byte-by-byte-spout
    F2-character framing/split-character
    F3 framing/large-tuple
    F6 framing/unknown-keys-bolt
    V1 values/text
    V1-latin values/raw-utf8
    V2 values/refuses-unencodable
    V3 values/extension-types batch
    H1 handshake/reply-bolt
    H1-parent handshake/own-pid-spout
    H2 handshake/pid-file-spout
    H3 handshake/field-names
    M1 messages/shapes-bolt
    M2 messages/declared-streams
    M5 messages/streams
    B2 bolt/heartbeat
    B2-data bolt/heartbeat-is-not-data
    B4 bolt/fail
    B5 bolt/ids
    B5-early bolt/anchors
    B6 bolt/tick
    B7 bolt/tick-is-not-data
    B8 bolt/anchors
    B9 bolt/exception
    S1-twice spout/every-command
    S1-early spout/emits-then-sync
    S2 spout/ack
    S4 spout/deactivate
    N1 extensions/no-offer-bolt
    N3 batch/tasks-bolt batch
    X1 extensions/done
    X2 extensions/cleanup-bolt
    X3 state/before-ack
    X4 state/failed-call
    X5 state/restore
    X6 state/not-allowed
    X7 extensions/fail-reason
    E1-done positions/ends-steps batch
    D2 batch/anchor-sets batch
    D3 batch/emit-then-ack batch
    D4 batch/order batch
    D5 batch/short-column batch
    D6 batch/serials batch
    D7 batch/count batch
    D9 batch/row-too-large batch
    Z1 zeromq/hello-spout
    Z4 zeromq/no-keys-spout
"""
SEEN_BY_WAITING = """
    F2-many framing/many-in-one-read-bolt
    F4 framing/flush
    F4-always handshake/reply-spout
    F5 framing/end-of-input-spout
    M3 messages/interleaved
    M4 messages/direct-bolt
    B1 bolt/heartbeat
    B3 bolt/settles
    S1 spout/every-command
    S3 spout/idle
    N2 extensions/start-spout
    D1 batch/requests-bolt batch
    D8 batch/slow batch
    Z1-never zeromq/hello-spout
    Z2 zeromq/high-water-mark
    Z3 zeromq/disconnect-spout
"""
# These show in every dialect, and each is tried in all three.
EXACTLY_ONCE = """
    N1-steps steps/not-offered
    N1-exact sinks/not-offered
    X8 extensions/inferred-outage
    X8-given extensions/inferred-outage
    E2 steps/state
    E2-late steps/state
    E2-emits steps/unanchored
    E2-held steps/acked-in-call
    E2-fail steps/settled-later
    E2-columns steps/columns
    E3 steps/once
    E3-undone steps/failed-call
    E4 steps/partly-failed
    E4-acks steps/partly-failed
    E4-alone steps/partly-failed
    E5 positions/covers
    E5-restore positions/resumes
    E5-waits positions/task-ids
    E5-raise positions/failed-call
    E5-accepts positions/none-kept
    E6 steps/not-offered
    E6 positions/not-offered
    E7 positions/saved
    E7-count positions/saved
    E7-silent positions/saved
    K1 sinks/failed-write
    K1-first sinks/writes
    K1-accepts sinks/ordinary-bolt
    K2 sinks/repeats
    K2-acked sinks/acked
    K3 sinks/gap
    K3-alone sinks/gap
    K3-dense sinks/dead-letters
    K4 sinks/other-writer
    K5 sinks/older-copy
    K5-status sinks/older-copy
"""
EXACTLY_ONCE_BY_WAITING = """
    E1 steps/held
    E1-cleanup steps/no-input
    E1-spout positions/ends-steps
"""
EVENT_TIME = """
    W1 windows/timing batch
    W1-late windows/times batch
    W2 windows/times batch
    W2-late windows/times batch
    W3 windows/watermark batch
    W3-step windows/watermark batch
    W3-floor windows/watermark batch
    W4 windows/stays-open batch
    W4-lower windows/stays-closed batch
    O1 origins/not-asked batch
    O2 origins/lists batch
    O3 origins/ended batch
    O3-step origins/ended batch
    O3-soon origins/caught-up batch
"""
EVENT_TIME_BY_WAITING = """
    O4 origins/answers batch
"""
SET_2 = EXACTLY_ONCE + EXACTLY_ONCE_BY_WAITING + EVENT_TIME + EVENT_TIME_BY_WAITING


def rows(table):
    return [line.split() for line in table.splitlines() if line]


def in_every_dialect(table):
    return [[*row, dialect] for row in rows(table) for dialect in FAULTY_MANIFEST.dialects]


def check_caught(fault, case, dialect="json", **options):
    rule = RULES[fault[:2]]
    transport = "zmq" if case.startswith("zeromq/") else "stdio"
    results = run_faulty(fault, [case], dialect, transport, **options)
    found = [(each.status, each.finding.rule) for each in results if each.finding]
    assert found == [("fail" if rule.is_must else "warn", rule.name)], (fault, results)


def test_every_rule_has_a_case_a_likely_cause_and_a_client_that_breaks_it():
    faults = rows(SEEN_AT_ONCE + SEEN_BY_WAITING + SET_2)
    assert {case.rule for case in CASES.values()} == set(RULES)
    assert set(LIKELY_CAUSES) == set(RULES)
    assert {fault[:2] for fault, *_ in faults} == set(RULES)


def test_every_case_of_set_2_has_a_client_that_fails_it():
    broken = {case for _, case, *_ in rows(SET_2)}
    assert broken == {name for name, case in CASES.items() if case.since == 2}


def test_every_must_in_the_spec_is_in_a_numbered_rule():
    spec = (Path(__file__).parents[2] / "protocol_spec" / "SPEC.md").read_text()
    for word in ("MUST", "SHOULD"):
        assert spec.count(word) == sum(rule.text.count(word) for rule in RULES.values())


@pytest.mark.parametrize("row", rows(SEEN_AT_ONCE + EVENT_TIME), ids=lambda row: row[0])
def test_a_fault_is_reported_under_its_own_rule(row):
    check_caught(*row)


@pytest.mark.parametrize("row", in_every_dialect(EXACTLY_ONCE), ids=" ".join)
def test_a_fault_in_exactly_once_is_reported_under_its_own_rule(row):
    check_caught(*row)


def test_a_fault_that_shows_as_silence_is_reported_under_its_own_rule():
    faults = rows(SEEN_BY_WAITING + EVENT_TIME_BY_WAITING)
    faults += in_every_dialect(EXACTLY_ONCE_BY_WAITING)
    with ThreadPoolExecutor(len(faults)) as pool:
        list(pool.map(lambda row: check_caught(*row, timeout=6), faults))


@pytest.mark.parametrize(
    ("dialect", "transport", "cases"),
    [
        ("json", "stdio", []),
        ("batch", "stdio", []),
        ("msgpack", "stdio", ["steps", "positions", "sinks", "X8"]),
        ("json", "zmq", ["zeromq"]),
    ],
)
def test_with_no_fault_the_same_client_passes(dialect, transport, cases):
    results = run_faulty("none", cases, dialect, transport)
    assert [each for each in results if each.status != "pass"] == []


def test_a_published_case_set_keeps_its_cases():
    """CI jobs pin a set, and known-failures files hold its names. New cases go in a new set."""
    for number in range(1, CASE_SET + 1):
        listed = Path(__file__).with_name(f"case-set-{number}.txt").read_text().split()
        assert sorted(name for name, case in CASES.items() if case.since <= number) == listed


@pytest.mark.parametrize("component", [None, Component()], ids=["test program", "component"])
def test_set_2_asks_nothing_new_of_a_client_that_claims_nothing_new(component):
    features = tuple({*get_args(Feature)} - {*SET_2_FEATURES})
    ways = {"dialects": FAULTY_MANIFEST.dialects, "transports": FAULTY_MANIFEST.transports}
    subject = Subject(["client"], Manifest(features=features, **ways), component)
    assert select(subject, Selection(case_set=2)) == select(subject, Selection(case_set=1))
