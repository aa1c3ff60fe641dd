import json
import random
from collections import Counter

import pytest

from support import anybolt, write_files

FILES = {
    "split.py": """
        from anybolt_client import Bolt

        class Split(Bolt):
            def process(self, tup):
                for word in tup.values[0].split():
                    self.emit([word])

        Split().run()
    """,
    "split.js": """
        const { Bolt } = require("anybolt-client");

        class Split extends Bolt {
          process(tuple) {
            for (const word of tuple.get("line").split(" ")) tuple.emit([word]);
          }
        }

        Split.run();
    """,
    "count.py": """
        from collections import Counter
        from anybolt_client import Bolt

        class Count(Bolt):
            def initialize(self, conf, context):
                self.counts = Counter()

            def process(self, tup):
                self.counts[tup.values[0]] += 1

            def cleanup(self):
                for word, count in self.counts.items():
                    self.emit([word, count, self.task_id])

        Count().run()
    """,
    "count.yaml": """
        config:
          topology.workers: ${WORKERS}
        spouts:
          lines: {use: read_file, with: {path: "-"}}
        bolts:
          batch: {command: node split.js, fields: [word], tasks: 2, inputs: [{from: lines}]}
          json: {python: split.py, dialect: json, fields: [word], inputs: [{from: lines}]}
          msgpack: {python: split.py, dialect: msgpack, fields: [word], inputs: [{from: lines}]}
          count:
            python: count.py
            parallelism: 2
            tasks: 5
            fields: [word, count, task]
            inputs:
              - {from: batch, grouping: fields, by: [word]}
              - {from: json, grouping: fields, by: [word]}
              - {from: msgpack, grouping: fields, by: [word]}
          out: {use: write_file, with: {path: "-"}, inputs: [{from: count, grouping: global}]}
    """,
}


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_the_count_is_exact_and_each_key_reaches_one_task(tmp_path, monkeypatch, workers):
    """Three dialects each send every word, between the run's own stdin and stdout."""
    write_files(tmp_path, FILES)
    monkeypatch.setenv("WORKERS", str(workers))
    rng = random.Random(7)
    words = [f"wörd{number}" for number in range(200)]
    text = "".join(" ".join(rng.choices(words, k=6)) + "\n" for _ in range(1000))
    result = anybolt("run", "count.yaml", "--log-format", "json", cwd=tmp_path, input=text)
    rows = list(map(json.loads, result.stdout.splitlines()))
    expected = sorted(Counter(text.split() * 3).items())
    assert sorted((row["word"], row["count"]) for row in rows) == expected
    assert len({row["task"] for row in rows}) == 5
    counts = json.loads(result.stderr.splitlines()[-1])["components"]
    assert (counts["lines"]["acked"], counts["count"]["received"]) == (1000, 18_000)
