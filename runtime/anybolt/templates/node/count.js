"use strict";

const { Bolt } = require("anybolt-client");

class Count extends Bolt {
  totals = new Map();

  process(tuple) {
    const word = tuple.get("word");
    this.totals.set(word, (this.totals.get(word) ?? 0) + 1);
  }

  // Called once, when the input has ended.
  cleanup() {
    for (const [word, count] of this.totals) this.emit([word, count]);
  }
}

Count.run();
