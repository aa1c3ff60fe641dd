"""The Go client under the conformance kit."""

import re

import pytest

from support import REPO, anybolt

pytestmark = pytest.mark.external

FOLDER = REPO / "examples/conformance/go"


def test_it_passes_every_case_that_applies_with_no_warning(build):
    # The race detector would otherwise make each process wait for a second as it exits.
    program = ["env", "GORACE=halt_on_error=1 atexit_sleep_ms=0", build(FOLDER)]
    options = ["--manifest", FOLDER / "manifest.toml", "--timeout", 30, "--jobs", 4]
    report = anybolt("conform", "client", *options, "--", *program, status=None)

    passed = re.search(r"^anybolt Go: (\d+) pass \(", report.stdout, re.M)
    assert passed and int(passed[1]) > 270 and report.returncode == 0, report.stdout


def test_a_function_of_one_value_is_not_blamed_for_refusing_wider_inputs(build):
    options = ["--tuple", '["a b"]', "--output", "word", "--case", "handshake/field-names"]
    program = build(REPO / "benchmarks/go_bolts")
    assert " 1 pass" in anybolt("conform", "bolt", *options, "--", program, "split").stdout
