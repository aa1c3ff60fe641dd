"""The manual's scripts, run by anybolt."""

import re

from support import REPO, anybolt, read_jsonl, write_files

MANUAL = (REPO / "docs" / "shell-client.md").read_text(encoding="utf-8")
SCRIPTS = dict(re.findall(r"```bash\n# (\w+\.sh)\n(.*?)```", MANUAL, re.DOTALL))


def test_a_word_count_keeps_its_totals_across_runs(tmp_path):
    topology = """
        name: words
        state: state
        spouts:
          lines: {use: read_file, with: {path: "*.txt"}}
        bolts:
          split: {command: bash split.sh, fields: [word], inputs: [{from: lines}]}
          count:
            command: bash count.sh
            parallelism: 2
            fields: [word, count]
            inputs: [{from: split, grouping: fields, by: [word]}]
          report: {use: write_file, with: {path: counts.jsonl}, inputs: [{from: count}]}
    """
    write_files(tmp_path, {**SCRIPTS, "topology.yaml": topology})
    for run, name in enumerate(["a.txt", "b.txt"], 1):
        (tmp_path / name).write_text('A a "é" $(b) * \\n\n' * 50, encoding="utf-8")
        anybolt("run", "topology.yaml", cwd=tmp_path)
        totals = {row["word"]: row["count"] for row in read_jsonl(tmp_path / "counts.jsonl")}
        assert totals == {"a": 100 * run} | dict.fromkeys(['"é"', "$(b)", "*", "\\n"], 50 * run)


def test_a_spout_replays_what_fails_and_held_tuples_are_flushed(tmp_path):
    flaky = """
        set -euo pipefail
        source anybolt.sh
        process() {
          if (($1 % 50 == 0)); then
            [[ -e tried-$1 ]] || { touch "tried-$1"; false; }
          fi
          anybolt_emit_with --all-fields
        }
        anybolt_run_bolt
    """
    topology = """
        name: replays
        spouts:
          numbers: {command: bash numbers.sh, fields: [n]}
        bolts:
          flaky: {command: bash flaky.sh, fields: [n], inputs: [{from: numbers}]}
          batches: {command: bash batches.sh, fields: [size], inputs: [{from: flaky}]}
          report: {use: write_file, with: {path: sizes.jsonl}, inputs: [{from: batches}]}
    """
    write_files(tmp_path, {**SCRIPTS, "flaky.sh": flaky, "topology.yaml": topology})
    result = anybolt("run", "topology.yaml", cwd=tmp_path)
    assert sum(row["size"] for row in read_jsonl(tmp_path / "sizes.jsonl")) == 250
    assert len(list(tmp_path.glob("tried-*"))) == 5
    assert "flaky.sh, line 5: false" in result.stderr
