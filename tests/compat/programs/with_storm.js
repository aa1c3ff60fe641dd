"use strict";

const fs = require("node:fs");
const storm = require("./storm.js");

const lines = fs.readFileSync("lines.txt", "utf8").split("\n").slice(0, -1);
const todo = [...lines.keys()];
const doomed = new Set(["doomed line"]);
const totals = new Map();
const record = (...verdict) => fs.appendFileSync("verdicts", `${JSON.stringify(verdict)}\n`);

/** It keeps storm.js's own `activate` and `deactivate`, which never sync. */
class OldLines extends storm.Spout {
  nextTuple(done) {
    if (todo.length === 0) return done();
    const id = todo.pop();
    this.emit({ tuple: [lines[id]], id }, done);
  }

  ack(id, done) {
    record("ack", id);
    done();
  }

  fail(id, done) {
    record("fail", id);
    todo.push(id);
    done();
  }
}

class Lines extends OldLines {
  activate(done) {
    done();
  }

  deactivate(done) {
    done();
  }
}

class Split extends storm.BasicBolt {
  process(tuple, done) {
    if (doomed.delete(tuple.values[0])) return done(new Error("once"));
    for (const word of tuple.values[0].split(" ")) {
      this.emit({ tuple: [word], anchorTupleId: tuple.id }, () => {});
    }
    done();
  }
}

class Count extends storm.BasicBolt {
  process(tuple, done) {
    const [word] = tuple.values;
    totals.set(word, (totals.get(word) ?? 0) + 1);
    this.emit({ tuple: [word, totals.get(word)], anchorTupleId: tuple.id }, () => done());
  }
}

class Direct extends storm.BasicBolt {
  process(tuple, done) {
    this.emitDirect({ tuple: tuple.values, anchorTupleId: tuple.id, task: 3 });
    done();
  }
}

new { OldLines, Lines, Split, Count, Direct }[process.env.ROLE]().run();
