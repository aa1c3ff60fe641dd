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


def test_a_position_and_a_count_stay_exact_through_fails_and_kills(tmp_path):
    topology = """
        name: exact
        state: state
        spouts:
          counter: {command: bash counter.sh, fields: [n]}
        bolts:
          count: {command: bash sum.sh, stateless: true, fields: [n], inputs: [{from: counter}]}
          report: {use: write_file, with: {path: out.jsonl}, inputs: [{from: count}]}
    """
    count = """
        set -euo pipefail
        source anybolt.sh
        process() {
          anybolt_state_get count seen 0
          anybolt_state_set_json seen $((count + 1))
          anybolt_emit_with --unanchored --number $((count + 1))
          if (($1 % 50 == 0)) && mkdir "failed-$1"; then return 1; fi
          if (($1 == 170)) && mkdir killed-bolt; then kill -9 $$; fi
        }
        anybolt_run_bolt
    """
    moved = "  anybolt_state_set_json next"
    dying = f"if ((next == 120)) && mkdir killed-spout; then kill -9 $$; fi\n{moved}"
    counter = SCRIPTS["counter.sh"].replace(moved, dying)
    write_files(tmp_path, {"counter.sh": counter, "sum.sh": count, "topology.yaml": topology})
    for _ in range(2):
        anybolt("run", "topology.yaml", cwd=tmp_path)
        assert [row["n"] for row in read_jsonl(tmp_path / "out.jsonl")] == list(range(1, 251))
    assert len([*tmp_path.glob("killed-*"), *tmp_path.glob("failed-*")]) == 7
