"""Runs the kit on other people's clients, and prints the table in docs/conformance.md.

Usage: python tests/conformance/matrix.py [PAGE.html]
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import third_party
from conformance.kit import EXAMPLES, conform
from support import anybolt

PROGRAMS = EXAMPLES / "third-party"


def commands():
    """The command for each manifest."""
    pyleus_config = ["--pyleus-config", '{"serializer":"json"}']
    pystorm = PROGRAMS / "pystorm_program.py"
    return {
        "pystorm": [third_party.pystorm_python(), pystorm],
        "streamparse": [third_party.streamparse_python(), pystorm, "streamparse"],
        "pyleus": [third_party.pyleus_python(), PROGRAMS / "pyleus_program.py", *pyleus_config],
        "storm-py": [sys.executable, PROGRAMS / "storm_program.py"],
        "storm-js": ["node", PROGRAMS / "storm_program.js"],
        "storm-rb": ["ruby", PROGRAMS / "storm_program.rb"],
    }


def run_all(folder):
    """The JSON report of each library, by the name of its manifest."""
    paths = dict.fromkeys(
        ["PYTHONPATH", "NODE_PATH", "RUBYLIB"], str(third_party.storm_multilang())
    )

    def run(name, command):
        options = ["--manifest", PROGRAMS / f"{name}.toml", "--profile", "storm"]
        options += ["--dialect", "json", "--jobs", 4]
        env = os.environ | paths
        conform(folder / name, "client", *options, command=command, status=1, timeout=10, env=env)
        return name, folder / name / "report.json"

    with ThreadPoolExecutor(2) as pool:
        return dict(pool.map(lambda pair: run(*pair), commands().items()))


def table(paths):
    """A row for each case that some library does not pass."""
    reports = [json.loads(path.read_bytes()) for path in paths]
    columns = [{each["case"]: each for each in report["results"]} for report in reports]
    cases = {each["case"]: each for column in columns for each in column.values()}

    def cell(result):
        if result is None:
            return "–"
        if result["follows"]:
            return "follows"
        return (
            f"**{result['status']}** {result['finding']['rule']}" if result["finding"] else "pass"
        )

    def passed(column):
        return f"{sum(each['status'] == 'pass' for each in column.values())} of {len(column)}"

    rows = [["Case", *(report["client"] for report in reports)], ["---"] * (1 + len(reports))]
    rows += [
        [f"`{case}`", *(cell(column.get(case)) for column in columns)]
        for case in sorted(cases)
        if any(column[case]["status"] != "pass" for column in columns if case in column)
    ]
    rows.append(["Cases passed", *map(passed, columns)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = run_all(Path(scratch)).values()
        print(table(found), end="")
        if sys.argv[1:]:
            anybolt("conform", "matrix", *found, "--html", sys.argv[1])
