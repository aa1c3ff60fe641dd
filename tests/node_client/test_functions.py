"""Node functions under the real runtime."""

import json
import shutil
from collections import Counter

import pytest

from node_client.test_topologies import files_in_the_manual
from runtime.project import Project
from support import REPO, anybolt, read_jsonl, wait_until, write_files

CLIENT = REPO / "clients/node"
BY_KEY = {"grouping": "fields", "by": ["key"]}
NO_PATH = {"NODE_PATH": ""}


def project_with(folder, files, lines=3):
    write_files(folder, files)
    project = Project(folder)
    project.lines(lines)
    return project


def bare_client(folder):
    """The command that runs a function with no package beside the client, as from a wheel."""
    shutil.copytree(CLIENT, folder / "bundled")
    (folder / "node").write_text(f'#!/bin/sh\nshift\nexec node {folder}/bundled/lib/main.js "$@"\n')
    (folder / "node").chmod(0o755)
    return {"interpreter": str(folder / "node"), "env": NO_PATH}


def test_the_functions_in_the_manual_count_words(tmp_path):
    write_files(tmp_path, {**files_in_the_manual(), "words.txt": "a b\n\na\n"})
    anybolt("run", "words.yaml", cwd=tmp_path)
    totals = [(it["word"], it["total"]) for it in read_jsonl(tmp_path / "totals.jsonl")]
    assert totals == [("a", 1), ("b", 1), ("a", 2)]


def test_every_kind_of_module_loads_and_may_print(tmp_path):
    body = "({ line }) => line + '{}'".replace
    files = {
        "a.js": f"console.log('loading'); module.exports = {body('{}', 'a')};",
        "b.mjs": f"await new Promise(setImmediate); export default {body('{}', 'b')};",
        "c d.cjs": f"Object.assign(module.exports, {{ ['c']: {body('{}', 'c')} }});",
        "e.js": f"exports.__esModule = true; exports.default = {body('{}', 'e')};",
        "node_modules/pack/index.js": f"exports.f = {body('{}', 'f')};",
    }
    project = project_with(tmp_path, files)
    names = ["a.js:default", "b.mjs:default", "c d.cjs:c", "e.js:default", "pack:f"]
    for n, name in enumerate(names):
        project.bolt(f"b{n}", node=name, fields=["line"])
    project.sink()
    assert "loading" in project.run()
    assert project.output() == ["0abcef", "1abcef", "2abcef"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("export const f = ({ lien }) => lien;", "Did you mean `line`?"),
        ("const f = () => 0;", "Write `export function f`"),
        ("export const g = 1;\nexport const f = (;", "f.mjs:2"),
    ],
)
def test_a_mistake_ends_the_run_before_any_tuple_moves(tmp_path, code, said):
    project = project_with(tmp_path, {"f.mjs": code})
    project.bolt("f", node="f.mjs:f")
    assert said in project.run(status=1)
    assert not (tmp_path / "t.dead.jsonl").exists()


def test_it_runs_with_nothing_installed_and_uses_the_projects_msgpackr(tmp_path):
    project = project_with(tmp_path / "own", {"f.js": "exports.f = ({ line }) => line + '!';"})
    project.bolt("f", node="f.js:f", fields=["line"], tasks=2, **bare_client(tmp_path))
    project.sink()
    assert "npm install msgpackr" in project.run()
    assert sorted(project.output()) == ["0!", "1!", "2!"]

    project.topology["bolts"]["f"]["dialect"] = "msgpack"
    assert "msgpack dialect needs `npm install msgpackr`" in project.run(status=1)

    shutil.copytree(REPO / "node_modules/msgpackr", project.folder / "node_modules/msgpackr")
    project.topology["bolts"]["f"]["dialect"] = "batch"
    assert "npm install" not in project.run()


def test_a_file_that_imports_the_client_is_told_how_to_get_it_and_shares_its_codecs(tmp_path):
    code = """
        import { NeverRetry, registerCodec } from "anybolt-client";
        registerCodec("date", {
          type: Date,
          encode: (date) => Buffer.from(date.toISOString()),
          decode: (bytes) => new Date(bytes.toString()),
        });
        export const make = ({ line }) => new Date(Number(line));
        export function read({ date }) {
          if (date.getTime() === 1) throw new NeverRetry("odd");
          return date.getTime();
        }
    """
    project = project_with(tmp_path / "own", {"f.mjs": code})
    project.configure(serializations={"date": 40})
    bare = bare_client(tmp_path)
    project.bolt("make", node="f.mjs:make", fields=["date"], **bare)
    project.bolt("read", node="f.mjs:read", fields=["ms"], **bare)
    project.sink()
    assert f'Run: npm install --install-links "{tmp_path}/bundled"' in project.run(status=1)

    installed = project.folder / "node_modules/anybolt-client"
    shutil.copytree(CLIENT, installed)
    shutil.copytree(REPO / "node_modules/msgpackr", installed / "node_modules/msgpackr")
    log = project.run(status=1)
    assert project.output() == [0, 2], log
    assert [it["reason"] for it in project.records("t.dead.jsonl")] == [
        "bolt 'read': NeverRetry: odd"
    ]


KILLED = """
    const fs = require("node:fs");
    const { setImmediate: turn } = require("node:timers/promises");
    const firstTime = (name) => !fs.existsSync(name) && !fs.writeFileSync(name, "");

    exports.key = ({ line }) => ({ key: line % 7, n: Number(line) });
    exports.plain = ({ key, n }, state) => {
      state.value = (state.value ?? 0) + 1;
      if (n % 500 === 50 && firstTime(`fail-${n}`)) throw new Error("planned");
      if (n % 1000 === 700 && firstTime(`kill-${n}`)) process.kill(process.pid, "SIGKILL");
      return [key, state.value];
    };
    exports.promised = async (row, state) => {
      const result = exports.plain(row, state);
      for (let i = 0; i < row.n % 3; i++) await turn();
      return result;
    };
"""


@pytest.mark.parametrize(
    ("name", "keys"), [("plain", {}), ("promised", {}), ("promised", {"dialect": "json"})], ids=str
)
def test_a_count_is_exact_through_fails_and_kills(tmp_path, name, keys):
    project = project_with(tmp_path, {"f.js": KILLED}, lines=3000)
    project.topology |= {"state": "state", "stateless": True}
    project.bolt("key", node="f.js:key", fields=["key", "n"])
    inputs = [{"from": "key", **BY_KEY}]
    project.bolt(
        "count", node=f"f.js:{name}", fields=["key", "total"], inputs=inputs, tasks=2, **keys
    )
    project.sink()

    with project.started():
        wait_until((tmp_path / "kill-1700").exists)
    project.run()

    totals = Counter(n % 7 for n in range(3000))
    counted = sorted((it["key"], it["total"]) for it in project.records("out"))
    assert counted == [(key, n + 1) for key in totals for n in range(totals[key])]
    assert len(list(tmp_path.glob("kill-*"))) == 3


@pytest.mark.parametrize(
    ("count", "keys"),
    [("count", {}), ("countInState", {"dialect": "msgpack", "transport": "zmq"})],
    ids=str,
)
def test_the_reference_workload_counts_exactly(tmp_path, count, keys):
    lines = [f"w{i % 7} é{i % 101} __proto__" for i in range(3000)]
    project = project_with(tmp_path, {})
    (tmp_path / "in.txt").write_text("\n".join(lines))
    file = REPO / "benchmarks/reference/functions.js"
    by_word = [{"from": "split", "grouping": "fields", "by": ["word"]}]
    project.bolt("split", node=f"{file}:split", fields=["word"], **keys)
    project.bolt(
        "count", node=f"{file}:{count}", fields=["word", "count"], inputs=by_word, tasks=2, **keys
    )
    project.bolt(
        "report", node=f"{file}:report", setup="totals", **{"with": {"output": "totals"}}, **keys
    )
    project.run()
    assert json.loads((tmp_path / "totals").read_bytes()) == Counter(" ".join(lines).split())
