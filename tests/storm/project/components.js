"use strict";

const fs = require("node:fs");
const { Bolt, Spout } = require("anybolt-client");

class Lines extends Spout {
  todo = ["node", "é😀 or not"];

  nextTuple() {
    const line = this.todo.pop();
    if (line) this.emit([line], { id: line });
    else this.done();
  }

  ack(line) {
    this.record("ack", line);
  }

  fail(line) {
    this.record("fail", line);
    this.todo.push(line);
  }

  record(...verdict) {
    fs.appendFileSync(`${this.conf.out}/verdicts`, `${JSON.stringify(verdict)}\n`);
  }
}

class Split extends Bolt {
  doomed = new Set(["node"]);

  process(tuple) {
    if (this.doomed.delete(tuple.get("line"))) throw new Error("once");
    for (const word of tuple.get("line").split(" ")) tuple.emit([word]);
  }
}

(process.argv[2] === "spout" ? Lines : Split).run();
