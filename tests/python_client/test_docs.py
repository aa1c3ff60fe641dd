import re

from support import REPO, anybolt, read_jsonl, write_files

MANUAL = (REPO / "docs/python-client.md").read_text()
SPLIT, SPLIT_COLUMNS, BATCHING, LINES, ORDERS, SHIP, CODEC, STATEFUL = re.findall(
    r"```python\n(.*?)```", MANUAL, re.S
)
TOPOLOGY = """
    name: manual
    state: state
    spouts:
      lines: {python: lines.py, fields: [line]}
    bolts:
      split: {python: split.py, fields: [word], inputs: [{from: lines}]}
      count:
        python: count.py
        tasks: 2
        fields: [word, count]
        inputs: [{from: split, grouping: fields, by: [word]}]
      report: {use: write_file, with: {path: counts.jsonl}, inputs: [{from: count}]}
"""
COUNTS = {"to": 2, "be": 2, "or": 1, "not": 1}


def run_examples(folder, split, count):
    files = {"t.yaml": TOPOLOGY, "lines.py": CODEC + LINES, "split.py": split, "count.py": count}
    write_files(folder, files)
    anybolt("run", "t.yaml", cwd=folder)
    return [(row["word"], row["count"]) for row in read_jsonl(folder / "counts.jsonl")]


def test_the_stateful_example_counts_on_across_runs(tmp_path):
    assert dict(run_examples(tmp_path, SPLIT, STATEFUL)) == COUNTS
    assert dict(run_examples(tmp_path, SPLIT, STATEFUL)) == {w: 2 * n for w, n in COUNTS.items()}


def test_the_column_and_batching_examples_count_every_word(tmp_path):
    rows = run_examples(tmp_path, SPLIT_COLUMNS, BATCHING)
    assert {word: sum(n for w, n in rows if w == word) for word, _ in rows} == COUNTS
