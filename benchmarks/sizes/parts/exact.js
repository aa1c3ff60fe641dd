"use strict";
// The components of exact.py, in Node.

const { appendFileSync, readFileSync } = require("node:fs");
const { Bolt, ExactSink, Spout } = require("anybolt-client");

/** @import { Batch, Tuple } from "anybolt-client" */

class Keys extends Spout {
  keepsPosition = true;
  keys = readFileSync("keys.txt", "utf8").split("\n");

  nextTuple() {
    const n = this.state.get("next") ?? 0;
    if (n === this.keys.length) {
      this.done();
    } else {
      this.emit([n, this.keys[n]]);
      this.state.set("next", n + 1);
    }
  }
}

/**
 * @param {{ key: string }} row
 * @param {{ value?: number }} state
 */
exports.count = ({ key }, state) => {
  state.value = (state.value ?? 0) + 1;
  return [state.value, key];
};

class Count extends Bolt {
  /** @param {Tuple} tuple */
  process(tuple) {
    const key = tuple.get("key");
    const total = (this.state.get(key) ?? 0) + 1;
    this.state.set(key, total);
    tuple.emit([total, key]);
  }
}

class Append extends ExactSink {
  number = 0;

  /** @param {(handle: unknown) => any} work */
  transaction(work) {
    return work(null);
  }

  storedNumber() {
    return this.number;
  }

  /**
   * @param {Batch} batch
   * @param {string} _
   * @param {number} number
   */
  store(batch, _, number) {
    const keys = batch.column("key");
    const lines = batch.column("n").map((n, at) => `${n}\t${keys[at]}\n`);
    appendFileSync("out", lines.join(""));
    this.number = number;
  }
}

if (require.main === module) ({ Keys, Count, Append })[process.argv[2]].run();
