"""What a manifest claims is tested, or the run says that it was not."""

import json
from typing import get_args

from anybolt_spec.plan import Selection, applicable, select, untested
from anybolt_spec.subject import Component, Feature, Manifest, Subject
from conformance.kit import FAULTY, FAULTY_MANIFEST, broken_rules, conform
from support import anybolt

WAYS = {"dialects": FAULTY_MANIFEST.dialects, "transports": FAULTY_MANIFEST.transports}


def test_every_feature_has_a_case():
    subject = Subject([], Manifest(features=get_args(Feature), **WAYS))
    assert untested(subject, applicable(subject)) == {}


def test_coordination_alone_is_tested(tmp_path):
    (tmp_path / "manifest.toml").write_text('features = ["coordination"]')
    options = ["--manifest", tmp_path / "manifest.toml", "--case", "coordination"]
    _, results = conform(tmp_path, "client", *options, command=[*FAULTY, "C1"], status=1)
    assert broken_rules(results) == {"coordination/finish": "C1"}


def test_a_coordinated_bolt_is_checked_from_outside(tmp_path):
    options = ["--tuple", '["echo", 1]', "--coordinated", "--case", "C2"]
    finished, results = conform(tmp_path, "bolt", *options, command=[*FAULTY, "C2"], status=1)
    assert broken_rules(results) == {"coordination/anchors": "C2"}
    assert "--coordinated" in finished.stdout


def test_a_run_names_each_claim_that_it_did_not_test(tmp_path):
    (tmp_path / "manifest.toml").write_text('features = ["nan", "wake", "map-keys", "task-ids"]')
    options = ["--manifest", tmp_path / "manifest.toml", "--case", "values/refuses-nan"]
    finished, _ = conform(tmp_path, "client", *options, command=[*FAULTY, "none"])
    assert json.loads((tmp_path / "report.json").read_bytes())["untested"] == {
        "spout": "no case was selected, or none could run",
        "task-ids": "no case was selected, or none could run",
        "wake": "the cases also need `batch`",
        "map-keys": "the cases also need `msgpack` or `batch`",
    }
    assert "Not tested: spout, task-ids (no case" in finished.stdout


def test_an_extension_that_a_component_declines_is_named_and_gives_no_pass(tmp_path):
    options = ["bolt", "--tuple", '["echo", 1]', "--offer", "--case", "sinks"]
    finished, results = conform(tmp_path, *options, "--case", "B6", command=[*FAULTY, "none"])
    assert [each["case"] for each in results] == ["bolt/tick"]
    assert "Not tested: sinks (not used by the component)" in finished.stdout
    assert (
        "does not use sinks" in anybolt("conform", *options, "--", *FAULTY, "none", status=2).stderr
    )


def test_set_1_passes_a_fault_that_only_set_2_finds(tmp_path):
    options = ["client", "--case-set", 1, "--case", "F1", "--case", "F5"]
    conform(tmp_path, *options, command=[*FAULTY, "F5-junk"])


def test_set_1_has_nothing_new_for_a_component():
    manifest = Manifest(features=("offer", "coordination"), **WAYS)
    in_program, outside = (
        {case for case, _ in select(Subject([], manifest, component), Selection(case_set=1))}
        for component in (None, Component(["text"]))
    )
    assert outside == {case for case in in_program if "program" not in case.needs}
