"""The Node client under the real runtime."""

import json
import re
import shutil
from collections import Counter

import pytest

from support import REPO, anybolt, read_jsonl, write_files


def files_in_the_manual():
    manual = (REPO / "docs/node-client.md").read_text()
    return dict(re.findall(r"```\w+\n(?://|#) (\S+)\n(.*?)```", manual, re.S))


def test_the_word_count_in_the_manual_runs(tmp_path):
    write_files(tmp_path, files_in_the_manual())
    (tmp_path / "node_modules").symlink_to(REPO / "node_modules")  # `import` ignores NODE_PATH

    anybolt("run", "wordcount.yaml", cwd=tmp_path)
    first = read_jsonl(tmp_path / "counts.jsonl")
    anybolt("run", "wordcount.yaml", cwd=tmp_path)
    second = read_jsonl(tmp_path / "counts.jsonl")[len(first) :]

    expected = Counter(["the", "quick", "fox", "the", "lazy", "dog"])
    assert {row["word"]: row["count"] for row in first} == expected
    assert {row["word"]: row["count"] for row in second} == expected + expected


def test_without_msgpackr_it_says_so_and_runs_on_json(tmp_path):
    files = files_in_the_manual()
    files["wordcount.yaml"] = files["wordcount.yaml"].replace("node ", "env -u NODE_PATH node ")
    write_files(tmp_path, files)
    shutil.copytree(REPO / "clients/node", tmp_path / "node_modules/anybolt-client")

    run = anybolt("run", "wordcount.yaml", cwd=tmp_path)

    assert "needs `npm install msgpackr`" in run.stderr
    counts = {row["word"]: row["count"] for row in read_jsonl(tmp_path / "counts.jsonl")}
    assert counts == {"the": 2, "quick": 1, "fox": 1, "lazy": 1, "dog": 1}


@pytest.mark.parametrize(
    "options", [{}, {"dialect": "json"}, {"dialect": "msgpack", "transport": "zmq"}], ids=str
)
def test_the_reference_workload_counts_exactly(tmp_path, options):
    lines = [f"w{i % 7} é{i % 101} __proto__" for i in range(3000)]

    def bolt(name, fields, source, **more):
        shutil.copy(REPO / f"benchmarks/reference/{name}.js", tmp_path)
        return {"command": f"node {name}.js", "fields": fields, "inputs": [source]} | options | more

    by_word = {"from": "split", "grouping": "fields", "by": ["word"]}
    topology = {
        "name": "reference",
        "config": {"bench.output": str(tmp_path / "totals.json")},
        "spouts": {"lines": {"use": "read_file", "with": {"path": "lines.txt"}}},
        "bolts": {
            "split": bolt("split", ["word"], {"from": "lines"}),
            "count": bolt("count", ["word", "total"], by_word, tasks=2),
            "report": bolt("report", [], {"from": "count", "grouping": "global"}),
        },
    }
    write_files(tmp_path, {"t.yaml": json.dumps(topology), "lines.txt": "\n".join(lines)})

    anybolt("run", "t.yaml", cwd=tmp_path)

    assert json.loads((tmp_path / "totals.json").read_bytes()) == Counter(" ".join(lines).split())
