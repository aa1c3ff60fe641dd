"use strict";

const { Bolt } = require("anybolt-client");

class Count extends Bolt {
  totals = new Map();

  process(tuple) {
    const word = tuple.get(0);
    const total = (this.totals.get(word) ?? 0) + 1;
    this.totals.set(word, total);
    tuple.emit([word, total]);
  }
}

Count.run();
