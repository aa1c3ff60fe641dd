"""Running the kit from tests."""

import json
import sys
import sysconfig
from pathlib import Path

from anybolt_spec import runner
from anybolt_spec.plan import Selection, select
from anybolt_spec.subject import Manifest, Subject
from support import REPO, anybolt

EXAMPLES = REPO / "examples" / "conformance"
# It is started hundreds of times, so it skips `site` and is compiled only once.
_IMPORT_PATH = f"PYTHONPATH={Path(__file__).parent}:{sysconfig.get_path('platlib')}"
FAULTY = ["env", _IMPORT_PATH, sys.executable, "-S", "-m", "faulty_client"]
_FEATURES = """
    columns coordination exact-sinks extension-types nan offer origins outages positions saved
    spout-state state steps task-ids unencodable wake windows
"""
FAULTY_MANIFEST = Manifest(
    dialects=("json", "msgpack", "batch"),
    transports=("stdio", "zmq"),
    features=tuple(_FEATURES.split()),
)
# A passing client never waits for this, so it can be long enough for any load.
PATIENT = 60


def run_faulty(fault, cases=(), dialect="json", transport="stdio", timeout=PATIENT):
    subject = Subject([*FAULTY, fault], FAULTY_MANIFEST)
    jobs = select(subject, Selection(cases, [dialect], [transport]))
    return list(runner.run(subject, jobs, timeout, 4).results.values())


def conform(folder, *arguments, command, status=0, timeout=PATIENT, **options):
    """Run `anybolt conform`, and return the finished process and the results in its JSON report."""
    report = folder / "report.json"
    flags = ["--json", report, "--timeout", timeout, "--", *command]
    finished = anybolt("conform", *arguments, *flags, status=None, timeout=600, **options)
    said = finished.stdout[-6000:] + finished.stderr
    assert finished.returncode == status, said
    return finished, json.loads(report.read_bytes())["results"]


def broken_rules(results):
    """The rule that each case found broken, from a JSON report."""
    return {each["case"]: each["finding"]["rule"] for each in results if each["finding"]}
