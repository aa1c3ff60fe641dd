"use strict";

const { Bolt } = require("anybolt-client");

class Split extends Bolt {
  process(tuple) {
    for (const word of tuple.get("line").split(" ")) if (word) tuple.emit([word]);
  }
}

Split.run();
