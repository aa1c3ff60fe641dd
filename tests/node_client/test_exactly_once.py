"""Node's position spouts, state and exact sinks under the real runtime, through fails and kills."""

import json
from collections import Counter

import pytest

from node_client.test_topologies import files_in_the_manual
from runtime.project import Project
from support import wait_until, write_files

COUNT = 600

PRELUDE = """
    const fs = require("node:fs");
    const { setImmediate: turn } = require("node:timers/promises");
    const { Bolt, ExactSink, Spout, WindowBolt } = require("anybolt-client");
    function firstTime(name) {
      return !fs.existsSync(`did-${name}`) && !fs.writeFileSync(`did-${name}`, "");
    }
    async function dieOnce(name) {
      if (!firstTime(name)) return;
      await turn(); // What is buffered leaves first.
      process.kill(process.pid, "SIGKILL");
    }
"""
NUMBERS = """
    (class extends Spout {
      keepsPosition = true;
      async nextTuple() {
        const n = this.state.get("next") ?? 0;
        if (n === this.conf.count) return this.done();
        this.emit([n]);
        if (n === 250) await dieOnce("spout");
        this.state.set("next", n + 1);
        if (n + 1 === this.conf.count) this.whenSaved(() => firstTime("saved"));
      }
    }).run();
"""
COUNTER = """
    (class extends Bolt {
      concurrency = 4;
      async process(tuple) {
        const [n, key] = [tuple.get("n"), tuple.get("n") % 7];
        this.state.set(key, (this.state.get(key) ?? 0) + 1);
        this.emit([key, this.state.get(key)], key % 2 ? { anchors: [] } : {});
        await turn();
        if (n % 100 === 50 && firstTime(`fail-${n}`)) throw new Error("planned");
        if (n === 300) await dieOnce("counter");
      }
    }).run();
"""
TABLE = """
    (class extends ExactSink {
      async transaction(work) {
        const table = JSON.parse(fs.readFileSync("table.json"));
        await work(table);
        fs.writeFileSync(`draft-${process.pid}`, JSON.stringify(table));
        fs.renameSync(`draft-${process.pid}`, "table.json");
        if (table.rows.length > 100) await dieOnce("after-commit");
      }
      storedNumber(name, table) {
        return table[name];
      }
      async store(batch, name, number, table) {
        for (const tuple of batch) {
          if (tuple.get(0) === this.conf.refuse) tuple.fail("refused", { kind: "never" });
          table.rows.push(tuple.values);
        }
        if (table.rows.length > 400) await dieOnce("before-commit");
        table[name] = number;
      }
    }).run();
"""


def node(project, name, code):
    write_files(project.folder, {f"{name}.js": PRELUDE + code})
    return {"command": f"node {name}.js"}


def numbers(folder):
    project = Project(folder)
    project.topology["state"] = "state"
    (folder / "table.json").write_text('{"rows": []}')
    project.spout("numbers", fields=["n"], config={"count": COUNT}, **node(project, "n", NUMBERS))
    return project


def table(project):
    return json.loads((project.folder / "table.json").read_text())["rows"]


def done(project):
    return {path.name.removeprefix("did-") for path in project.folder.glob("did-*")}


@pytest.mark.parametrize("dialect", ["batch", "json"])
def test_each_count_is_stored_once_though_every_process_and_the_run_are_killed(tmp_path, dialect):
    project = numbers(tmp_path)
    project.topology["spouts"]["numbers"]["dialect"] = dialect
    shared = {"stateless": True, "dialect": dialect}
    project.bolt("count", fields=["key", "total"], **shared, **node(project, "count", COUNTER))
    project.bolt("table", **shared, **node(project, "table", TABLE))

    with project.started():
        wait_until(lambda: "after-commit" in done(project))
    project.run()

    totals = Counter(n % 7 for n in range(COUNT))
    assert sorted(table(project)) == [[key, n + 1] for key in totals for n in range(totals[key])]
    assert done(project) >= {"spout", "counter", "before-commit", "fail-550"}


def test_a_row_that_the_sink_refuses_is_a_dead_letter_and_the_rest_keep_their_order(tmp_path):
    project = numbers(tmp_path)
    project.bolt("table", stateless=True, config={"refuse": 70}, **node(project, "table", TABLE))
    project.run(status=1)
    assert table(project) == [[n] for n in range(COUNT) if n != 70]
    assert [letter["tuple"] for letter in project.records("t.dead.jsonl")] == [[70]]
    assert "saved" in done(project)


def test_a_window_bolt_that_is_killed_puts_each_tuple_in_one_result(tmp_path):
    code = """
        (class extends WindowBolt {
          by = "count";
          size = 7;
          fold(value, tuple) {
            return [...(value ?? []), tuple.get("n")];
          }
          async closeWindow({ value }) {
            this.emit([value]);
            if (value.includes(400)) await dieOnce("closing");
          }
        }).run();
    """
    project = numbers(tmp_path)
    project.bolt("windows", stateless=True, fields=["all"], **node(project, "windows", code))
    project.sink()
    project.run()
    assert sorted(n for value in project.output() for n in value) == list(range(COUNT))
    assert "closing" in done(project)


def test_what_fold_keeps_of_a_value_that_it_has_replaced_is_its_own(tmp_path):
    code = """
        (class extends WindowBolt {
          by = "count";
          size = 6;
          initial = () => [0];
          fold([count]) {
            this.kept?.push("mine");
            this.kept = count ? [count + 1] : undefined;
            return this.kept ?? [1];
          }
          closeWindow({ value }) {
            this.emit([value]);
          }
        }).run();
    """
    project = numbers(tmp_path)
    project.configure(max_spout_pending=1)
    project.bolt("windows", stateless=True, fields=["count"], **node(project, "windows", code))
    project.sink()
    project.run()
    assert project.output() == [[6]] * (COUNT // 6)


def test_the_position_spout_in_the_manual_goes_on_where_it_stopped(tmp_path):
    project = Project(tmp_path)
    project.topology["state"] = "state"
    project.spout("pages", command="node pages.js", fields=["item"])
    project.sink()
    write_files(tmp_path, {**files_in_the_manual(), "page-0.json": '{"items": ["a", "b"]}'})
    for items in (["c"], ["c", "d"]):
        (tmp_path / "page-1.json").write_text(json.dumps({"items": items, "last": True}))
        project.run()
    assert project.output() == ["a", "b", "c", "d"]
